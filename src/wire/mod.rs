//! The JSON that server and client share, in SkyeSkiff's shapes. The doc comments here are the
//! descriptions in the OpenAPI document.

mod answers;
mod condition_schemas;
mod credits;
mod door;
mod error;
mod error_code;
mod requests;
mod schemas;
mod slim;
mod wallet_proof;
mod words;

use reqwest::header::HeaderName;

pub use self::{
    answers::*, credits::*, door::*, error::*, error_code::*, requests::*, schemas::named_schemas,
    slim::*, wallet_proof::*, words::*,
};

/// Where the room API lives.
pub const API: &str = "/api/skyeskiff";

pub const PAYMENT_REQUIRED: HeaderName = HeaderName::from_static("payment-required");
pub const PAYMENT_SIGNATURE: HeaderName = HeaderName::from_static("payment-signature");
pub const PAYMENT_RESPONSE: HeaderName = HeaderName::from_static("payment-response");
pub const AGENT_WALLET: HeaderName = HeaderName::from_static("x-agent-wallet");
pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
pub const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
pub const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// What makes two requests the same: the path, and the body in canonical form.
pub fn request_hash(path: &str, body: &impl serde::Serialize) -> alloy::primitives::B256 {
    crate::primitives::json::canonical_hash(&(path, body))
}
