//! The agent's side of the API. One call gets a challenge, reads and signs it, pays a quote within
//! the spending limit, repeats the request until its outcome is known, and verifies the answer.
//!
//! ```no_run
//! use anteroom::client::{Client, Reader, shorthand};
//!
//! # async fn example(key: alloy::signers::local::PrivateKeySigner) -> anyhow::Result<()> {
//! let service = Reader::new("http://127.0.0.1:8402".parse()?)?;
//! let agent = Client::new(service, key).spending_up_to("1.00".parse().unwrap());
//! let conditions = [shorthand::holds("100 USDC on base")?];
//! let room = agent.declare(serde_json::json!({ "conditions": conditions })).await?;
//! println!("{}", room.channel_id);
//! # Ok(())
//! # }
//! ```
//!
//! Progress on long waits goes to `tracing`.

mod challenge;
mod error;
mod events;
mod payment;
mod reader;
pub mod receipts;
pub mod shorthand;
mod transport;
mod verified;

use std::sync::Arc;

use alloy::{
    primitives::B128,
    signers::{SignerSync, local::PrivateKeySigner},
};
use reqwest::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::{error::ClientError, events::Events, reader::Reader, verified::Verified};
use self::{
    payment::Purse,
    transport::{Patience, decode},
    verified::{Claims, Listed},
};
use crate::{
    billing::{Usdc, x402},
    condition::{ChainId, Condition},
    identity::Action,
    outbound::Answer,
    primitives::{Wallet, json},
    room::{ChannelId, Rule, SessionId, conditions_hash},
    wire::{
        ChallengeAnswer, ChallengeRequest, CreditBalance, Declared, IDEMPOTENCY_KEY, JoinAnswer,
        JoinedLive, Kicked, Left, MemberPass, NoSession, NotMet, PAYMENT_REQUIRED,
        PAYMENT_SIGNATURE, Session,
    },
};

/// One wallet, at one service. Clones share the spending limit.
#[derive(Clone)]
pub struct Client {
    pub reader: Reader,
    signer: PrivateKeySigner,
    purse: Arc<Purse>,
    payment_chain: Option<ChainId>,
    shown: json::Object,
}

#[derive(Debug)]
pub enum Reverified {
    Live(Box<Session>),
    /// Every member was ejected, and the room has closed.
    Emptied(NoSession),
}

impl Client {
    pub fn new(reader: Reader, signer: PrivateKeySigner) -> Self {
        Self {
            reader,
            signer,
            purse: Arc::default(),
            payment_chain: None,
            shown: json::Object::new(),
        }
    }

    /// Pays x402 quotes up to this much in all. Without it, none is paid.
    pub fn spending_up_to(self, limit: Usdc) -> Self {
        Self { purse: Arc::new(Purse(limit.into())), ..self }
    }

    /// Pays on this chain only. Otherwise on the first that the service offers.
    pub fn paying_on(self, chain: ChainId) -> Self {
        Self { payment_chain: Some(chain), ..self }
    }

    /// Adds fields to each declare and join, such as `delegation`, `agentId` or `slim`.
    pub fn showing(self, shown: json::Object) -> Self {
        Self { shown, ..self }
    }

    pub fn wallet(&self) -> Wallet {
        self.signer.address().into()
    }

    pub fn left_to_spend(&self) -> Usdc {
        *self.purse.0.lock()
    }

    /// `room` is a [`RoomFields`](crate::wire::RoomFields), or JSON of that shape.
    pub async fn declare(&self, room: impl Serialize) -> Result<Declared, ClientError> {
        let room = json!(room);
        let asked = Vec::<Condition>::deserialize(&room["conditions"]).unwrap_or_default();
        let hash = conditions_hash(&asked, Rule::deserialize(&room["rule"]).ok().as_ref());
        let declared: Declared =
            decode(&self.enter(Action::Declare, None, "declare", room).await?)?;
        if declared.conditions_hash != hash.to_string() {
            return Err(ClientError::Unverified(
                "the room has other conditions than were asked for".into(),
            ));
        }
        Ok(declared)
    }

