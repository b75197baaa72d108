//! The live door: watched rooms, events, the signed roster, passes, and a proxy in front.

mod events;
mod outages;
mod passes;
mod proxy;
mod watch;
mod watch_credits;

use crate::support::*;

fn watched() -> Value {
    live(json!({ "watch": true, "expiresIn": 86_400 }))
}

/// So that no member passes the door on the strength of its own verdict.
async fn let_verdicts_age(app: &TestApp, room: &Room) {
    app.clock.advance_secs(60);
    app.await_watch(room, "active").await;
    // The second that a round of upkeep may take to come.
    tokio::time::sleep(std::time::Duration::from_millis(1500)).await;
}

/// Returns once the watch has read the chain at a block that did not exist before.
async fn let_a_block_pass(app: &TestApp) {
    app.chain.take_requests();
    app.chain.mine(1).await;
    eventually(async || app.chain.take_requests().contains(&"eth_call".into())).await;
}

/// As `jose` verifies it, with the published keys.
async fn verified(app: &TestApp, jwt: &Value) -> Value {
    let question = json!({ "jwksUrl": format!("{}/.well-known/jwks.json", app.url), "jwt": jwt });
    tools::node("peers.js", "verifyJwt", &question).await
}
