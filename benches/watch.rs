//! How long after its block a sale is announced, and how many RPC requests the watch makes.
//! `docs/door.md` has the method and the figures.

#[macro_use]
#[path = "../tests/it/support/mod.rs"]
#[expect(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
mod support;

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use support::*;

const ROOMS: usize = 100;
const JOINS_AT_ONCE: usize = 16;

#[tokio::main]
async fn main() {
    println!("members  sales  median ms  p99 ms  max ms  requests per block  reads per request");
    measure(1_000, 200, Duration::from_millis(500)).await;
    measure(10_000, 50, Duration::from_secs(2)).await;
}

async fn measure(members: usize, sales: usize, block_time: Duration) {
    let (chain, store) = (TestNode::base().await, TestStore::new(StoreKind::Embedded));
    let rooms = fill_rooms(&chain, &store, members / ROOMS).await;

    // Only filling the rooms needed the tests' high limits.
    let mut settings = store.variables(&chain.url, &[TAKES_MONEY]);
    settings.retain(|(name, _)| !name.contains("LIMITS") && !name.contains("MAX_HEAD_AGE"));
    chain.mine(1).await;
    let service = Running::serve(settings).await;
    let mut listeners = Vec::new();
    for (room, _) in &rooms {
        service.api.await_watch(room, "active").await;
        listeners.push(service.api.listen(room).await);
    }

    let mut delays = Vec::new();
    chain.take_requests();
    for sale in 0..sales {
        let seller = &rooms[sale % ROOMS].1[1 + sale / ROOMS];
        chain.give_gas_money(seller.address).await.unwrap();
        // The block is mined after this instant, so a delay is never understated.
        let sent = Instant::now();
        let ejection = async {
            listeners[sale % ROOMS].hears_ejection_of(seller).await;
            sent.elapsed()
        };
        let (sold, delay) =
            tokio::join!(chain.transfer_usdc(seller.address, MARKET, usdc(1)), ejection);
        sold.unwrap();
        delays.push(delay);
        // Jitter, so that sales fall anywhere between two looks at the head.
        tokio::time::sleep_until(
            (sent + block_time.mul_f64(rand::random_range(0.75..1.25))).into(),
        )
        .await;
    }
    let requests = chain.take_requests().len() as f64 / sales as f64;

    delays.sort();
    let percentile = |share: usize| delays[(sales * share).div_ceil(100) - 1].as_millis();
    println!(
        "{members:>7}  {sales:>5}  {:>9}  {:>6}  {:>6}  {requests:>18.1}  {:>17.0}",
        percentile(50),
        percentile(99),
        percentile(100),
        (members - sales) as f64 / requests,
    );
}

/// Every member has a wallet of its own, so each is a distinct read.
async fn fill_rooms(chain: &TestNode, store: &TestStore, size: usize) -> Vec<(Room, Vec<Agent>)> {
    let settings = store.variables(&chain.url, &[]);
    let mut service = Running::serve(settings.clone()).await;
    let agents: Vec<_> = (0..ROOMS * size).map(|_| service.api.stranger()).collect();
    for agent in &agents {
        chain.set_usdc_balance(agent.address, usdc(100)).await;
    }
    chain.mine(1).await;
    let fill = async |agents: &[Agent]| {
        let grant = ["ledger", "grant", &agents[0].wallet, "1000", "--note", "benchmark"];
        assert!(anteroom(&grant).envs(settings.clone()).output().await.unwrap().status.success());
        let room = agents[0].opens(live(json!({ "watch": true, "capacity": size }))).await;
        for agent in &agents[1..] {
            agent.api.post("join?receipts=false", &agent.join_body(&room).await).await.ok();
        }
        (room, agents.to_vec())
    };
    let rooms = stream::iter(agents.chunks(size)).map(fill).buffered(JOINS_AT_ONCE).collect().await;
    service.signal("TERM").await;
    rooms
}
