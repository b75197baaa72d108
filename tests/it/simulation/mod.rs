//! The real gate, ledger and recovery on three replicas that crash, in a world that fails, on a
//! clock of their own. A run is a series of episodes, each decided by its seed.
//!
//! `SIMULATED_CALLS=100000` makes the run longer, and `SEED=n` starts it with that episode.

mod agents;
mod chain;
mod promises;
mod store;
mod world;

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use anteroom::{
    billing::{Billing, Ledger, Tariff, Tier, Till, Usdc},
    chain::{ChainSettings, Chains, Rpc},
    condition::ChainId,
    gate::{Gate, Limits, Parts, WatchSettings},
    identity::{Challenges, TokenKey, Tokens, WalletProofs},
    primitives::{Clock, Secret},
    receipt::Es256Key,
    store::Store,
};
use futures_util::future::join_all;
use parking_lot::Mutex;
use rand::Rng;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use self::{
    agents::{Agent, Gossip},
    chain::{Chain, Outside},
    promises::Judge,
    store::{Data, Sabotage, SimStore},
    world::{Process, World},
};
use crate::support::{PAY_TO, RPC_KEY, number_from};

const REPLICAS: usize = 3;
const AGENTS: u64 = 16;
const CALLS_PER_EPISODE: u64 = 1000;
/// Longer than any payment is valid.
const TIME_TO_SETTLE: Duration = Duration::from_secs(150);

pub struct Simulation {
    world: Arc<World>,
    data: Arc<Mutex<Data>>,
    chain: Arc<Mutex<Chain>>,
    judge: Arc<Mutex<Judge>>,
    gossip: Mutex<Gossip>,
    replicas: Mutex<Vec<(Arc<Gate>, CancellationToken)>>,
    /// How many calls have ended, and a hash of when and how.
    trace: Mutex<(u64, DefaultHasher)>,
}

#[derive(Debug, PartialEq)]
struct Report {
    broken: Vec<String>,
    seen: BTreeMap<String, u64>,
    trace: u64,
}

impl Simulation {
    fn replica(&self, number: u8) -> (Arc<Gate>, CancellationToken) {
        self.replicas.lock()[usize::from(number) % REPLICAS].clone()
    }

    fn note_call(&self, request: &str, ending: &Option<Result<(), String>>) {
        let mut trace = self.trace.lock();
        trace.0 += 1;
        (self.world.now().millis(), request, ending).hash(&mut trace.1);
    }

    fn start_replica(&self, number: u64) -> (Arc<Gate>, CancellationToken) {
        let process = Process {
            name: number.to_string(),
            world: self.world.clone(),
            death: CancellationToken::new(),
        };
        let (judge, clock) = (self.judge.clone(), self.world.clone() as Arc<dyn Clock>);
        let engine =
            SimStore { process: process.clone(), data: self.data.clone(), judge: judge.clone() };
        let outside = Outside { process: process.clone(), chain: self.chain.clone(), judge };
        let (store, url) = (
            Store::seeded(Arc::new(engine), number),
            url::Url::parse(&format!("http://127.0.0.1/{RPC_KEY}")).unwrap(),
        );
        let base = [(
            ChainId::BASE,
            ChainSettings::new(vec![Secret::new(url.clone())], Duration::from_secs(120)),
        )];
        let chains =
            Arc::new(Chains::through(&base.into(), &clock, |_, _| Rpc(Arc::new(outside.clone()))));
        let till = Till {
            pay_to: PAY_TO.into(),
            solana_pay_to: None,
            tariff: Tariff {
                tiers: vec![Tier { from: Usdc::DOLLAR, credits_per_dollar: 20 }],
                ..Tariff::default()
            },
            confirmations: [(ChainId::BASE, 1)].into(),
            facilitator: Some(Box::new(outside.clone())),
        };
        let gate = Gate::new(Parts {
            challenges: Challenges::new(store.clone(), chains.clone(), url.clone(), clock.clone()),
            wallet_proofs: WalletProofs::new(store.clone(), url, clock.clone()),
            tokens: Tokens::new(String::new(), TokenKey::new(&Es256Key::generate()).unwrap()),
            attester: Arc::new(outside),
            billing: Billing::new(
                Ledger::new(store.clone(), clock.clone()),
                Some(till),
                chains,
                clock.clone(),
            ),
            limits: Limits::default(),
            watch: WatchSettings {
                interval_sec: 20.try_into().unwrap(),
                ..WatchSettings::default()
            },
            slim_moderator: None,
            store,
            clock,
        });
        let (tended, watch) = (gate.clone(), gate.clone().watch_rooms(CancellationToken::new()));
        let background = async move { tokio::join!(tended.tend_calls(), watch) };
        tokio::spawn(process.death.clone().run_until_cancelled_owned(background));
        (gate, process.death)
    }

