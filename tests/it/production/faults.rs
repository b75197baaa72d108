//! Real replicas on a real Redis with Sentinel, under paid load, while all of them are killed and
//! the node and the facilitator stall.
//!
//! Each worker has rooms and wallets of its own, and repeats a call until it has a definite answer.
//! So it knows exactly what must be stored. `FAULT_CALLS` and `FAULT_KILLS` make the run longer.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use anteroom::primitives::Clock;
use futures_util::future::join_all;
use parking_lot::Mutex;
use rand::{Rng, SeedableRng, rngs::SmallRng};
use tokio::time::sleep;

use crate::support::*;

const WORKERS: u64 = 12;
const CREDITS: u64 = 1_000_000;
/// A payment whose sender was killed stays pending this long. The service takes none under a minute.
const PAYMENT_LIFE_SECS: u64 = 80;

struct Run {
    app: TestApp,
    apis: Vec<Api>,
    calls: AtomicU64,
    is_over: AtomicBool,
    seen: Mutex<BTreeMap<String, u64>>,
}

/// What the service has acknowledged to one worker.
#[derive(Default)]
struct Books {
    rooms: Vec<(Room, Vec<String>)>,
    credits_spent: u64,
    cents_paid: u64,
}

impl Run {
    fn note(&self, what: impl Into<String>) {
        *self.seen.lock().entry(what.into()).or_default() += 1;
    }

    /// On any replica, until one gives an answer other than "try again".
    async fn insist(&self, request: impl Fn(&Api) -> reqwest::RequestBuilder) -> Reply {
        loop {
            let sent = request(&self.apis[rand::random_range(0..self.apis.len())])
                .timeout(Duration::from_secs(40));
            match Reply::try_to(sent).await {
                Ok(reply) if reply.status != 503 => return reply,
                Ok(reply) => {
                    self.note(format!("503 {}", reply.json["error"]["code"].as_str().unwrap()))
                }
                Err(_) => self.note("no answer"),
            }
            sleep(Duration::from_millis(250)).await;
        }
    }

    /// The answer, and the cents that were paid for it. `None` if the call has certainly done nothing.
    async fn call(
        &self,
        agent: &Agent,
        action: &str,
        path: &str,
        fields: Value,
    ) -> Option<(Value, u64)> {
        let asked = json!({ "wallet": agent.wallet, "action": action });
        let body = with(
            agent.sign(&self.insist(|api| api.request("challenge").json(&asked)).await.ok()),
            fields,
        );
        let request = |api: &Api| api.request(path).header("Idempotency-Key", "1").json(&body);
        let (mut reply, mut cents) = (self.insist(request).await, 0);
        if let Some(quote) = reply.x402_header("payment-required") {
            let (offer, now) = (&quote["accepts"][0], self.app.clock.now().secs());
            let payment = Payment::draft(offer, agent.address, now + PAYMENT_LIFE_SECS - 300)
                .signed_by(agent)
                .header();
            cents = offer["amount"].as_str().unwrap().parse::<u64>().unwrap() / 10_000;
            reply = self.insist(|api| request(api).header("PAYMENT-SIGNATURE", &payment)).await;
        }
        self.calls.fetch_add(1, Relaxed);
        self.note(format!(
            "{} {}",
            reply.status,
            reply.json["error"]["code"].as_str().unwrap_or(action)
        ));
        // A failover can lose a challenge that is unspent, and a stall can outlast one, or a payment.
        assert!(matches!(reply.status, 200..=402), "{action}: {:.300}", reply.text);
        (reply.status == 200).then_some((reply.json, cents))
    }

    async fn roster(&self, room: &Room) -> Vec<String> {
        let id = anteroom::room::ChannelId::or_unknown(&room.channel).session();
        let session = self
            .insist(|api| {
                api.http.get(format!("{}/api/skyeskiff/session?receipts=false&id={id}", api.url))
            })
            .await
            .ok();
        session["agents"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["wallet"].as_str().unwrap().into())
            .collect()
    }

    async fn work(&self, agents: &[Agent], seed: u64) -> Books {
        let (mut rng, mut books) = (SmallRng::seed_from_u64(seed), Books::default());
        while !self.is_over.load(Relaxed) {
            // The first has credits. With the second, everyone pays over x402.
            let creator = &agents[usize::from(rng.random_bool(0.15))];
            let Some((declared, cents)) =
                self.call(creator, "declare", "declare", live(json!({ "expiresIn": 86400 }))).await
            else {
                continue;
            };
            let (room, mut members) = (Room::of(&declared), vec![creator.wallet.clone()]);
            books.charge(1, cents);
            for agent in &agents[2..] {
                let (channel, wallet) = (&room.channel, &agent.wallet);
                if let Some((_, cents)) = self
                    .call(agent, "join", "join?receipts=false", json!({ "channelId": channel }))
                    .await
                {
                    members.push(wallet.clone());
                    books.charge(1, cents);
                }
                let (asker, action, fields) = match rng.random_range(0..3) {
                    0 if members.contains(wallet) => {
                        (agent, "leave", json!({ "channelId": channel }))
                    }
                    1 if members.contains(wallet) => (
                        creator,
                        "kick",
                        json!({ "channelId": channel, "wallet": wallet, "creatorWallet": creator.wallet }),
                    ),
                    _ => (creator, "reverify", json!({ "sessionId": declared["sessionId"] })),
                };
                match self
                    .call(
                        asker,
                        action,
                        "session?receipts=false",
                        with(fields, json!({ "action": action })),
                    )
                    .await
                {
                    Some((_, cents)) if action == "reverify" => {
                        books.charge(members.len() as u64, cents)
                    }
                    Some(_) => members.retain(|member| member != wallet),
                    None => {}
                }
            }
            books.rooms.push((room, members));
        }
        books
    }
}

