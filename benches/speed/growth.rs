//! How cost grows with a room's members and with the number of rooms.

use std::time::{Duration, Instant};

use anteroom::room::ChannelId;

use crate::{measure::*, stage::*, support::*};

/// Each figure is the median of the nine joins around that one, since a checkpoint falls on a few.
pub async fn joins() {
    const MEMBERS: usize = 1005;
    let node = TestNode::base().await;
    let stage = Stage::embedded(&node.url, &[]).await;
    let (process, agents) = (stage.process(), stage.holders(&node, MEMBERS).await);
    many(500, async |it| handshake(&agents, it).await).await;
    let room = agents[0].opens(live(json!({ "capacity": MEMBERS }))).await;
    let mut costs = vec![[0.0; 3]];
    for agent in &agents[1..] {
        let (written, cpu) = (process.bytes_written(), process.cpu());
        let answer = join(agent, &room, "join?receipts=false").await;
        costs.push([
            (process.bytes_written() - written) as f64,
            (process.cpu() - cpu).as_secs_f64() * 1e6,
            answer as f64,
        ]);
    }
    let [tenth, thousandth] = [10, 1000].map(|nth| {
        let median = |of: usize| {
            percentile(&Vec::from_iter(costs[nth - 4..=nth + 4].iter().map(|it| it[of])), 50)
        };
        let [written, cpu, answer] = [0, 1, 2].map(median);
        println!(
            "join {nth}: {written} bytes written, {cpu:.0} µs CPU, an answer of {answer} bytes"
        );
        [written, cpu, answer]
    });
    let [written, cpu, answer] = [0, 1, 2].map(|of| thousandth[of] / tenth[of]);
    println!(
        "=> {written:.2} times the bytes, and {cpu:.2} times the CPU for {answer:.0} times the answer"
    );
}

pub async fn rooms() {
    const FEW: usize = 1000;
    const COUNT: usize = 20_000;
    let (upstream, jwks_url) = insumer().await;
    let fill = async |count| {
        let mut stage = Stage::embedded("http://127.0.0.1:1", &upstream.settings(&jwks_url)).await;
        let agents = strangers(&stage.service.api, 256);
        let open = async |it: usize| {
            let room = agents[it % agents.len()].opens(live(json!({ "expiresIn": 86_400 }))).await;
            ChannelId::or_unknown(&room.channel).session().to_string()
        };
        let sessions = many(count, open).await;
        let filled_mb = stage.process().resident_mb();
        stage.service.signal("KILL").await;
        let began = Instant::now();
        stage.service = Running::serve(stage.settings.clone()).await;
        read(&stage.service.api, &sessions[0]).await;
        let file_mb =
            stage.store.directory.path().join("anteroom.sqlite").metadata().unwrap().len() >> 20;
        println!(
            "{count} rooms: {file_mb} MB on disk, {filled_mb:.0} MB resident, first read {:.0?} after kill -9",
            began.elapsed()
        );
        (stage, sessions)
    };
    let ((small, few), (large, all)) =
        (fill(FEW).await, fill(number_from("ROOMS", 100_000) as usize).await);
    let some: Vec<_> = all.iter().step_by(all.len() / FEW).collect();

    let firsts = FEW / Work::total(1);
    let [first_of_few, first_of_all] = compare([
        Work::new("first reads of 1,000 rooms", &[small.process()], firsts, &async |it| {
            _ = read(&small.service.api, &few[it]).await
        }),
        Work::new("first reads of 1,000 of the many", &[large.process()], firsts, &async |it| {
            _ = read(&large.service.api, some[it]).await
        }),
    ])
    .await;
    println!("=> {:.2} times for first reads", first_of_all.cpu_us / first_of_few.cpu_us);

    let [among_few, among_all, of_all] = compare([
        Work::new("reads of 1,000 rooms", &[small.process()], COUNT, &async |_| {
            _ = read(&small.service.api, any_of(&few)).await
        }),
        Work::new("reads of 1,000 of the many", &[large.process()], COUNT, &async |_| {
            _ = read(&large.service.api, any_of(&some)).await
        }),
        Work::new("reads of all the many", &[large.process()], COUNT, &async |_| {
            _ = read(&large.service.api, any_of(&all)).await
        }),
    ])
    .await;
    let [busy, cold] = [among_all, of_all].map(|it| it.cpu_us / among_few.cpu_us);
    println!(
        "=> {busy:.2} times for as many busy rooms, {cold:.2} times for all; {:.0} MB resident",
        large.process().resident_mb()
    );
}

pub async fn idle() {
    const TIME: Duration = Duration::from_secs(20);
    let stage = Stage::embedded("http://127.0.0.1:1", &[]).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    let before = stage.process().cpu();
    tokio::time::sleep(TIME).await;
    let share = (stage.process().cpu() - before).div_duration_f64(TIME) * 100.0;
    println!("=> {:.1} MB resident, and {share:.3}% of a core", stage.process().resident_mb());
}
