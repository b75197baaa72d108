//! Checks by the local attester, beside their cryptography.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use crate::{floors, measure::*, stage::*, support::*};

pub async fn run() {
    const COUNT: usize = 1200;
    let node = TestNode::base().await;
    let (free, paid) =
        (Stage::embedded(&node.url, &[]).await, Stage::embedded(&node.url, &[TAKES_MONEY]).await);
    let prepare = async |stage: &Stage| {
        let agents = stage.holders(&node, 256).await;
        stage.grant(&agents).await;
        let rooms = many(Work::total(COUNT), async |it| {
            agents[it % agents.len()].opens(terms(json!({}))).await
        })
        .await;
        async move |it: usize| _ = join(&agents[(it + 1) % agents.len()], &rooms[it], "join").await
    };
    let (joins_free, joins_paid) = (prepare(&free).await, prepare(&paid).await);

    let [unpaid, in_credits] = compare([
        Work::new("challenge and join", &[free.process()], COUNT, &joins_free),
        Work::new("challenge and join, in credits", &[paid.process()], COUNT, &joins_paid),
    ])
    .await;
    let floor = floors::recovery() + floors::signing();
    println!("=> {:.2} times its cryptography, which takes {floor:.0} µs", unpaid.cpu_us / floor);
    println!("=> in credits, {:.2} times the unpaid call", in_credits.cpu_us / unpaid.cpu_us);
}

pub async fn reverify() {
    const MEMBERS: usize = 100;
    const COUNT: usize = 10;
    let node = TestNode::base().await;
    let stage = Stage::embedded(&node.url, &[]).await;
    let (api, agents) = (&stage.service.api, stage.holders(&node, MEMBERS).await);
    let room = agents[0].opens(live(json!({ "capacity": MEMBERS }))).await;
    many(MEMBERS - 1, async |it| join(&agents[it + 1], &room, "join?receipts=false").await).await;
    let (session, other) =
        (api.session_id(&room).await, api.session_id(&handshake(&agents, 0).await).await);
    node.delay(Duration::from_millis(50));
    let most_requests = Cell::new(0);
    let reverify = async |_| {
        node.take_requests();
        let body = agents[0].signed("reverify", json!({ "sessionId": session })).await;
        served(api.request("session").json(&body)).await;
        most_requests.set(most_requests.get().max(node.take_requests().len()));
    };

    let [alone] = compare([
        Work::new("re-verify of 100", &[stage.process()], COUNT, &reverify).with_callers(1)
    ])
    .await;
    let floor = floors::signing() * MEMBERS as f64;
    println!(
        "=> at most {} RPC requests in all, and {:.2} times its signing",
        most_requests.get(),
        alone.cpu_us / floor
    );

    let is_over = Cell::new(false);
    let reader = async |_| {
        let mut times = Vec::new();
        while !is_over.get() {
            let began = Instant::now();
            read(api, any_of(&[&session, &other, &other, &other])).await;
            times.push(began.elapsed().as_secs_f64() * 1e3);
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        times
    };
    let reverifies = async {
        for number in 0..2 * COUNT {
            reverify(number).await;
        }
        is_over.set(true);
    };
    let times = tokio::join!(many(4, reader), reverifies).0.concat();
    let (p50, p99) = (percentile(&times, 50), percentile(&times, 99));
    println!(
        "=> meanwhile {} session reads, a quarter of that room: p50 {p50:.2} ms, p99 {p99:.2} ms",
        times.len()
    );
}
