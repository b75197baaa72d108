//! What an operator sees of each request: its id, its line in the log, and its share of the metrics.
//!
//! Only a known route is recorded, never a path or a query: a channel id lets its reader in.

use std::{
    net::SocketAddr,
    sync::{Arc, LazyLock},
    time::Instant,
};

use axum::{
    http::{HeaderValue, Method, Request},
    response::Response,
};
use tracing::Span;

use super::{
    Proxies,
    metrics::{Metrics, Route},
};
use crate::wire::{ErrorCode, REQUEST_ID};

const MAX_REQUEST_ID_BYTES: usize = 128;

static ROUTES: LazyLock<Vec<String>> =
    LazyLock::new(|| super::api().into_openapi().paths.paths.into_keys().collect());

#[derive(Default)]
pub struct Observer {
    pub metrics: Arc<Metrics>,
    pub proxies: Proxies,
}

pub(super) struct Visit {
    metrics: Arc<Metrics>,
    began: Instant,
    id: HeaderValue,
    route: Route,
    /// None, unless the request is logged whatever its answer.
    pub span: Span,
}

impl Observer {
    pub(super) fn begin<B>(&self, request: &Request<B>, peer: SocketAddr) -> Visit {
        let method = match *request.method() {
            Method::GET => "GET",
            Method::POST => "POST",
            _ => "other",
        };
        let route =
            ROUTES.iter().find(|it| *it == request.uri().path()).map_or("other", String::as_str);
        let id = self.request_id(request, peer);
        // Reads and challenges change nothing, and would drown the rest.
        let span = if method == "POST" && !route.ends_with("/challenge") {
            span_of(&id)
        } else {
            Span::none()
        };
        Visit {
            metrics: self.metrics.clone(),
            began: Instant::now(),
            id,
            route: Route { method, route },
            span,
        }
    }

    /// A trusted proxy's, so that its log and ours can be joined.
    fn request_id<B>(&self, request: &Request<B>, peer: SocketAddr) -> HeaderValue {
        let is_plain = |id: &&HeaderValue| {
            id.len() <= MAX_REQUEST_ID_BYTES
                && id.as_bytes().iter().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(it))
        };
        let is_trusted = self.proxies.include(peer.ip());
        let given =
            is_trusted.then(|| request.headers().get(REQUEST_ID)).flatten().filter(is_plain);
        given.cloned().unwrap_or_else(|| {
            HeaderValue::try_from(alloy::hex::encode(rand::random::<[u8; 8]>()))
                .expect("hex fits in a header")
        })
    }
}

impl Visit {
    pub fn end(self, response: &mut Response) {
        let Self { metrics, began, id, route, span } = self;
        let (status, took, code) =
            (response.status().as_u16(), began.elapsed(), response.extensions().get().copied());
        // Shedding load must cost little.
        if (!span.is_none() || status >= 500)
            && !matches!(code, Some(ErrorCode::Overloaded | ErrorCode::RateLimited))
        {
            let _within = if span.is_none() { span_of(&id) } else { span }.entered();
            let (code, ms) = (code.map(ErrorCode::name), took.as_millis() as u64);
            tracing::info!(
                method = route.method,
                route = route.route,
                status,
                code,
                ms,
                "answered"
            );
        }
        metrics.note(route, status, code.map_or("", ErrorCode::name), took);
        response.headers_mut().insert(REQUEST_ID, id);
    }
}

fn span_of(id: &HeaderValue) -> Span {
    tracing::info_span!("request", id = id.to_str().unwrap_or_default())
}
