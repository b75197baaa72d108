//! The HTTP API. Handlers translate between the wire and the gate, and hold no rules.

mod budget;
mod credits;
mod discovery;
mod door;
mod entry;
mod error;
mod events;
mod extract;
mod observe;
mod openapi;
mod pages;
mod recent;
mod roster;
mod session;
mod wallet_proof;
mod x402;

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    http::{HeaderValue, Method, header},
    middleware,
    response::{IntoResponse, Response},
};
use ipnet::IpNet;
use serde_json::Value;
use tower_http::{
    catch_panic::CatchPanicLayer,
    cors::{Any, CorsLayer},
    set_header::SetResponseHeaderLayer,
};
use utoipa::OpenApi;
use utoipa_axum::{router::OpenApiRouter, routes};

pub use self::{
    budget::{Budget, Share},
    observe::Metrics,
};
use self::{discovery::Documents, error::ApiError, recent::RecentReads};
use crate::{
    gate::Gate,
    wire::{
        ErrorCode, IDEMPOTENCY_KEY, LAST_EVENT_ID, PAYMENT_REQUIRED, PAYMENT_RESPONSE,
        PAYMENT_SIGNATURE, REQUEST_ID,
    },
};

pub struct AppState {
    gate: Arc<Gate>,
    public_url: String,
    trusted_proxies: Vec<IpNet>,
    documents: Documents,
    metrics: Arc<Metrics>,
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
        .routes(routes!(session::read_session, session::act_on_session))
}

fn free_routes() -> OpenApiRouter<App> {
    OpenApiRouter::default()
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

pub fn openapi_document() -> Value {
    openapi::finish(paid_routes().merge(free_routes()).into_openapi())
}

/// The router needs each connection's peer: serve it with `ConnectInfo<SocketAddr>`.
pub fn router(
    gate: Arc<Gate>,
    jwks: &Value,
    public_url: String,
    trusted_proxies: Vec<IpNet>,
    metrics: Arc<Metrics>,
) -> Router {
    let documents = Documents::new(openapi_document(), jwks, &public_url, gate.billing());
    let app = Arc::new(AppState {
        gate,
        public_url,
        trusted_proxies,
        documents,
        metrics,
        request_budget: Budget::of_requests(),
        answer_budget: Budget::of_answers(),
        recent_reads: RecentReads::default(),
    });
    // A cached roster could show a member who has been removed, and a paid answer is its payer's.
    let no_store = HeaderValue::from_static("no-store");
    Router::from(paid_routes())
        .route_layer(middleware::from_fn_with_state(app.clone(), x402::exchange_headers))
        .merge(free_routes())
        .merge(pages::routes())
        .fallback(no_such_path)
        .method_not_allowed_fallback(no_such_method)
        .layer(CatchPanicLayer::custom(internal_error))
        .layer(SetResponseHeaderLayer::if_not_present(header::CACHE_CONTROL, no_store))
        .layer(cors())
        .layer(middleware::from_fn_with_state(app.clone(), observe::observe))
        .with_state(app)
}

/// Any page may call: there are no cookies, so a request has no authority but what it carries.
fn cors() -> CorsLayer {
    // The official x402 clients put this response header on their paid retry.
    let misplaced = header::ACCESS_CONTROL_EXPOSE_HEADERS;
    CorsLayer::new()
        .allow_origin(Any)
        .allow_methods([Method::GET, Method::POST])
        .allow_headers([
            header::CONTENT_TYPE,
            PAYMENT_SIGNATURE,
            IDEMPOTENCY_KEY,
            misplaced,
            header::AUTHORIZATION,
            LAST_EVENT_ID,
        ])
        .expose_headers([PAYMENT_REQUIRED, PAYMENT_RESPONSE, REQUEST_ID, header::RETRY_AFTER])
        .max_age(Duration::from_hours(1))
}

async fn no_such_path() -> ApiError {
    ApiError::new(ErrorCode::NotFound, "no such path: /llms.txt lists them")
}

async fn no_such_method() -> ApiError {
    let message = "this path takes another method: see the Allow header";
    ApiError::new(ErrorCode::MethodNotAllowed, message)
}

fn internal_error(_: Box<dyn std::any::Any + Send>) -> Response {
    let message = "the service failed, and has logged why";
    ApiError::new(ErrorCode::InternalError, message).into_response()
}
