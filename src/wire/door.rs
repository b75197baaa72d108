use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

use crate::{
    gate::PauseReason,
    primitives::{Timestamp, Wallet},
    room::ChannelId,
};

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PassRequest {
    #[schema(value_type = ChannelId)]
    pub channel_id: String,
    pub wallet: Wallet,
    /// The one service that the pass is for, as that service names itself.
    #[schema(min_length = 1, max_length = 512)]
    pub audience: String,
    #[schema(value_type = String, required)]
    pub signature: Option<String>,
    #[schema(value_type = String, required)]
    pub nonce: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemberPass {
    /// A JWT, to be sent as `Authorization: Bearer`.
    pub pass: String,
    pub expires_at: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Cleared {
    pub wallet: Wallet,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SignedRoster {
    /// Rises with every change. It is the id of the room's latest event.
    pub epoch: u64,
    /// An ES256 JWT that lists the members, and lives 60 seconds. Its key is in this service's JWKS.
    pub roster: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum WatchState {
    Active,
    Paused,
}

#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WatchStatus {
    pub status: WatchState,
    /// Why it is paused.
    pub reason: Option<PauseReason>,
    /// While it is paused: when the door stops clearing members. Absent if it has had no grace.
    pub grace_ends_at: Option<Timestamp>,
}