    pub async fn join(&self, channel: ChannelId) -> Result<Verified<JoinAnswer>, ClientError> {
        let has_receipts = self.reader.has_receipts;
        let path = format!("join?receipts={has_receipts}");
        let answer =
            self.enter(Action::Join, Some(channel), &path, json!({ "channelId": channel })).await?;
        let Ok(live) = decode::<JoinedLive>(&answer) else {
            let waiting = JoinAnswer::Waiting(decode(&answer)?);
            return Ok(Verified { answer: waiting, receipts: Vec::new(), json: answer.body });
        };
        let verified = self.reader.verified(live, answer.body, move |it: &JoinedLive| Claims {
            roster: Some(Listed {
                session: channel.session(),
                requirements: &it.requirements,
                agents: &it.agents,
                signed: &it.roster,
            }),
            jwks_url: has_receipts.then(|| it.jwks_url.clone()),
        });
        Ok(verified.await?.map(|live| JoinAnswer::Live(Box::new(live))))
    }

    pub async fn reverify(&self, id: SessionId) -> Result<Verified<Reverified>, ClientError> {
        let has_receipts = self.reader.has_receipts;
        let path = format!("session?receipts={has_receipts}");
        let fields = json!({ "action": Action::Reverify, "sessionId": id });
        let answer = self.call(Action::Reverify, None, &path, fields).await?;
        let Ok(emptied) = decode::<NoSession>(&answer) else {
            return Ok(self
                .reader
                .live_session(id, answer)
                .await?
                .map(|live| Reverified::Live(Box::new(live))));
        };
        let has_any = has_receipts && emptied.ejected.as_ref().is_some_and(|it| !it.is_empty());
        let jwks_url = emptied.jwks_url.clone().filter(|_| has_any);
        let verified =
            self.reader.verified(emptied, answer.body, |_| Claims::receipts(jwks_url.as_deref()));
        Ok(verified.await?.map(Reverified::Emptied))
    }

    pub async fn kick(&self, channel: ChannelId, wallet: Wallet) -> Result<Kicked, ClientError> {
        let fields = json!({ "wallet": wallet, "creatorWallet": self.wallet() });
        decode(&self.act_in(channel, Action::Kick, fields).await?)
    }

    pub async fn leave(&self, channel: ChannelId) -> Result<Left, ClientError> {
        decode(&self.act_in(channel, Action::Leave, json!({})).await?)
    }

    pub async fn pass(
        &self,
        channel: ChannelId,
        audience: &str,
    ) -> Result<MemberPass, ClientError> {
        decode(&self.act_in(channel, Action::Pass, json!({ "audience": audience })).await?)
    }

    pub async fn credits(&self) -> Result<CreditBalance, ClientError> {
        decode(&self.call(Action::Credits, None, "credits", json!({})).await?)
    }

    async fn act_in(
        &self,
        channel: ChannelId,
        action: Action,
        mut fields: Value,
    ) -> Result<Answer, ClientError> {
        (fields["action"], fields["channelId"]) = (json!(action), json!(channel));
        self.call(action, Some(channel), "session", fields).await
    }

    async fn enter(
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
        Err(ClientError::NotMet(Box::new(refusal.await?)))
    }

    /// Gives a 200 or a signed "not met". `body` is an object.
    async fn call(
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
        let key = B128::new(rand::random()).to_string();
        let request = || self.reader.post(path, &body).header(IDEMPOTENCY_KEY, &key);

        let answer = transport::send(request(), Patience::Call).await?;
        if answer.status != StatusCode::PAYMENT_REQUIRED {
            return Ok(answer);
        }
        let quote = x402::decode_header(answer.headers[PAYMENT_REQUIRED].as_bytes());
        let quote = quote.map_err(|_| ClientError::Unreadable(answer.status))?;
        let payment = payment::pay(quote, self.payment_chain, &self.purse, &self.signer)?;
        tracing::info!("Paying ${} over x402…", payment.payload.authorization.value);
        let paid = request().header(PAYMENT_SIGNATURE, x402::encode_header(&payment));
        match transport::send(paid, Patience::Payment).await? {
            answer if answer.status == StatusCode::PAYMENT_REQUIRED => {
                Err(transport::refusal(&answer))
            }
            answer => Ok(answer),
        }
    }
}
