//! The HTTP API. Handlers translate between the wire and the gate, and hold no rules.

mod budget;
mod credits;
mod discovery;
mod door;
mod entry;
mod error;
mod events;
mod extract;
mod front;
mod metrics;
mod observe;
mod openapi;
mod pages;
mod proxies;
mod recent;
mod roster;
mod session;
mod views;
mod wallet_proof;
mod x402;

use std::sync::Arc;

use axum::{Router, middleware};
use serde_json::Value;
use utoipa::OpenApi;
use utoipa_axum::{router::OpenApiRouter, routes};

pub use self::{
    budget::{Budget, Share},
    front::Front,
    metrics::Metrics,
    observe::Observer,
    proxies::Proxies,
};
use self::{discovery::Documents, error::ApiError, recent::RecentReads};
use crate::{gate::Gate, wire::ErrorCode};

pub struct AppState {
    gate: Arc<Gate>,
    public_url: String,
    proxies: Proxies,
    documents: Documents,
    request_budget: Budget,
    answer_budget: Budget,
    recent_reads: RecentReads,
}

type App = Arc<AppState>;

// These lists make both the router and the OpenAPI document, so the two cannot disagree.

fn paid_routes() -> OpenApiRouter<App> {
    OpenApiRouter::with_openapi(openapi::Frame::openapi())
        .routes(routes!(entry::declare))
        .routes(routes!(entry::join))
        .routes(routes!(session::act_on_session))
}

fn free_routes() -> OpenApiRouter<App> {
    OpenApiRouter::default()
        .routes(routes!(session::read_session))
        .routes(routes!(entry::challenge))
        .routes(routes!(wallet_proof::wallet_proof))
        .routes(routes!(events::events))
        .routes(routes!(door::door))
        .routes(routes!(credits::buy_key))
        .routes(routes!(credits::credits))
        .routes(routes!(discovery::openapi))
        .routes(routes!(discovery::jwks))
        .routes(routes!(discovery::llms))
        .routes(routes!(discovery::healthz))
        .routes(routes!(discovery::readyz))
}

fn api() -> OpenApiRouter<App> {
    paid_routes().merge(free_routes())
}

pub fn openapi_document() -> Value {
    openapi::finish(api().into_openapi())
}

/// To be served behind a [`Front`].
pub fn router(gate: Arc<Gate>, jwks: &Value, public_url: String, proxies: Proxies) -> Router {
    let documents = Documents::new(openapi_document(), jwks, &public_url, gate.billing());
    let app = Arc::new(AppState {
        gate,
        public_url,
        proxies,
        documents,
        request_budget: Budget::of_requests(),
        answer_budget: Budget::of_answers(),
        recent_reads: RecentReads::default(),
    });
    Router::from(paid_routes())
        .route_layer(middleware::from_fn_with_state(app.clone(), x402::exchange_headers))
        .merge(free_routes())
        .merge(pages::routes())
        .fallback(no_such_path)
        .method_not_allowed_fallback(no_such_method)
        .with_state(app)
}

async fn no_such_path() -> ApiError {
    ApiError::new(ErrorCode::NotFound, "no such path: /llms.txt lists them")
}

async fn no_such_method() -> ApiError {
    let message = "this path takes another method: see the Allow header";
    ApiError::new(ErrorCode::MethodNotAllowed, message)
}
