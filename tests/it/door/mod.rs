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

/// Returns once the watch has read the chain at a block that did not exist before.
async fn let_a_block_pass(app: &TestApp) {
    app.chain.take_requests();
    app.chain.mine(1).await;
    eventually(async || app.chain.take_requests().contains(&"eth_call".into())).await;
}
