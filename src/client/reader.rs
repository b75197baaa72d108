//! What needs no key: reading a room, listening to it, and asking the door.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use reqwest::RequestBuilder;
use serde::{Serialize, de::DeserializeOwned};
use url::Url;

use super::{
    ClientError, Verified,
    transport::{self, Patience, decode},
    verified::{Claims, Keys, Listed},
};
use crate::{
    condition::ChainId,
    outbound::{self, Answer, OutboundError},
    primitives::json,
    room::{ChannelId, SessionId},
    wire::{API, Bought, BuyKeyRequest, Channel, Cleared, NoSession, Session},
};

/// Cheap to clone. Clones share their connections and the service's keys.
#[derive(Clone)]
pub struct Reader {
    pub(super) http: reqwest::Client,
    pub(super) url: Url,
    pub(super) has_receipts: bool,
    pub(super) key_sets: Arc<Mutex<HashMap<String, Arc<Keys>>>>,
}

impl Reader {
    /// `url` is the service's `public_url`.
    pub fn new(url: Url) -> Result<Self, ClientError> {
        let http = outbound::client().map_err(OutboundError::from)?;
        Ok(Self { http, url, has_receipts: true, key_sets: Arc::default() })
    }

    /// Asks for answers without the members' receipts, and so goes by the signed roster alone.
    pub fn without_receipts(self) -> Self {
        Self { has_receipts: false, ..self }
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// The room's page, for people. It lets its reader try to join.
    pub fn page(&self, channel: ChannelId) -> String {
        self.at(&format!("/rooms/{channel}"))
    }

    pub async fn status(&self, channel: ChannelId) -> Result<Channel, ClientError> {
        self.fetch(self.get(&format!("session?channelId={channel}"))).await
    }

    pub async fn session(&self, id: SessionId) -> Result<Verified<Session>, ClientError> {
        let request = self.get(&format!("session?id={id}&receipts={}", self.has_receipts));
        let answer = transport::send(request, Patience::Read).await?;
        if decode::<NoSession>(&answer).is_ok() {
            return Err(ClientError::NoSession);
        }
        self.live_session(id, answer).await
    }

    /// What a guarded service's proxy asks.
    pub async fn door(
        &self,
        channel: ChannelId,
        audience: &str,
        pass: &str,
    ) -> Result<Cleared, ClientError> {
        let audience: String = url::form_urlencoded::byte_serialize(audience.as_bytes()).collect();
        self.fetch(
            self.get(&format!("door?channelId={channel}&audience={audience}")).bearer_auth(pass),
        )
        .await
    }

    /// Waits for the payment to be deep enough. The credits go to whoever made it.
    pub async fn claim_credits(
        &self,
        chain_id: ChainId,
        tx_hash: String,
    ) -> Result<Bought, ClientError> {
        let request = self.post("buy-key", &BuyKeyRequest { tx_hash, chain_id });
        decode(&transport::send(request, Patience::Call).await?)
    }

    pub(super) async fn live_session(
        &self,
        id: SessionId,
        answer: Answer,
    ) -> Result<Verified<Session>, ClientError> {
        let has_receipts = self.has_receipts;
        self.verified(decode(&answer)?, answer.body, move |it: &Session| Claims {
            roster: Some(Listed {
                session: id,
                requirements: &it.requirements,
                agents: &it.agents,
                signed: &it.roster,
            }),
            jwks_url: has_receipts.then(|| it.jwks_url.clone()),
        })
        .await
    }

    pub(super) async fn fetch<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> Result<T, ClientError> {
        decode(&transport::send(request, Patience::Read).await?)
    }

    pub(super) fn at(&self, path: &str) -> String {
        format!("{}{path}", self.url.as_str().trim_end_matches('/'))
    }

    pub(super) fn get(&self, path: &str) -> RequestBuilder {
        self.http.get(self.at(&format!("{API}/{path}")))
    }

    pub(super) fn post(&self, path: &str, body: &impl Serialize) -> RequestBuilder {
        self.http.post(self.at(&format!("{API}/{path}"))).body(json::to_vec(body))
    }
}
