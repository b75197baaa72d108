//! The agent's side of the API: one wallet, which signs the challenge of each call that it makes.

mod payment;

use std::{future::ready, time::Duration};

use alloy::signers::{SignerSync, local::PrivateKeySigner};
use futures_util::{Stream, StreamExt};
use reqwest::{RequestBuilder, StatusCode};
use serde::{Serialize, de::DeserializeOwned};
use sse_stream::{Sse, SseStream};

use crate::{
    billing::{Usdc, x402},
    condition::ChainId,
    identity::Action,
    outbound::{self, OutboundError},
    primitives::{SlimIdentity, Wallet, json},
    receipt::{KeySet, Receipt},
    room::{ChannelId, Event},
    wire::{
        API, Bought, BuyKeyRequest, ChallengeAnswer, ChallengeRequest, Cleared, CreditBalance,
        Declared, JoinedLive, MemberPass, NotMet, PAYMENT_REQUIRED, PAYMENT_SIGNATURE, Refusal,
    },
};

const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("the wallet does not meet the room's conditions")]
    NotMet(Receipt),
    #[error("{} ({})", .0.error.message, .0.error.code)]
    Refused(Box<Refusal>),
    #[error("the call costs ${price}, which is over the limit of ${limit}")]
    OverLimit { price: Usdc, limit: Usdc },
    #[error("the quote has no offer in USDC on a known chain")]
    NoPayableOffer,
    #[error("the service gave an answer that cannot be read, with status {0}")]
    Unreadable(StatusCode),
    #[error("the service did not answer: {0}")]
    Transport(#[from] OutboundError),
    #[error(transparent)]
    Signer(#[from] alloy::signers::Error),
}

pub struct Client {
    http: reqwest::Client,
    url: String,
    signer: PrivateKeySigner,
    limit_per_call: Usdc,
    slim: Option<SlimIdentity>,
}

/// A request's own fields, and the proof that goes beside them.
#[derive(Serialize)]
struct Signed<T> {
    #[serde(flatten)]
    fields: T,
    wallet: Wallet,
    nonce: String,
    signature: String,
}

impl Client {
    pub fn new(url: &str, signer: PrivateKeySigner) -> Result<Self, ClientError> {
        let http = outbound::client().map_err(OutboundError::from)?;
        Ok(Self {
            http,
            url: url.trim_end_matches('/').to_owned(),
            signer,
            limit_per_call: Usdc(0),
            slim: None,
        })
    }

    /// Pays x402 quotes up to this much for one call. Without it, none is paid.
    pub fn paying_up_to(self, limit_per_call: Usdc) -> Self {
        Self { limit_per_call, ..self }
    }

    /// Asks for a place in the encrypted channel of each room that it joins.
    pub fn on_slim(self, identity: SlimIdentity) -> Self {
        Self { slim: Some(identity), ..self }
    }

    pub fn wallet(&self) -> Wallet {
        self.signer.address().into()
    }

    /// `terms` are the fields of a declare, apart from the wallet and its proof.
    pub async fn declare(&self, terms: impl Serialize) -> Result<Declared, ClientError> {
        self.signed(Action::Declare, None, "declare", terms).await
    }

    /// Joins a room whose session has started, or starts with this join.
    pub async fn join(&self, channel: ChannelId) -> Result<JoinedLive, ClientError> {
        let fields = serde_json::json!({ "channelId": channel, "slim": self.slim });
        self.signed(Action::Join, Some(channel), "join", fields).await
    }

    pub async fn pass(
        &self,
        channel: ChannelId,
        audience: &str,
    ) -> Result<MemberPass, ClientError> {
        let fields = serde_json::json!({ "action": Action::Pass, "channelId": channel, "audience": audience });
        self.signed(Action::Pass, Some(channel), "session", fields).await
    }

    /// What a guarded service's proxy asks.
    pub async fn door(
        &self,
        channel: ChannelId,
        audience: &str,
        pass: &str,
    ) -> Result<Cleared, ClientError> {
        let audience: String = url::form_urlencoded::byte_serialize(audience.as_bytes()).collect();
        send(self.get(&format!("door?channelId={channel}&audience={audience}")).bearer_auth(pass))
            .await
    }

    /// The room's events from now on, until the stream ends or breaks.
    pub async fn events(
        &self,
        channel: ChannelId,
    ) -> Result<impl Stream<Item = Event> + use<>, ClientError> {
        let request = self.get(&format!("events?channelId={channel}"));
        let response = request.send().await.map_err(OutboundError::from)?;
        if !response.status().is_success() {
            return Err(ClientError::Unreadable(response.status()));
        }
        let frames =
            SseStream::new(reqwest::Body::from(response)).take_while(|it| ready(it.is_ok()));
        Ok(frames.filter_map(|frame| ready(event_in(frame.ok()))))
    }

    pub async fn claim_credits(
        &self,
        chain_id: ChainId,
        tx_hash: String,
    ) -> Result<Bought, ClientError> {
        send(self.post("buy-key", &BuyKeyRequest { tx_hash, chain_id })).await
    }

    pub async fn credits(&self) -> Result<CreditBalance, ClientError> {
        self.signed(Action::Credits, None, "credits", ()).await
    }

    pub async fn keys(&self, jwks_url: &str) -> Result<KeySet, ClientError> {
        let jwks = send(self.http.get(jwks_url)).await?;
        KeySet::from_jwks(&jwks).map_err(|_| ClientError::Unreadable(StatusCode::OK))
    }

    async fn signed<T: DeserializeOwned>(
        &self,
        action: Action,
        channel_id: Option<ChannelId>,
        path: &str,
        fields: impl Serialize,
    ) -> Result<T, ClientError> {
        let wallet = self.wallet();
        let ChallengeAnswer { message, nonce, .. } =
            send(self.post("challenge", &ChallengeRequest { wallet, action, channel_id })).await?;
        let signature = self.signer.sign_message_sync(message.as_bytes())?.to_string();
        let body = Signed { fields, wallet, nonce, signature };
        let answer = outbound::send(self.post(path, &body), TIMEOUT).await?;
        let Some(quote) = answer.headers.get(PAYMENT_REQUIRED) else { return read(answer) };
        let quote = x402::decode_header(quote.as_bytes())
            .map_err(|_| ClientError::Unreadable(answer.status))?;
        let payment = payment::pay(quote, self.limit_per_call, &self.signer)?;
        send(self.post(path, &body).header(PAYMENT_SIGNATURE, x402::encode_header(&payment))).await
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.http.get(format!("{}{API}/{path}", self.url))
    }

    fn post(&self, path: &str, body: &impl Serialize) -> RequestBuilder {
        self.http.post(format!("{}{API}/{path}", self.url)).body(json::to_vec(body))
    }
}

fn event_in(frame: Option<Sse>) -> Option<Event> {
    serde_json::from_str(&frame?.data?).ok()
}

async fn send<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, ClientError> {
    read(outbound::send(request, TIMEOUT).await?)
}

fn read<T: DeserializeOwned>(
    outbound::Answer { status, body, .. }: outbound::Answer,
) -> Result<T, ClientError> {
    if status == StatusCode::OK {
        return serde_json::from_slice(&body).map_err(|_| ClientError::Unreadable(status));
    }
    if let Ok(NotMet { attestation, .. }) = serde_json::from_slice(&body) {
        return Err(ClientError::NotMet(attestation));
    }
    Err(serde_json::from_slice(&body).map_or(ClientError::Unreadable(status), ClientError::Refused))
}