impl Books {
    fn charge(&mut self, credits: u64, cents: u64) {
        self.cents_paid += cents;
        self.credits_spent += if cents == 0 { credits } else { 0 };
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn nothing_acknowledged_is_lost_and_nobody_is_charged_for_nothing() {
    let (calls, kills) = (number_from("FAULT_CALLS", 300), number_from("FAULT_KILLS", 5));
    let store = TestStore::on(Some(RedisServer::with_sentinels()));
    let (facilitator, mut app) = ScriptedFacilitator::on(store, &[]).await;
    app.chain.give_gas_money(facilitator_address()).await.unwrap();
    let addresses = [(); 3].map(|()| format!("127.0.0.1:{}", spare_port()));
    let settings = |at: usize| {
        let settles = if at == 0 {
            ("BILLING__FACILITATOR", facilitator.url.as_str())
        } else {
            SETTLES_ITSELF
        };
        app.store.variables(&app.chain.url, &[TAKES_MONEY, settles, ("LISTEN", &addresses[at])])
    };
    let settings = [0, 1, 2].map(settings);
    let mut replicas = join_all(settings.iter().cloned().map(Running::serve)).await;
    let mut crews = Vec::new();
    for _ in 0..WORKERS {
        let crew = [(); 6].map(|()| app.stranger());
        for agent in &crew {
            app.buy(agent, 100_000).await;
        }
        app.grant(&crew[0], CREDITS).await;
        crews.push(crew);
    }
    let mut redis = app.store.redis.take().unwrap();
    let apis = replicas.iter().map(|it| it.api.clone()).collect();
    let mut run = Run { app, apis, calls: 0.into(), is_over: false.into(), seen: Mutex::default() };

    let havoc = async {
        let (mut rng, mut killed) = (SmallRng::seed_from_u64(number_from("SEED", 1)), 0);
        for round in 0.. {
            if killed >= kills && run.calls.load(Relaxed) >= calls {
                break;
            }
            sleep(Duration::from_millis(rng.random_range(500..3000))).await;
            match round % 10 {
                1 => {
                    run.app.chain.stall(Duration::from_secs(6));
                    facilitator.stall(Duration::from_secs(6));
                    run.note("fault: node and facilitator stalled");
                }
                3 => {
                    eventually(async || redis.fail_over()).await;
                    run.note("fault: failover forced");
                }
                5 => {
                    let primary = redis.primary();
                    redis.nodes[primary].kill();
                    sleep(Duration::from_millis(rng.random_range(100..6000))).await;
                    redis.nodes[primary].resume();
                    run.note("fault: Redis killed");
                    killed += 1;
                }
                _ => {
                    let at = rng.random_range(0..replicas.len());
                    replicas[at].signal("KILL").await;
                    replicas[at] = Running::restart(&settings[at]).await;
                    run.note("fault: replica killed");
                    killed += 1;
                }
            }
        }
        run.is_over.store(true, Relaxed);
    };
    // Only a block's time makes a payment lapse, and anvil would mine only for a transaction.
    let mining = async {
        loop {
            sleep(Duration::from_secs(1)).await;
            run.app.chain.request::<Value>("evm_mine", json!([])).await.unwrap();
        }
    };
    let workers = join_all(crews.iter().zip(0..).map(|(crew, seed)| run.work(crew, seed)));
    let books = tokio::select! {
        (books, ()) = futures_util::future::join(workers, havoc) => books,
        books = mining => books,
    };

    println!("{} calls: {:#?}", run.calls.load(Relaxed), run.seen.lock());
    let seen = run.seen.lock().clone();
    let served: u64 =
        seen.iter().filter(|(what, _)| what.starts_with("200 ")).map(|(_, count)| count).sum();
    assert!(served * 10 >= run.calls.load(Relaxed) * 8, "most calls must be served");
    assert_eq!(
        seen.keys().filter(|what| what.starts_with("fault: ")).count(),
        4,
        "each fault must happen"
    );
    for (room, members) in books.iter().flat_map(|it| &it.rooms) {
        assert_eq!(&run.roster(room).await, members, "{room:?}");
    }
    run.app.store.redis = Some(redis);
    let (audit, takings) = (run.app.audit().await, run.app.takings().await);
    let acknowledged =
        books.iter().fold((0, 0), |sum, it| (sum.0 + it.credits_spent, sum.1 + it.cents_paid));
    println!("{audit:?}");
    assert_eq!(((audit.spent - audit.refunded) as u64, takings), acknowledged);
    assert_eq!(audit.paid_over_x402, u128::from(takings) * 10_000);
}
