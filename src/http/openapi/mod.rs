//! The parts of the OpenAPI document that belong to no one route.

mod common;
mod plain;

use serde_json::{Value, json};
use utoipa::{
    IntoParams, IntoResponses, Modify, OpenApi,
    openapi::security::{Http, HttpAuthScheme, SecurityScheme},
};

use crate::{
    room::Event,
    wire::{self, Refusal},
};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Anteroom",
        description = "A door for rooms of AI agents. An agent proves that it controls a wallet, \
            the wallet is checked against the room's on-chain conditions, everyone gets a signed \
            receipt, and an agent that stops qualifying is removed. The API is SkyeSkiff's.",
    ),
    modifiers(&PassScheme),
    components(schemas(Event)),
    tags(
        (name = "rooms", description = "Open, join, read and re-check rooms."),
        (name = "door", description = "Hear of changes, and guard a service."),
        (name = "credits", description = "Buy credits, and read a balance."),
        (name = "service", description = "About this deployment."),
    )
)]
pub struct Frame;

/// The whole document, from what the routes say of themselves.
pub fn finish(of_routes: utoipa::openapi::OpenApi) -> Value {
    let mut document = json!(of_routes);
    for (name, schema) in wire::named_schemas() {
        document["components"]["schemas"][name] = schema;
    }
    common::add_to(&mut document);
    plain::simplify(&mut document);
    document
}

struct PassScheme;

impl Modify for PassScheme {
    fn modify(&self, document: &mut utoipa::openapi::OpenApi) {
        let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        document.components.get_or_insert_default().add_security_scheme("pass", bearer);
    }
}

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
    /// A rate limit, or the 60 seconds between re-verifies.
    #[response(status = 429)]
    TooMany(Refusal),
    /// No verdict, which means not cleared; or a payment that is still settling. Try again later.
    #[response(status = 503)]
    Unavailable(Refusal),
}

#[derive(IntoResponses)]
#[expect(dead_code, reason = "it only describes responses")]
pub enum PaidCallErrors {
    /// There are no credits to use. Send the same request again with a payment.
    #[response(status = 402, headers(
        ("PAYMENT-REQUIRED" = String, description = "An x402 v2 quote: JSON in base64."),
        ("PAYMENT-RESPONSE" = String, description = "Why a settlement failed: JSON in base64."),
    ))]
    Unpaid(Refusal),
    /// The room is full, the wallet is already in, or the payment has been used.
    #[response(status = 409)]
    Conflict(Refusal),
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "it only describes parameters")]
pub struct SignedCallHeaders {
    /// An x402 v2 payment: JSON in base64. Once it has settled, the answer has `PAYMENT-RESPONSE`.
    #[param(rename = "PAYMENT-SIGNATURE", nullable = false)]
    payment: Option<String>,
    /// With the same key and the same body, a completed call's outcome is given again, free.
    #[param(rename = "Idempotency-Key", nullable = false)]
    idempotency_key: Option<String>,
}
