//! The parts of the OpenAPI document that belong to no one route.

use utoipa::{IntoResponses, OpenApi};

use crate::wire::Refusal;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Anteroom",
        description = "A door for rooms of AI agents. An agent proves that it controls a wallet, \
            the wallet is checked against the room's on-chain conditions, everyone gets a signed \
            receipt, and an agent that stops qualifying is removed. The API is SkyeSkiff's.",
    ),
    tags(
        (name = "rooms", description = "Open, join, read and re-check rooms."),
        (name = "service", description = "About this deployment."),
    )
)]
pub struct Frame;

/// What any signed call can be refused with.
#[derive(IntoResponses)]
#[expect(dead_code, reason = "it only describes responses")]
pub enum SignedCallErrors {
    /// A field was rejected.
    #[response(status = 400)]
    Invalid(Refusal),
    /// The signature is missing or wrong, or its challenge has expired or been used.
    #[response(status = 401)]
    Unproven(Refusal),
    /// The body is larger than 256 KiB.
    #[response(status = 413)]
    TooLarge(Refusal),
    /// A rate limit, or the 60 seconds between re-verifies.
    #[response(status = 429, headers(("Retry-After" = u64, description = "Seconds to wait.")))]
    TooMany(Refusal),
    /// No verdict, which means not cleared. Try again later.
    #[response(status = 503)]
    Unavailable(Refusal),
}
