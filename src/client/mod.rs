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

mod call;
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

use alloy::signers::local::PrivateKeySigner;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::{error::ClientError, events::Events, reader::Reader, verified::Verified};
use self::{
    payment::Purse,
    transport::decode,
    verified::{Claims, Listed},
};
use crate::{
    billing::Usdc,
    condition::{ChainId, Condition},
    identity::Action,
    outbound::Answer,
    primitives::{Wallet, json},
    room::{ChannelId, RoomId, Rule, conditions_hash},
    wire::{
        CreditBalance, Declared, JoinAnswer, JoinedLive, Kicked, Left, MemberPass, NoSession,
        Session,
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
        let answer = self.enter(Action::Declare, None, "declare", room).await?;
        let declared = Verified::<Declared> {
            answer: decode(&answer)?,
            receipts: Vec::new(),
            json: answer.body,
        };
        let is_other = |it: &Verified<Declared>| it.answer.conditions_hash != hash.to_string();
        Ok(declared.unless(is_other, "the room has other conditions than were asked for")?.answer)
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

    /// By its channel id, the signature serves that room alone.
    pub async fn reverify(
        &self,
        room: impl Into<RoomId>,
    ) -> Result<Verified<Reverified>, ClientError> {
        let (room, has_receipts) = (room.into(), self.reader.has_receipts);
        let fields = json!({ "action": Action::Reverify, "sessionId": room.session() });
        let answer = self
            .call(
                Action::Reverify,
                room.channel(),
                &format!("session?receipts={has_receipts}"),
                fields,
            )
            .await?;
        let verified = if let Ok(emptied) = decode::<NoSession>(&answer) {
            let has_any = has_receipts && emptied.ejected.as_ref().is_some_and(|it| !it.is_empty());
            let jwks_url = emptied.jwks_url.clone().filter(|_| has_any);
            let verified = self
                .reader
                .verified(emptied, answer.body, |_| Claims::receipts(jwks_url.as_deref()));
            verified.await?.map(Reverified::Emptied)
        } else {
            self.reader
                .live_session(room.session(), answer)
                .await?
                .map(|it| Reverified::Live(Box::new(it)))
        };
        let lacks_a_receipt = |it: &Verified<Reverified>| {
            let (ejected, shown) = match &it.answer {
                Reverified::Live(it) => (&it.ejected, &it.ejected_receipts),
                Reverified::Emptied(it) => (&it.ejected, &it.ejected_receipts),
            };
            let checked = it.receipts.iter().filter(|it| it.is_ejection).count();
            has_receipts
                && !ejected.iter().flatten().eq(shown
                    .iter()
                    .flatten()
                    .take(checked)
                    .map(|it| &it.wallet))
        };
        verified.unless(lacks_a_receipt, "an ejection has no receipt")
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
}
