use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

use crate::primitives::{DidKey, SlimName};

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SlimFields {
    /// In a room with an encrypted channel: its name.
    pub slim_channel: Option<SlimName>,
    /// The key that invites to it. Take up no invitation to that name from another.
    pub slim_moderator: Option<DidKey>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SlimMember {
    pub participant: SlimName,
    pub did: Option<DidKey>,
    pub state: SlimState,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum SlimState {
    /// Not in the channel yet, and invited again until it is.
    Invited,
    Joined,
}
