use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

use super::{MemberPass, ProofKind, SignedRoster, SlimFields, SlimMember, WatchStatus};
use crate::{
    condition::Condition,
    primitives::{Timestamp, Wallet, Wallets},
    receipt::Receipt,
    room::{AgentStanding, ChannelId, ReverifyPolicy, Rule, SessionId},
};

/// Names the schema of a condition as it is shown.
pub(super) struct DeclaredCondition;

// Where there is an `agents` field it comes first: the server streams it ahead of the rest.

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChallengeAnswer {
    /// An EIP-4361 message. Sign it exactly as it is, with EIP-191 `personal_sign`.
    pub message: String,
    pub nonce: String,
    pub expires_in_sec: u64,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Declared {
    pub channel_id: ChannelId,
    /// `0x` and the SHA-256 of the conditions, as sent, in RFC 8785 form. With a rule, of
    /// `{ conditions, rule }`.
    pub conditions_hash: String,
    pub capacity: usize,
    pub reverify_policy: ReverifyPolicy,
    pub expires_at: Timestamp,
    /// Only with `autoStart`.
    pub session_id: Option<SessionId>,
    #[serde(flatten)]
    pub slim: SlimFields,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Agent {
    pub wallet: Wallet,
    pub wallets: Wallets,
    /// If it has asked for a place in the room's encrypted channel.
    pub slim: Option<SlimMember>,
    /// Left out under `?receipts=false`.
    pub attestation: Option<Receipt>,
}

/// What a room asks of its agents.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Requirements {
    #[schema(value_type = Vec<DeclaredCondition>)]
    pub conditions: Vec<Condition>,
    /// Under a rule a member's receipt can say `pass: false`, so go by the roster.
    pub rule: Option<Rule>,
    pub conditions_hash: String,
    pub agent_standing: Option<AgentStanding>,
    pub proof: Option<ProofKind>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum RoomStatus {
    Waiting,
    Active,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[serde(untagged)]
pub enum JoinAnswer {
    Waiting(JoinedWaiting),
    Live(Box<JoinedLive>),
}

/// The agent is in, and the room is not full yet.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct JoinedWaiting {
    pub status: RoomStatus,
    pub agents_joined: usize,
    pub capacity: usize,
    pub reverify_policy: ReverifyPolicy,
    pub expires_at: Timestamp,
    #[serde(flatten)]
    pub slim: SlimFields,
}

/// The agent is in, and the session has started.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct JoinedLive {
    pub agents: Vec<Agent>,
    pub session_id: SessionId,
    pub expires_at: Timestamp,
    pub reverify_policy: ReverifyPolicy,
    #[serde(flatten)]
    pub requirements: Requirements,
    #[serde(flatten)]
    pub roster: SignedRoster,
    #[serde(flatten)]
    pub slim: SlimFields,
    /// The key set that verifies the receipts.
    pub jwks_url: String,
}

/// A signed "not met".
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NotMet {
    /// Always `false`.
    pub pass: bool,
    pub attestation: Receipt,
    /// The key set that verifies the receipt.
    pub jwks_url: String,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[serde(untagged)]
pub enum SessionRead {
    Live(Box<Session>),
    Ended(NoSession),
    Channel(Box<Channel>),
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[serde(untagged)]
pub enum SessionActionAnswer {
    Reverified(Box<Session>),
    Emptied(NoSession),
    Kicked(Kicked),
    Left(Left),
    Pass(MemberPass),
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    pub agents: Vec<Agent>,
    /// Always `true`.
    pub valid: bool,
    /// After a re-verify: the wallets that it removed.
    pub ejected: Option<Vec<Wallet>>,
    /// After a re-verify: the signed "not met" of each.
    pub ejected_receipts: Option<Vec<EjectedReceipt>>,
    #[serde(flatten)]
    pub requirements: Requirements,
    pub capacity: usize,
    pub reverify_policy: ReverifyPolicy,
    #[serde(flatten)]
    pub roster: SignedRoster,
    #[serde(flatten)]
    pub slim: SlimFields,
    /// In a watched room.
    pub watch: Option<WatchStatus>,
    /// When the session started.
    pub issued_at: Timestamp,
    pub expires_at: Timestamp,
    /// The key set that verifies the receipts.
    pub jwks_url: String,
}

/// The session is unknown or has expired, or a re-verify has just removed its last member.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NoSession {
    /// Always `false`.
    pub valid: bool,
    pub ejected: Option<Vec<Wallet>>,
    pub ejected_receipts: Option<Vec<EjectedReceipt>>,
    pub jwks_url: Option<String>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct EjectedReceipt {
    pub wallet: Wallet,
    /// Left out under `?receipts=false`.
    pub attestation: Option<Receipt>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Channel {
    pub channel_id: ChannelId,
    pub status: RoomStatus,
    /// Once the session has started.
    pub session_id: Option<SessionId>,
    pub agents_joined: usize,
    pub capacity: usize,
    pub reverify_policy: ReverifyPolicy,
    #[serde(flatten)]
    pub requirements: Requirements,
    pub expires_at: Timestamp,
    /// Rises with every change.
    pub epoch: u64,
    #[serde(flatten)]
    pub slim: SlimFields,
    /// In a watched room.
    pub watch: Option<WatchStatus>,
    /// The key set that verifies this room's receipts.
    pub jwks_url: String,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Kicked {
    pub kicked: Wallet,
    pub remaining_agents: usize,
    /// `true` if nobody is left.
    pub channel_closed: Option<bool>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Left {
    pub left: Wallet,
    /// Absent when the creator leaves.
    pub remaining_agents: Option<usize>,
    /// `true` if the creator has left, or nobody is left.
    pub channel_closed: Option<bool>,
}
