//! What has happened in a room. Each event raises the room's epoch by one, and bears that number.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::SessionId;
use crate::{
    primitives::{SlimName, Timestamp, Wallet},
    receipt::Receipt,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum EventKind {
    Joined,
    Started,
    Ejected,
    Kicked,
    Left,
    Reverified,
    /// The room has a new encrypted channel.
    Moved,
    Closed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    ConditionsNotMet,
    KickedByCreator,
    OwnChoice,
    Requested,
    Renewal,
    CreatorLeft,
    NobodyLeft,
    Expired,
}

// Stored as it is sent, so that a listener's copy is never parsed.
/// The data of one server-sent event.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = RoomEvent)]
pub struct Event {
    #[serde(rename = "event")]
    pub kind: EventKind,
    pub epoch: u64,
    pub at: Timestamp,
    pub wallet: Option<Wallet>,
    pub reason: Option<Reason>,
    pub session_id: Option<SessionId>,
    pub slim_channel: Option<SlimName>,
    /// Of an ejection.
    pub attestation: Option<Receipt>,
}

impl Event {
    pub fn new(kind: EventKind, epoch: u64, at: Timestamp) -> Self {
        Self {
            kind,
            epoch,
            at,
            wallet: None,
            reason: None,
            session_id: None,
            slim_channel: None,
            attestation: None,
        }
    }

    pub fn about(self, wallet: Wallet) -> Self {
        Self { wallet: Some(wallet), ..self }
    }

    pub fn because(self, reason: Reason) -> Self {
        Self { reason: Some(reason), ..self }
    }
}

impl EventKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Joined => "joined",
            Self::Started => "started",
            Self::Ejected => "ejected",
            Self::Kicked => "kicked",
            Self::Left => "left",
            Self::Reverified => "reverified",
            Self::Moved => "moved",
            Self::Closed => "closed",
        }
    }
}
