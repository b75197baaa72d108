//! What a deployment says about itself.

use axum::{
    extract::State,
    http::header::{CACHE_CONTROL, CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use serde_json::Value;

use super::{App, error::ApiError};
use crate::{billing::Billing, primitives::json, wire::Refusal};

/// The URL that `llms.txt` is written for. It is replaced by the deployment's own.
const DEFAULT_URL: &str = "http://127.0.0.1:8402";

pub struct Documents {
    openapi: Bytes,
    jwks: Bytes,
    llms: Bytes,
}

impl Documents {
    pub fn new(mut openapi: Value, jwks: &Value, public_url: &str, billing: &Billing) -> Self {
        let guide = include_str!("../../llms.txt").replace(DEFAULT_URL, public_url);
        openapi["servers"] = serde_json::json!([{ "url": public_url }]);
        Self {
            openapi: json::to_vec(&openapi).into(),
            jwks: json::to_vec(jwks).into(),
            llms: format!("{guide}\n## Prices here\n\n{}", price_list(billing)).into(),
        }
    }
}

fn price_list(billing: &Billing) -> String {
    let Ok(till) = billing.till() else { return "This service charges nothing.\n".into() };
    let tariff = &till.tariff;
    let chains: Vec<_> = billing.purchase_chains().map(|chain| chain.to_string()).collect();
    let rates =
        tariff.tiers.iter().map(|tier| format!("{} from ${}", tier.credits_per_dollar, tier.from));
    let solana = till.solana_pay_to.map(|address| format!("- On Solana, send it to {address}.\n"));
    format!(
        "- Over x402: declare ${}, join ${}, re-verify ${} for each agent.\n\
         - With proofs, a join or a re-verify costs twice that.\n\
         - Credits for each $1: {}.\n\
         - To buy credits, send USDC to {}. The chains: {}.\n{}",
        tariff.declare,
        tariff.join,
        tariff.reverify_per_agent,
        rates.collect::<Vec<_>>().join(", "),
        till.pay_to.checksummed(),
        chains.join(", "),
        solana.unwrap_or_default(),
    )
}

/// This document.
#[utoipa::path(get, path = "/.well-known/openapi.json", operation_id = "getOpenApi", tag = "service",
    responses((status = 200, description = "OpenAPI 3.1.", body = Object)))]
pub async fn openapi(State(app): State<App>) -> Response {
    document("application/json", &app.documents.openapi)
}

/// The public keys that verify this deployment's own signatures.
#[utoipa::path(get, path = "/.well-known/jwks.json", operation_id = "getJwks", tag = "service",
    responses((status = 200, description = "A JSON Web Key Set.", body = Object)))]
pub async fn jwks(State(app): State<App>) -> Response {
    document("application/json", &app.documents.jwks)
}

/// A short guide for agents.
#[utoipa::path(get, path = "/llms.txt", operation_id = "getGuide", tag = "service",
    responses((status = 200, description = "Markdown.", body = String)))]
pub async fn llms(State(app): State<App>) -> Response {
    document("text/plain; charset=utf-8", &app.documents.llms)
}

/// Whether the process is listening.
#[utoipa::path(get, path = "/healthz", operation_id = "checkHealth", tag = "service",
    responses((status = 200, description = "It is.", body = String)))]
pub async fn healthz() -> &'static str {
    "ok\n"
}

/// Whether it is worth sending this replica a request.
#[utoipa::path(get, path = "/readyz", operation_id = "checkReadiness", tag = "service",
    responses(
        (status = 200, description = "Its store answers.", body = String),
        (status = 503, description = "Its store does not, or it is stopping.", body = Refusal),
    ))]
pub async fn readyz(State(app): State<App>) -> Result<&'static str, ApiError> {
    app.gate.ensure_ready().await?;
    Ok("ok\n")
}

fn document(content_type: &'static str, body: &Bytes) -> Response {
    let headers = [(CONTENT_TYPE, content_type), (CACHE_CONTROL, "public, max-age=60")];
    (headers, body.clone()).into_response()
}
