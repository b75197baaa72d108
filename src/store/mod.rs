//! The store: versioned records in partitions, and little else. It knows none of the rules.
//!
//! A [`Write`] is atomic within one partition and never spans two, so a crash leaves all of it or
//! none. `migrations/README.md` lists the partitions, their keys and their lifetimes.

mod lease;
mod memory;
mod redis;
mod sqlite;
mod write;

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, MutexGuard, mpsc, watch};

pub use self::{
    lease::Lease,
    redis::Losses,
    write::{Stored, Version, Write},
};
use crate::primitives::{Clock, Secret, Timestamp};

/// The format that this build reads and writes. A store marked with a later one is refused.
pub const FORMAT_VERSION: u32 = 1;

/// How often a writer reads again and retries after another process got there first.
pub const MAX_WRITE_ATTEMPTS: usize = 64;

const KEYS_TO_READ_BACK: usize = 4;
/// Of a record that expires as it is written.
const READ_BACK_KEY: &str = "read-back";
const WRITER_QUEUES: usize = 1024;

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    #[error("the store failed: {0}")]
    Failed(String),
    #[error("the store has made a write, but it has not reached {0}")]
    Unconfirmed(&'static str),
    #[error("{0}")]
    Unfit(String),
    #[error("the store has format {0}, and this Anteroom reads up to {FORMAT_VERSION}: upgrade it")]
    NewerFormat(u32),
    #[error("a stored record is damaged: {0}")]
    Damaged(String),
    #[error("too many writers at once")]
    Contended,
}

/// The unit of atomicity: one room, one wallet's money, or one challenge.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    name: String,
    durable: bool,
}

impl Partition {
    pub fn durable(name: String) -> Self {
        Self { name, durable: true }
    }

    /// For records whose loss can only refuse a caller. They have no log and no due work.
    pub fn volatile(name: String) -> Self {
        Self { name, durable: false }
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    pub version: Version,
    pub value: Bytes,
}

impl Record {
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, StoreError> {
        decode(&self.value)
    }

    pub fn decode_or_default<T: DeserializeOwned + Default>(
        record: Option<Self>,
    ) -> Result<T, StoreError> {
        record.map_or_else(|| Ok(T::default()), |record| record.decode())
    }
}

pub fn decode<T: DeserializeOwned>(value: &[u8]) -> Result<T, StoreError> {
    // serde's own text could quote what was stored, so only the place is reported.
    serde_json::from_slice(value).map_err(|error| {
        let kind = std::any::type_name::<T>();
        StoreError::Damaged(format!("{kind} cannot be read at byte {}", error.column()))
    })
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Count {
    /// Hits in this window, the present one included.
    pub hits: u64,
    pub window_ends: Timestamp,
}

/// While a partition's stamp stays the same, no write has changed it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp(u64);

/// How a process uses the embedded store.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tenancy {
    /// A service, or an import: no other may run beside it, so it alone changes rooms.
    Sole,
    /// An operator's command, which changes no room.
    Guest,
}

/// One durable partition at one instant.
pub struct Snapshot {
    pub partition: Partition,
    pub records: Vec<Stored>,
    pub log_length: u64,
}

/// What a database has to provide. One conformance suite runs against every engine.
#[async_trait]
pub trait Engine: Send + Sync {
    /// The records as they stood at one instant, in the order of `keys`.
    async fn read(
        &self,
        partition: &Partition,
        keys: &[&str],
    ) -> Result<Vec<Option<Record>>, StoreError>;

    /// Whether the expectations held and the write was made. After an error, either is possible.
    async fn apply(&self, write: Arc<Write>) -> Result<bool, StoreError>;

    /// Adds a hit to a counter whose window starts at its first hit.
    async fn count(&self, counter: &str, window: Duration) -> Result<Count, StoreError>;

    /// Up to `limit` entries of a partition's log, from position `from`. The first is 0.
    async fn log(
        &self,
        partition: &Partition,
        from: u64,
        limit: usize,
    ) -> Result<Vec<Bytes>, StoreError>;

    /// Up to `limit` items of work that have fallen due, the oldest first.
    async fn due(&self, limit: usize) -> Result<Vec<String>, StoreError>;

    /// The durable partitions whose name starts with `prefix` and that hold `key`, sorted.
    async fn scan(&self, prefix: &str, key: &str) -> Result<Vec<Partition>, StoreError>;

    /// Sends every durable partition, until nobody listens.
    async fn snapshots(&self, to: mpsc::Sender<Snapshot>) -> Result<(), StoreError>;

