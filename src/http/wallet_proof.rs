//! Proving control of a wallet on Solana, Sui or Tron.

use axum::{Json, extract::State};

use super::{App, error::ApiError, extract::Post, openapi::SignedCallErrors};
use crate::{
    identity::{CHALLENGE_LIFETIME, PROOF_LIFETIME},
    primitives::Invalid,
    wire::{WalletProofAction, WalletProofAnswer, WalletProofRequest},
};

/// Prove control of a Solana, Sui or Tron wallet.
///
/// Ask for a challenge, sign its message, and prove it. The token goes into `walletProofs` of any
/// declare or join in the next 30 minutes.
#[utoipa::path(post, path = "/api/wallet-proof", operation_id = "proveWallet", tag = "rooms",
    request_body = WalletProofRequest,
    responses((status = 200, description = "The challenge, or the token.", body = WalletProofAnswer), SignedCallErrors))]
pub async fn wallet_proof(
    State(app): State<App>,
    post: Post,
) -> Result<Json<WalletProofAnswer>, ApiError> {
    let (request, origin): (WalletProofRequest, _) = post.decode()?;
    let wallet =
        request.family.parse(&request.wallet).map_err(|reason| Invalid::field("wallet", reason))?;
    Ok(Json(match request.action {
        WalletProofAction::Challenge => {
            let (challenge_id, message) =
                app.gate.challenge_linked(origin.requester, wallet).await?;
            WalletProofAnswer::Challenge {
                challenge_id,
                message,
                expires_in_sec: CHALLENGE_LIFETIME.as_secs(),
            }
        }
        WalletProofAction::Prove => {
            let (id, signature) = (request.challenge_id.as_deref(), request.signature.as_deref());
            let proof_token =
                app.gate.prove_linked(origin.requester, wallet, id, signature).await?;
            WalletProofAnswer::Proven { proof_token, expires_in_sec: PROOF_LIFETIME.as_secs() }
        }
    }))
}
