//! The HTTP API. Handlers translate between the wire and the gate, and hold no rules.

mod discovery;
mod entry;
mod error;
mod extract;
mod openapi;
mod roster;
mod session;

use std::sync::Arc;

use axum::{
    Router,
    http::{HeaderValue, StatusCode, header::CACHE_CONTROL},
    response::{IntoResponse, Response},
};
use ipnet::IpNet;
use serde_json::Value;
use tower_http::{catch_panic::CatchPanicLayer, set_header::SetResponseHeaderLayer};
use utoipa::OpenApi;
use utoipa_axum::{router::OpenApiRouter, routes};

use self::{discovery::Documents, error::ApiError};
use crate::gate::Gate;

pub struct AppState {
    gate: Arc<Gate>,
    trusted_proxies: Vec<IpNet>,
    documents: Documents,
}

type App = Arc<AppState>;

/// One list makes both the router and the OpenAPI document, so they cannot disagree.
fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::with_openapi(openapi::Frame::openapi())
        .routes(routes!(entry::challenge))
        .routes(routes!(entry::declare))
        .routes(routes!(entry::join))
        .routes(routes!(session::read_session, session::act_on_session))
        .routes(routes!(discovery::openapi))
        .routes(routes!(discovery::jwks))
        .routes(routes!(discovery::llms))
        .routes(routes!(discovery::healthz))
}

pub fn openapi_document() -> utoipa::openapi::OpenApi {
    routes().into_openapi()
}

/// The router needs each connection's peer: serve it with `ConnectInfo<SocketAddr>`.
pub fn router(
    gate: Arc<Gate>,
    jwks: &Value,
    public_url: &str,
    trusted_proxies: Vec<IpNet>,
) -> Router {
    let (router, openapi) = routes().split_for_parts();
    let documents = Documents::new(openapi, jwks, public_url);
    // A cached roster could show a member who has been removed.
    let no_store = HeaderValue::from_static("no-store");
    router
        .fallback(no_such_path)
        .method_not_allowed_fallback(no_such_method)
        .layer(CatchPanicLayer::custom(internal_error))
        .layer(SetResponseHeaderLayer::if_not_present(CACHE_CONTROL, no_store))
        .with_state(Arc::new(AppState { gate, trusted_proxies, documents }))
}

async fn no_such_path() -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, "not_found", "no such path: /llms.txt lists them")
}

async fn no_such_method() -> ApiError {
    let message = "this path takes another method: see the Allow header";
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
}

fn internal_error(_: Box<dyn std::any::Any + Send>) -> Response {
    let message = "the service failed, and has logged why";
    ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "internal_error", message).into_response()
}
