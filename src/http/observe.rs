//! What an operator sees of each request: its id, its line in the log, and its share of the metrics.
//!
//! Only a route's pattern is recorded, never a path or a query: a channel id lets its reader in.

use std::{fmt::Write, net::SocketAddr, sync::Arc, time::Instant};

use axum::{
    Router,
    extract::{ConnectInfo, MatchedPath, Request, State},
    http::{HeaderValue, Method, header::CONTENT_TYPE},
    middleware::Next,
    response::{IntoResponse, Response},
    routing::get,
};
use prometheus_client::{
    encoding::{EncodeLabelSet, EncodeLabelValue, LabelValueEncoder, text},
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use tracing::Instrument;

use super::App;
use crate::{
    gate::{Gate, Load},
    wire::{ErrorCode, REQUEST_ID},
};

const MAX_REQUEST_ID_BYTES: usize = 128;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Debug, Clone, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Route {
    method: &'static str,
    route: Pattern,
}

#[derive(Debug, Clone, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Ending {
    status: u16,
    code: &'static str,
    #[prometheus(flatten)]
    route: Route,
}

#[derive(Debug, Clone, Hash, PartialEq, Eq)]
struct Pattern(Box<str>);

impl EncodeLabelValue for Pattern {
    fn encode(&self, encoder: &mut LabelValueEncoder) -> std::fmt::Result {
        encoder.write_str(&self.0)
    }
}

pub struct Metrics {
    pub connections: Gauge,
    pub connections_refused: Counter,
    requests: Family<Ending, Counter>,
    durations: Family<Route, Histogram>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            connections: Gauge::default(),
            connections_refused: Counter::default(),
            requests: Family::default(),
            durations: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.001, 4.0, 8))
            }),
        }
    }
}

impl Metrics {
    pub fn router(self: Arc<Self>, gate: Arc<Gate>) -> Router {
        let scrape = move || async move {
            ([(CONTENT_TYPE, OPEN_METRICS)], self.text(gate.load())).into_response()
        };
        Router::new().route("/metrics", get(scrape))
    }

    fn text(&self, load: Load) -> String {
        let mut all = Registry::with_prefix("anteroom");
        all.register("requests", "Answers, by route, status and error code", self.requests.clone());
        all.register("request_seconds", "Time to an answer's head", self.durations.clone());
        all.register("connections", "Open connections", self.connections.clone());
        all.register(
            "connections_refused",
            "Connections past the limit",
            self.connections_refused.clone(),
        );
        let gauges = [
            ("checks", "Declares, joins, re-verifies and claims under way", load.checks),
            ("listeners", "Open event streams", load.listeners),
            ("watched_rooms", "Rooms that this replica watches", load.watched_rooms),
            ("paused_rooms", "Those of them whose watch is paused", load.paused_rooms),
            (
                "calls_in_recovery",
                "Paid calls that were due at the last look, up to 1024",
                load.calls_in_recovery,
            ),
        ];
        for (name, help, value) in gauges {
            let gauge = Gauge::<i64>::default();
            gauge.set(value as i64);
            all.register(name, help, gauge);
        }
        let mut text = String::new();
        text::encode(&mut text, &all).expect("a string takes any text");
        text
    }
}

pub async fn observe(State(app): State<App>, request: Request, next: Next) -> Response {
    let (began, id) = (Instant::now(), request_id(&app, &request));
    let method = match *request.method() {
        Method::GET => "GET",
        Method::POST => "POST",
        _ => "other",
    };
    let pattern = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str);
    let route = Route { method, route: Pattern(pattern.into()) };
    // Reads and challenges change nothing, and would drown the rest.
    let is_logged = method == "POST" && !pattern.ends_with("/challenge");
    let span = || tracing::info_span!("request", id = id.to_str().unwrap_or_default());
    let span_of_work = if is_logged { span() } else { tracing::Span::none() };

    let mut response = next.run(request).instrument(span_of_work.clone()).await;

    let (status, took) = (response.status().as_u16(), began.elapsed());
    let code = response.extensions().get().copied().map_or("", ErrorCode::name);
    // Shedding load must cost little.
    if (is_logged || status >= 500) && !matches!(code, "overloaded" | "rate_limited") {
        let _within = if is_logged { span_of_work } else { span() }.entered();
        let (code, ms) = (Some(code).filter(|it| !it.is_empty()), took.as_millis() as u64);
        tracing::info!(method, route = &*route.route.0, status, code, ms, "answered");
    }
    app.metrics.durations.get_or_create(&route).observe(took.as_secs_f64());
    app.metrics.requests.get_or_create(&Ending { status, code, route }).inc();
    response.headers_mut().insert(REQUEST_ID, id);
    response
}

/// A trusted proxy's, so that its log and ours can be joined.
fn request_id(app: &App, request: &Request) -> HeaderValue {
    let is_plain = |id: &&HeaderValue| {
        id.len() <= MAX_REQUEST_ID_BYTES
            && id.as_bytes().iter().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(it))
    };
    let is_trusted = |ConnectInfo(peer): &ConnectInfo<SocketAddr>| {
        app.trusted_proxies.iter().any(|network| network.contains(&peer.ip().to_canonical()))
    };
    let given = request
        .headers()
        .get(REQUEST_ID)
        .filter(is_plain)
        .filter(|_| request.extensions().get().is_some_and(is_trusted));
    given.cloned().unwrap_or_else(|| {
        HeaderValue::try_from(alloy::hex::encode(rand::random::<[u8; 8]>()))
            .expect("hex fits in a header")
    })
}