    /// `None` if only a read can tell whether the partition has changed. Guests' writes do not show.
    fn stamp(&self, _: &Partition) -> Option<Stamp> {
        None
    }

    /// Deletes what has expired, where the database does not do so itself.
    async fn sweep(&self) -> Result<(), StoreError>;
}

#[derive(Clone)]
pub struct Store {
    engine: Arc<dyn Engine>,
    queues: Arc<[Mutex<()>]>,
    bells: Arc<[watch::Sender<()>]>,
    seed: u64,
}

impl Store {
    pub fn new(engine: Arc<dyn Engine>) -> Self {
        Self::seeded(engine, rand::random())
    }

    /// The seed decides which partitions share a queue.
    pub fn seeded(engine: Arc<dyn Engine>, seed: u64) -> Self {
        let queues = (0..WRITER_QUEUES).map(|_| Mutex::new(())).collect();
        let bells = (0..WRITER_QUEUES).map(|_| watch::Sender::new(())).collect();
        Self { engine, queues, bells, seed }
    }

    pub fn embedded(
        data_dir: &Path,
        tenancy: Tenancy,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, StoreError> {
        Ok(Self::new(Arc::new(sqlite::Sqlite::open(
            Self::embedded_file(data_dir),
            tenancy,
            clock,
        )?)))
    }

    pub fn embedded_file(data_dir: &Path) -> PathBuf {
        data_dir.join("anteroom.sqlite")
    }

    pub async fn redis(
        url: &Secret<url::Url>,
        losses: Losses,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, StoreError> {
        Ok(Self::new(Arc::new(redis::Redis::connect(url, losses, clock).await?)))
    }

    pub fn engine(&self) -> &Arc<dyn Engine> {
        &self.engine
    }

    pub async fn get(
        &self,
        partition: &Partition,
        key: &str,
    ) -> Result<Option<Record>, StoreError> {
        Ok(self.engine.read(partition, &[key]).await?.pop().flatten())
    }

    pub async fn get_many(
        &self,
        partition: &Partition,
        keys: &[String],
    ) -> Result<Vec<Option<Record>>, StoreError> {
        let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
        self.engine.read(partition, &keys).await
    }

    /// Whether the write was made; `false` means that an expectation no longer held.
    ///
    /// When the reply is lost, what the write put is read back. If that does not show it, the error
    /// stands, and still does not mean that the write failed.
    pub async fn commit(&self, write: Write) -> Result<bool, StoreError> {
        let write = Arc::new(write);
        let applied = self.engine.apply(write.clone()).await;
        if write.partition.durable {
            self.bells[self.slot(&write.partition)].send(()).ok();
        }
        let error = match applied {
            Ok(applied) => return Ok(applied),
            Err(error @ StoreError::Unconfirmed(_)) => return Err(error),
            Err(error) => error,
        };
        // Several records, since another writer may have replaced one of them already.
        let keys: Vec<_> =
            write.puts.iter().take(KEYS_TO_READ_BACK).map(|put| put.key.as_str()).collect();
        let records = self.engine.read(&write.partition, &keys).await.unwrap_or_default();
        let was_made = records.iter().flatten().any(|record| record.version == write.version());
        if !was_made {
            return Err(error);
        }
        self.confirm(&write.partition).await.map(|()| true)
    }

    /// Makes sure of what has just been read. A read can show a write that was never acknowledged,
    /// and that a failover would undo. It is safe once a later write to the same partition is.
    pub async fn confirm(&self, partition: &Partition) -> Result<(), StoreError> {
        let mut marker = Write::to(partition.clone());
        marker.put(READ_BACK_KEY, Bytes::new(), Some(Timestamp::from_secs(0)));
        self.engine.apply(Arc::new(marker)).await.map(drop)
    }

    /// Waits for this process's turn to write to a partition, so that only replicas ever retry
    /// against each other. Partitions share queues: never wait for one turn while holding another.
    pub async fn turn(&self, partition: &Partition) -> MutexGuard<'_, ()> {
        self.queues[self.slot(partition)].lock().await
    }

    /// Word of this process's writes to a partition. It is only a hint: it may be about another
    /// partition, and other replicas' writes have to be looked for.
    pub fn changes(&self, partition: &Partition) -> watch::Receiver<()> {
        self.bells[self.slot(partition)].subscribe()
    }

    fn slot(&self, partition: &Partition) -> usize {
        BuildHasherDefault::<DefaultHasher>::default().hash_one((self.seed, partition)) as usize
            % WRITER_QUEUES
    }
}
