use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

use crate::primitives::Family;

/// SkyeSkiff's `domain` is taken and ignored: the message names this service.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WalletProofRequest {
    pub action: WalletProofAction,
    pub family: Family,
    pub wallet: String,
    /// To prove.
    pub challenge_id: Option<String>,
    /// To prove: base64 for Solana and Sui, and hex for Tron.
    pub signature: Option<String>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum WalletProofAction {
    Challenge,
    Prove,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum WalletProofAnswer {
    #[serde(rename_all = "camelCase")]
    #[schema(title = "WalletChallenge")]
    Challenge { challenge_id: String, message: String, expires_in_sec: u64 },
    #[serde(rename_all = "camelCase")]
    #[schema(title = "WalletProven")]
    Proven { proof_token: String, expires_in_sec: u64 },
}

/// A token from `/api/wallet-proof` for each wallet that is given beside the EVM one.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WalletProofTokens {
    pub solana_wallet: Option<String>,
    pub sui_wallet: Option<String>,
    pub tron_wallet: Option<String>,
}
