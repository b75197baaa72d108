use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

use crate::{condition::ChainId, primitives::Wallet};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct BuyKeyRequest {
    /// The transaction's hash or, on Solana, its signature.
    pub tx_hash: String,
    pub chain_id: ChainId,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Bought {
    #[serde(flatten)]
    pub credited: Credited,
    /// When one transaction holds payments from several senders: the others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also_credited: Vec<Credited>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Credited {
    /// A 0x wallet or, for a Solana payment without a memo, the sender's Solana address.
    pub wallet: String,
    pub credited_by: CreditedBy,
    pub credits_added: u64,
    pub credit_balance: u64,
    #[schema(value_type = f64)]
    pub usd_paid: serde_json::Number,
    /// The chain's name, such as `Base`.
    pub chain: String,
    /// Such as `25 credits/$1`.
    pub rate: String,
    pub note: Option<String>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum CreditedBy {
    Sender,
    Memo,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct CreditsRequest {
    pub wallet: Wallet,
    #[schema(value_type = String, required)]
    pub signature: Option<String>,
    #[schema(value_type = String, required)]
    pub nonce: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct CreditBalance {
    pub wallet: Wallet,
    /// What can be spent.
    pub credits: u64,
    /// Set aside for calls that are under way.
    pub held: u64,
}
