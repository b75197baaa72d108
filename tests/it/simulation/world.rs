//! Time and chance, which are all that the simulation's parts share.

use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anteroom::primitives::{Clock, Timestamp};
use parking_lot::Mutex;
use rand::{Rng, SeedableRng, rngs::SmallRng};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

const BEGINNING_SECS: u64 = 1_800_000_000;

/// Tokio's clock is paused, and jumps whenever every task waits.
pub struct World {
    seed: u64,
    began: Instant,
    is_calm: AtomicBool,
    /// How often each kind of dice has been thrown in the present millisecond.
    throws: Mutex<(Duration, HashMap<String, u64>)>,
}

impl Clock for World {
    fn now(&self) -> Timestamp {
        Timestamp::from_secs(BEGINNING_SECS) + self.began.elapsed()
    }
}

impl World {
    pub fn new(seed: u64) -> Arc<Self> {
        Arc::new(Self {
            seed,
            began: Instant::now(),
            is_calm: false.into(),
            throws: Mutex::default(),
        })
    }

    /// They depend on the time and the purpose, not on what was thrown before. So the gate's own
    /// randomness, which reorders work within an instant, does not change the run.
    pub fn dice(&self, purpose: &str) -> Dice {
        let (now, mut throws) = (self.began.elapsed(), self.throws.lock());
        if throws.0 != now {
            *throws = (now, HashMap::new());
        }
        let times = throws.1.entry(purpose.into()).and_modify(|it| *it += 1).or_default();
        let seed = BuildHasherDefault::<DefaultHasher>::default()
            .hash_one((self.seed, now, purpose, *times));
        Dice { rng: SmallRng::seed_from_u64(seed), is_calm: self.is_calm.load(Ordering::Relaxed) }
    }

    pub fn end_faults(&self) {
        self.is_calm.store(true, Ordering::Relaxed);
    }
}

pub struct Dice {
    pub rng: SmallRng,
    is_calm: bool,
}

impl Dice {
    pub fn fault(&mut self, chance: f64) -> bool {
        self.rng.random_bool(chance) && !self.is_calm
    }

    pub fn ms(&mut self, most: u64) -> Duration {
        Duration::from_millis(self.rng.random_range(1..=most))
    }

    /// Now and then it outlasts a call's lease.
    pub fn delay(&mut self, usual_ms: u64) -> Duration {
        if self.fault(0.002) { self.ms(25_000) } else { self.ms(usual_ms) }
    }
}

/// One process. Once it is dead nothing that it asks of the world returns, which is all that a
/// crash is to the others.
#[derive(Clone)]
pub struct Process {
    pub name: String,
    pub world: Arc<World>,
    pub death: CancellationToken,
}

impl Process {
    pub fn dice(&self, purpose: &str) -> Dice {
        self.world.dice(&format!("{} {purpose}", self.name))
    }

    pub async fn wait(&self, time: Duration) {
        sleep(time).await;
        if self.death.is_cancelled() {
            std::future::pending::<()>().await;
        }
    }
}
