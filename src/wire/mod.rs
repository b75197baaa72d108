//! The JSON that server and client share, in SkyeSkiff's shapes. The doc comments here are the
//! descriptions in the OpenAPI document.

mod answers;
mod credits;
mod door;
mod error;
mod requests;
mod schemas;
mod slim;
mod wallet_proof;

use reqwest::header::HeaderName;

pub use self::{answers::*, credits::*, door::*, error::*, requests::*, slim::*, wallet_proof::*};

/// Where the room API lives.
pub const API: &str = "/api/skyeskiff";

pub const PAYMENT_REQUIRED: HeaderName = HeaderName::from_static("payment-required");
pub const PAYMENT_SIGNATURE: HeaderName = HeaderName::from_static("payment-signature");
pub const PAYMENT_RESPONSE: HeaderName = HeaderName::from_static("payment-response");
pub const AGENT_WALLET: HeaderName = HeaderName::from_static("x-agent-wallet");
pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
pub const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
pub const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
