//! What an action came to, small enough for a person or a model to read.

use serde::Serialize;
use serde_with::skip_serializing_none;

use crate::{
    client::receipts::Judged,
    primitives::{Timestamp, Wallet},
    room::{ChannelId, SessionId},
    wire::{Agent, Channel, RoomStatus, Session, SlimFields, WatchStatus, Words},
};

#[skip_serializing_none]
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub channel_id: Option<ChannelId>,
    pub session_id: Option<SessionId>,
    pub page: Option<String>,
    pub status: Option<RoomStatus>,
    pub agents_joined: Option<usize>,
    pub capacity: Option<usize>,
    pub expires_at: Option<Timestamp>,
    pub epoch: Option<u64>,
    pub watch: Option<WatchStatus>,
    #[serde(flatten)]
    pub slim: Option<SlimFields>,
    pub rule: Option<Words>,
    pub members: Option<Vec<Member>>,
    pub ejected: Option<Vec<Wallet>>,
    pub channel_closed: Option<bool>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub wallet: Wallet,
    pub checked_at: Option<Timestamp>,
    pub receipt_expires_at: Option<Timestamp>,
    /// Whether its receipt is unexpired.
    pub fresh: Option<bool>,
}

impl Summary {
    pub fn filled_from(self, room: Channel) -> Self {
        Self {
            session_id: self.session_id.or(room.session_id),
            status: self.status.or(Some(room.status)),
            agents_joined: self.agents_joined.or(Some(room.agents_joined)),
            capacity: Some(room.capacity),
            expires_at: Some(room.expires_at),
            epoch: self.epoch.or(Some(room.epoch)),
            watch: room.watch,
            slim: Some(room.slim),
            rule: self.rule.or_else(|| Some(room.requirements.in_words())),
            ..self
        }
    }

    pub fn of_session(
        id: SessionId,
        session: Session,
        receipts: &[Judged],
        now: Timestamp,
    ) -> Self {
        Self {
            capacity: Some(session.capacity),
            expires_at: Some(session.expires_at),
            epoch: Some(session.roster.epoch),
            watch: session.watch,
            slim: Some(session.slim),
            rule: Some(session.requirements.in_words()),
            ejected: session.ejected,
            ..Self::of_roster(id, &session.agents, receipts, now)
        }
    }

    pub fn of_roster(id: SessionId, agents: &[Agent], receipts: &[Judged], now: Timestamp) -> Self {
        let member = |(at, agent): (usize, &Agent)| Member {
            wallet: agent.wallet,
            checked_at: receipts.get(at).map(|it| it.attested_at),
            receipt_expires_at: receipts.get(at).map(|it| it.expires_at),
            fresh: receipts.get(at).map(|it| it.is_unexpired && now < it.expires_at),
        };
        Self {
            session_id: Some(id),
            status: Some(RoomStatus::Active),
            agents_joined: Some(agents.len()),
            members: Some(agents.iter().enumerate().map(member).collect()),
            ..Self::default()
        }
    }
}
