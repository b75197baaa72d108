//! Paying for one call with x402. A facilitator moves the money, and the chain has the last word.

mod cdp;
mod fate;
mod nonces;
mod own;
mod protocol;
mod remote;

use alloy::primitives::B256;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

pub use self::{
    cdp::CdpKey,
    fate::{Fate, fate_of, standing_of},
    own::OwnFacilitator,
    protocol::{
        Authorization, Offer, Payload, Payment, PaymentRequired, PaymentResponse, Resource, SCHEME,
        VERSION, decode_header, encode_header,
    },
    remote::RemoteFacilitator,
};
use super::usdc::UsdcToken;
use crate::condition::ChainId;

/// The offers of a 402. There are none where only credits are taken.
pub type Quote = Vec<Offer>;

/// A payment that a call has claimed. The signature is not kept: only the call itself settles.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claimed {
    pub chain: ChainId,
    pub authorization: Authorization,
    /// A block in which the nonce was still unused.
    pub unused_at: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verification {
    Valid,
    Invalid(String),
    Unavailable,
}

/// A failure does not prove that no money moved, so there are more than two outcomes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Settlement {
    Paid(B256),
    /// The facilitator has not moved the money and will not, for this reason.
    Refused(String),
    /// Its transaction was mined and failed, perhaps because another one had paid first.
    Reverted(B256),
    /// The request never got as far as the payment.
    NotSent,
    Unknown,
}

#[async_trait]
pub trait Facilitator: Send + Sync {
    /// Whether the payment would settle now. It reserves nothing.
    async fn verify(&self, token: &UsdcToken, payment: &Payment) -> Verification;

    async fn settle(&self, token: &UsdcToken, payment: &Payment) -> Settlement;

    /// Run once at the start, to log what an operator should know. `false` if it has said that it
    /// cannot settle this token.
    async fn serves(&self, token: &UsdcToken) -> bool;
}
