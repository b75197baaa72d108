use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

use super::WalletProofTokens;
use crate::{
    condition::{AgentId, Condition, Delegation, Manager},
    identity::Action,
    primitives::{SlimIdentity, SolanaAddress, SuiAddress, TronAddress, Wallet, json},
    room::{AgentStanding, ChannelId, ReverifyPolicy, Rule, SessionId},
};

// `signature` and `nonce` are options so that a missing one is a 401, as in the spec, not a 400.
// Ids are text, so that one of the wrong shape is a 404 like any other unknown id.

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChallengeRequest {
    pub wallet: Wallet,
    pub action: Action,
    /// Binds the challenge to one room: the id is signed, and the signature serves no other.
    pub channel_id: Option<ChannelId>,
}

/// Who wants in, and what it shows. Declare and join share these fields.
#[skip_serializing_none]
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct EntrantFields {
    pub wallet: Wallet,
    /// The wallet's EIP-191 signature of the challenge's message.
    #[schema(value_type = String, required)]
    pub signature: Option<String>,
    /// The challenge's nonce.
    #[schema(value_type = String, required)]
    pub nonce: Option<String>,
    pub solana_wallet: Option<SolanaAddress>,
    pub sui_wallet: Option<SuiAddress>,
    pub tron_wallet: Option<TronAddress>,
    pub wallet_proofs: Option<WalletProofTokens>,
    /// In a room with `delegatedBy`.
    pub delegation: Option<Delegation>,
    /// The DelegationManager that it was signed for. The default is version 1.3.0.
    #[schema(value_type = Option<String>)]
    pub delegation_manager: Option<Manager>,
    /// `false` keeps the delegation's limits out of the receipt.
    pub share_limits: Option<bool>,
    /// In a room with `registeredAgent`.
    pub agent_id: Option<AgentId>,
    /// Asks for a place in the room's encrypted channel. At declare, it gives the room one.
    pub slim: Option<SlimIdentity>,
}

impl EntrantFields {
    pub const NAMES: [&str; 12] = [
        "wallet",
        "signature",
        "nonce",
        "solanaWallet",
        "suiWallet",
        "tronWallet",
        "walletProofs",
        "delegation",
        "delegationManager",
        "shareLimits",
        "agentId",
        "slim",
    ];
}

/// A field that is not listed is refused, since a misspelt rule must not open an unguarded room.
#[derive(Clone, Serialize, ToSchema)]
pub struct DeclareRequest {
    #[serde(flatten)]
    pub creator: EntrantFields,
    #[serde(flatten)]
    pub room: RoomFields,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ProofKind {
    /// EIP-1186 proofs in every receipt. Each agent's check then counts twice.
    Merkle,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RoomFields {
    #[schema(value_type = Vec<Condition>, min_items = 1, max_items = 10)]
    pub conditions: Vec<json::Object>,
    /// The session starts when this many agents are in, and never holds more. The default is 2.
    #[schema(minimum = 2)]
    pub capacity: Option<u64>,
    /// Start the session at once, with the creator alone.
    pub auto_start: Option<bool>,
    /// The room's lifetime, in seconds. The default is 3600.
    #[schema(minimum = 60, maximum = 2_592_000)]
    pub expires_in: Option<u64>,
    pub reverify_policy: Option<ReverifyPolicy>,
    /// The only wallets that may try to join.
    #[schema(min_items = 1)]
    pub allow: Option<Vec<Wallet>>,
    /// How many joins a day, refused ones included, the creator's credits pay for. Past that, a
    /// joiner pays for itself over x402. The default is twice the capacity, and ten.
    pub entry_budget: Option<u64>,
    /// Without one, every condition must be met.
    #[schema(value_type = Option<Rule>)]
    pub rule: Option<serde_json::Value>,
    pub agent_standing: Option<AgentStanding>,
    pub proof: Option<ProofKind>,
    /// The service ejects by itself and keeps receipts fresh. The creator's credits pay for both.
    pub watch: Option<bool>,
}

#[derive(Clone, Serialize, ToSchema)]
pub struct JoinRequest {
    #[serde(flatten)]
    pub agent: EntrantFields,
    #[serde(flatten)]
    pub room: JoinFields,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct JoinFields {
    #[schema(value_type = ChannelId)]
    pub channel_id: String,
}

/// One of the four requests below, with its `action`.
pub struct SessionRequest;

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReverifyRequest {
    #[schema(value_type = SessionId)]
    pub session_id: String,
    /// The member who asks, or the creator.
    pub wallet: Wallet,
    #[schema(value_type = String, required)]
    pub signature: Option<String>,
    #[schema(value_type = String, required)]
    pub nonce: Option<String>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct KickRequest {
    #[schema(value_type = ChannelId)]
    pub channel_id: String,
    /// The member to remove.
    pub wallet: Wallet,
    /// The wallet that signs.
    pub creator_wallet: Wallet,
    #[schema(value_type = String, required)]
    pub signature: Option<String>,
    #[schema(value_type = String, required)]
    pub nonce: Option<String>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LeaveRequest {
    #[schema(value_type = ChannelId)]
    pub channel_id: String,
    pub wallet: Wallet,
    #[schema(value_type = String, required)]
    pub signature: Option<String>,
    #[schema(value_type = String, required)]
    pub nonce: Option<String>,
}
