//! A service on real parts, and agents that call it over HTTP.

mod agent;
mod app;
mod clock;
pub mod delegation;
mod door;
mod facilitator;
mod faulty_store;
mod node;
mod other_chains;
mod paying;
mod process;
mod redis_server;
mod reply;
mod safe;
pub mod tools;
mod upstream;

use alloy::primitives::{Address, U256};
pub use anteroom::sandbox::{MARKET, NFT, PAY_TO, USDC};
pub use macro_rules_attribute::apply;
pub use serde_json::{Value, json};

pub use self::{
    agent::{Agent, Api, Room},
    app::{StoreKind, TestApp, TestStore},
    clock::TestClock,
    delegation::{Delegation, deploy_framework},
    door::{AUDIENCE, Listener},
    facilitator::ScriptedFacilitator,
    faulty_store::faulty,
    node::{Fault, RPC_KEY, TestNode},
    other_chains::{OtherChains, SOLANA_USDC, SUI_USDC, TRON_USDT},
    paying::{
        FACILITATOR_KEY, PaidRequest, Payment, SETTLES_ITSELF, TAKES_MONEY, facilitator_address,
    },
    process::{Running, anteroom, with_tools},
    redis_server::{REDIS_PASSWORD, RedisNode, RedisServer, signal, spare_port},
    reply::Reply,
    safe::{Safe, wrapped},
    upstream::{API_KEY, Behaviour, Upstream},
};

/// Runs a story once on each store: `#[apply(on_both_stores!)]`.
macro_rules! on_both_stores {
    ($(#[$note:meta])* async fn $name:ident($store:ident: StoreKind $(,)?) $body:block) => {
        $(#[$note])*
        mod $name {
            use super::*;

            async fn story($store: StoreKind) $body

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn embedded() {
                story(StoreKind::Embedded).await
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn redis() {
                story(StoreKind::Redis).await
            }
        }
    };
}

pub fn usdc(whole: u64) -> U256 {
    U256::from(whole) * U256::from(1_000_000)
}

pub fn holds(token: impl ToString, threshold: &str) -> Value {
    json!({
        "type": "token_balance",
        "contractAddress": token.to_string(),
        "chainId": 8453,
        "threshold": threshold,
    })
}

/// The terms of a room for those who hold 100 USDC, with `more` added.
pub fn terms(more: Value) -> Value {
    with(json!({ "conditions": [holds(USDC, "100")] }), more)
}

/// The terms of a live room for ten, in which anyone may re-verify at any time.
pub fn live(more: Value) -> Value {
    with(terms(json!({ "autoStart": true, "capacity": 10, "reverifyPolicy": "requester" })), more)
}

pub fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

/// A setting of a test run.
pub fn number_from(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}

pub fn random_address() -> Address {
    Address::new(rand::random())
}

/// Serves a stand-in on a free loopback port, until the test's runtime ends.
pub async fn serve(router: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, router).await });
    url
}

/// Building a client reads the system's certificates, which these loopback calls do not need.
pub fn http_client() -> reqwest::Client {
    reqwest::Client::builder().tls_certs_only([]).no_proxy().build().unwrap()
}

/// For what a background task brings about.
pub async fn eventually(holds: impl AsyncFn() -> bool) {
    for _ in 0..1500 {
        if holds().await {
            return;
        }
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
    panic!("it did not happen within 30 s");
}

/// How many of the replies have each status.
pub fn tally(replies: &[Reply]) -> Vec<(u16, usize)> {
    let mut counts = std::collections::BTreeMap::new();
    replies.iter().for_each(|reply| *counts.entry(reply.status).or_default() += 1);
    counts.into_iter().collect()
}