    async fn crash_replicas(&self) {
        for number in REPLICAS as u64.. {
            let mut dice = self.world.dice("crash");
            sleep(dice.ms(20_000)).await;
            let (victim, successor) =
                (dice.rng.random_range(0..REPLICAS), self.start_replica(number));
            std::mem::replace(&mut self.replicas.lock()[victim], successor).1.cancel();
            *self.judge.lock().seen.entry("crash".into()).or_default() += 1;
        }
    }
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn episode(seed: u64, sabotage: Option<Sabotage>) -> Report {
    let sim = Arc::new(Simulation {
        world: World::new(seed),
        data: Arc::default(),
        chain: Arc::default(),
        judge: Arc::default(),
        gossip: Mutex::default(),
        replicas: Mutex::default(),
        trace: Mutex::default(),
    });
    sim.data.lock().sabotage = sabotage;
    *sim.replicas.lock() = (0..REPLICAS as u64).map(|number| sim.start_replica(number)).collect();
    let live = async |number| {
        let mut agent = Agent::new(sim.clone(), seed.wrapping_mul(AGENTS) + number);
        while sim.trace.lock().0 < CALLS_PER_EPISODE && sim.judge.lock().broken.is_empty() {
            agent.act().await;
        }
    };
    tokio::select! {
        _ = join_all((0..AGENTS).map(live)) => {}
        () = sim.crash_replicas() => {}
    }

    sim.world.end_faults();
    // A watch makes calls for as long as its room lasts.
    sleep(TIME_TO_SETTLE + Duration::from_secs(200)).await;
    let audit = sim.replica(0).0.billing().ledger.audit().await.unwrap();
    let mut judge = sim.judge.lock();
    judge.see_end(&sim.data.lock(), &sim.chain.lock());
    judge.broken.extend(audit.faults);
    Report {
        broken: judge.broken.clone(),
        seen: judge.seen.clone(),
        trace: sim.trace.lock().1.finish(),
    }
}

#[test]
fn no_promise_is_broken() {
    let (first, calls) =
        (number_from("SEED", 1), number_from("SIMULATED_CALLS", 4 * CALLS_PER_EPISODE));
    let mut seen = BTreeMap::<_, u64>::new();
    for seed in first..first + calls.div_ceil(CALLS_PER_EPISODE) {
        let report = episode(seed, None);
        assert_eq!(report.broken, [""; 0], "replay with SEED={seed}");
        report.seen.into_iter().for_each(|(kind, count)| *seen.entry(kind).or_default() += count);
    }
    println!("{calls} calls: {seen:?}");
    for kind in [
        "joined", "ejected", "kicked", "left", "take", "release", "payment", "refund", "purchase",
        "crash",
    ] {
        assert!(seen.contains_key(kind), "the run never came to a {kind}");
    }
}

#[test]
fn an_episode_replays_from_its_seed() {
    let seed = number_from("SEED", 1);
    assert_eq!(episode(seed, None), episode(seed, None));
}

#[test]
fn without_a_guard_a_promise_is_broken() {
    let guards = [
        (Sabotage::VersionCheck, "promise"),
        (Sabotage::PaymentClaim, "promise 5: a payment has worked twice"),
        (Sabotage::PurchaseClaim, "promise 5: a purchase has worked twice"),
    ];
    for (guard, breach) in guards {
        let is_noticed =
            |seed| episode(seed, Some(guard)).broken.iter().any(|it| it.starts_with(breach));
        assert!((1..=5).any(is_noticed), "{guard:?}");
    }
}
