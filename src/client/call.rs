//! One signed call, from its challenge to its payment.

use alloy::{primitives::B128, signers::SignerSync};
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Client, ClientError, Verified, challenge, payment,
    transport::{self, Patience, decode},
    verified::Claims,
};
use crate::{
    billing::x402,
    identity::Action,
    outbound::Answer,
    primitives::{Wallet, json},
    room::ChannelId,
    wire::{
        API, ChallengeAnswer, ChallengeRequest, IDEMPOTENCY_KEY, NotMet, PAYMENT_REQUIRED,
        PAYMENT_SIGNATURE, request_hash,
    },
};

impl Client {
    /// A declare or a join. Gives a 200.
    pub(super) async fn enter(
        &self,
        action: Action,
        channel: Option<ChannelId>,
        path: &str,
        fields: Value,
    ) -> Result<Answer, ClientError> {
        let mut all = self.shown.clone();
        all.extend(json::Object::deserialize(fields).unwrap_or_default());
        all.insert("wallet".into(), json!(self.wallet()));
        let answer = self.call(action, channel, path, all.into()).await?;
        if answer.status == StatusCode::OK {
            return Ok(answer);
        }
        let refusal = self.reader.verified(decode(&answer)?, answer.body, |it: &NotMet| {
            Claims::receipts(Some(&it.jwks_url))
        });
        let is_ours = |about: &str| {
            about.parse::<Wallet>() == Ok(self.wallet())
                || self.shown.values().any(|linked| linked == about)
        };
        let is_foreign = |it: &Verified<_>| {
            !it.receipts.iter().all(|it| it.about.as_deref().is_some_and(is_ours))
        };
        Err(ClientError::NotMet(Box::new(
            refusal.await?.unless(is_foreign, "its receipt is about another wallet")?,
        )))
    }

    /// Gives a 200 or a signed "not met". `body` is an object.
    pub(super) async fn call(
        &self,
        action: Action,
        channel_id: Option<ChannelId>,
        path: &str,
        mut body: Value,
    ) -> Result<Answer, ClientError> {
        let asked = ChallengeRequest { wallet: self.wallet(), action, channel_id };
        let challenge: ChallengeAnswer =
            self.reader.fetch(self.reader.post("challenge", &asked)).await?;
        challenge::ensure_as_asked(&challenge, &asked, &self.reader.url)?;
        body["signature"] =
            self.signer.sign_message_sync(challenge.message.as_bytes())?.to_string().into();
        body["nonce"] = challenge.nonce.into();
        if body["wallet"].is_null() {
            body["wallet"] = json!(asked.wallet);
        }
        // Nobody else could tell the caller which room to look for.
        let opens = (action == Action::Declare)
            .then(|| ChannelId::opened_by(request_hash(&format!("{API}/{path}"), &body)));
        self.send_and_pay(action, path, &body, opens).await.map_err(|error| match error {
            ClientError::InDoubt { cause, .. } => ClientError::InDoubt { cause, room: opens },
            error => error,
        })
    }

    async fn send_and_pay(
        &self,
        action: Action,
        path: &str,
        body: &Value,
        opens: Option<ChannelId>,
    ) -> Result<Answer, ClientError> {
        let key = B128::new(rand::random()).to_string();
        let request = || self.reader.post(path, body).header(IDEMPOTENCY_KEY, &key);
        let mut answer = transport::send(request(), Patience::Call).await?;
        if answer.status == StatusCode::PAYMENT_REQUIRED && action.may_cost() {
            let quote = x402::decode_header(answer.headers[PAYMENT_REQUIRED].as_bytes());
            let quote = quote.map_err(|_| ClientError::Unreadable(answer.status))?;
            let payment = payment::pay(quote, self.payment_chain, &self.purse, &self.signer)?;
            opens.inspect(|room| tracing::info!("If you stop now, look for the room {room}."));
            let paid = request().header(PAYMENT_SIGNATURE, x402::encode_header(&payment));
            answer = transport::send(paid, Patience::Payment).await?;
        }
        if answer.status == StatusCode::PAYMENT_REQUIRED {
            Err(transport::refusal(&answer))
        } else {
            Ok(answer)
        }
    }
}
