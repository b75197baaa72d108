//! Buying credits, and asking how many are left.

use axum::{Json, extract::State};

use super::{App, error::ApiError, extract::Post, openapi::SignedCallErrors};
use crate::{
    billing::{Owner, Purchase},
    wire::{Bought, BuyKeyRequest, CreditBalance, Credited, CreditedBy, CreditsRequest, Refusal},
};

/// Claim credits for a USDC payment.
///
/// It needs no signature: the chain says who paid, and that wallet is credited. A payment can be
/// claimed once.
#[utoipa::path(post, path = "/api/skyeskiff/buy-key", operation_id = "claimCredits", tag = "credits",
    request_body = BuyKeyRequest,
    responses(
        (status = 200, description = "The credits have been added.", body = Bought),
        (status = 400, description = "The transaction buys no credits, or this service sells none.", body = Refusal),
        (status = 404, description = "The chain does not show the transaction yet.", body = Refusal),
        (status = 409, description = "It has been claimed before.", body = Refusal),
        (status = 429, description = "Too many claims from this requester.", body = Refusal),
        (status = 503, description = "It is not deep enough yet, or the chain cannot be read. Claim it again.", body = Refusal),
    ))]
pub async fn buy_key(State(app): State<App>, post: Post) -> Result<Json<Bought>, ApiError> {
    let (BuyKeyRequest { tx_hash, chain_id }, origin) = post.decode()?;
    let purchases = app.gate.claim_purchase(origin.requester, chain_id, &tx_hash).await?;
    let mut also_credited: Vec<_> = purchases.into_iter().map(credited).collect();
    Ok(Json(Bought { credited: also_credited.remove(0), also_credited }))
}

/// Read a wallet's credits.
///
/// It is free, and signed with a challenge for the action `credits`.
#[utoipa::path(post, path = "/api/skyeskiff/credits", operation_id = "readCredits", tag = "credits",
    request_body = CreditsRequest,
    responses((status = 200, description = "The balance.", body = CreditBalance), SignedCallErrors))]
pub async fn credits(State(app): State<App>, post: Post) -> Result<Json<CreditBalance>, ApiError> {
    let (CreditsRequest { wallet, signature, nonce }, origin) = post.decode()?;
    let balance = app.gate.credits(origin.signed(wallet, nonce, signature)).await?;
    Ok(Json(CreditBalance { wallet, credits: balance.available.0, held: balance.held.0 }))
}

fn credited(purchase: Purchase) -> Credited {
    let note = "no memo named a 0x wallet, so these credits belong to a Solana address, which \
                cannot sign for a room: ask the operator for help";
    Credited {
        wallet: purchase.owner.to_string(),
        credited_by: if purchase.by_memo { CreditedBy::Memo } else { CreditedBy::Sender },
        credits_added: purchase.added.0,
        credit_balance: purchase.balance.0,
        usd_paid: purchase.paid.to_string().parse().expect("a decimal is a JSON number"),
        chain: purchase.chain_name.into(),
        rate: format!("{} credits/$1", purchase.tier.credits_per_dollar),
        note: matches!(purchase.owner, Owner::Solana(_)).then(|| note.into()),
    }
}
