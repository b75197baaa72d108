//! What Prometheus is told.

use std::{sync::Arc, time::Duration};

use axum::{Router, http::header::CONTENT_TYPE, response::IntoResponse, routing::get};
use prometheus_client::{
    encoding::{EncodeLabelSet, text},
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::gate::{Gate, Load};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Debug, Clone, Copy, Hash, PartialEq, Eq, EncodeLabelSet)]
pub struct Route {
    pub method: &'static str,
    pub route: &'static str,
}

#[derive(Debug, Clone, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Ending {
    status: u16,
    code: &'static str,
    #[prometheus(flatten)]
    route: Route,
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
    pub(super) fn note(&self, route: Route, status: u16, code: &'static str, took: Duration) {
        self.durations.get_or_create(&route).observe(took.as_secs_f64());
        self.requests.get_or_create(&Ending { status, code, route }).inc();
    }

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
