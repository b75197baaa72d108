//! The Redis engine, for replicas that share one store.
//!
//! | Key | Holds |
//! |---|---|
//! | `anteroom:format` | the format version |
//! | `anteroom:id` | a random name, by which a running service notices that the data is gone |
//! | `anteroom:{partition}:key` | a record: 8 bytes of version, then the value; expiry is its TTL |
//! | `anteroom:{partition}#log` | the partition's log, a list |
//! | `anteroom:brief:{partition}:key` | a record of a volatile partition |
//! | `anteroom:due` | work by due time, a sorted set |
//! | `anteroom:count:name` | a counter, a hash with a TTL |
//!
//! The braces are a hash tag, so all that one script touches lives in one slot.

mod export;
mod fitness;
mod kept;
mod primary;
mod quorum;
mod router;
mod target;

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use redis::{Cmd, RedisError, cmd, from_redis_value};
use tokio::sync::mpsc;
use url::Url;

use self::{
    primary::Failure,
    router::{Need, Router},
    target::Target,
};
use super::{
    Count, Engine, FORMAT_VERSION, Partition, Record, Snapshot, StoreError, Version, Write,
};
use crate::primitives::{Clock, Secret, Timestamp};

const FORMAT_KEY: &str = "anteroom:format";
const DUE_KEY: &str = "anteroom:due";

const SOURCES: [&str; 3] =
    [include_str!("write.lua"), include_str!("count.lua"), include_str!("snapshot.lua")];
static WRITE: Script = Script(SOURCES[0], OnceLock::new());
static COUNT: Script = Script(SOURCES[1], OnceLock::new());
static SNAPSHOT: Script = Script(SOURCES[2], OnceLock::new());

/// Whether to use a Redis that is set up so that it could lose a write.
#[derive(Debug, Clone, Copy)]
pub enum Losses {
    Tolerated,
    Refused,
}

struct Script(&'static str, OnceLock<redis::Script>);

impl Script {
    /// The keys are to be added next, and then the arguments.
    fn call(&self, keys: usize) -> Cmd {
        let mut call = cmd("EVALSHA");
        call.arg(self.1.get_or_init(|| redis::Script::new(self.0)).get_hash()).arg(keys);
        call
    }
}

pub struct Redis {
    router: Arc<Router>,
    clock: Arc<dyn Clock>,
}

impl From<RedisError> for StoreError {
    fn from(error: RedisError) -> Self {
        Self::Failed(format!("Redis: {error}"))
    }
}

impl Redis {
    pub async fn connect(
        url: &Secret<Url>,
        losses: Losses,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, StoreError> {
        // With SLIM there are two providers, and the library would not choose.
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
        let router = Router::start(Target::parse(url.expose())?, losses, &SOURCES);
        router.all_primaries().await?;
        let mut mark = cmd("SET");
        mark.arg(FORMAT_KEY).arg(FORMAT_VERSION).arg("NX").arg("GET");
        match router.run::<Option<u32>>(FORMAT_KEY, &mark, Need::Answer).await? {
            Some(format) if format > FORMAT_VERSION => Err(StoreError::NewerFormat(format)),
            _ => router.name_the_data().await.map(|()| Self { router, clock }),
        }
    }

    async fn apply_to_partition(&self, write: &Write) -> Result<bool, StoreError> {
        let (partition, now) = (&write.partition, self.clock.now());
        let Write { expects, puts, deletes, appends, .. } = write;
        let keys = expects
            .iter()
            .map(|(key, _)| key)
            .chain(puts.iter().map(|put| &put.key))
            .chain(deletes);
        let (keys, log): (Vec<_>, _) =
            (keys.map(|key| record_key(partition, key)).collect(), log_key(partition));
        let mut script = WRITE.call(keys.len() + 1);
        script.arg(keys).arg(&log).arg(expects.len()).arg(puts.len()).arg(deletes.len());
        for (_, version) in expects {
            let version = version.map(|version| version.0.to_be_bytes());
            script.arg(version.as_ref().map_or(&[][..], |it| it));
        }
        for put in puts {
            let ttl_ms = put.expires_at.map(|end| end.since(now).as_millis().max(1).to_string());
            script
                .arg([&write.version().0.to_be_bytes(), &put.value[..]].concat())
                .arg(ttl_ms.unwrap_or_default());
        }
        for entry in appends {
            script.arg(&entry[..]);
        }
        // Losing a new challenge only refuses its caller. Losing its spending would let it work twice.
        let may_be_lost =
            !partition.durable && expects.iter().all(|(_, version)| version.is_none());
        self.router
            .run(&log, &script, if may_be_lost { Need::Answer } else { Need::Durability })
            .await
    }

    /// On every primary. A set, because SCAN may return a key twice.
    async fn keys_like(&self, pattern: &str) -> Result<BTreeSet<String>, StoreError> {
        let mut found = BTreeSet::new();
        for primary in self.router.all_primaries().await? {
            let mut cursor = 0;
            loop {
                let mut scan = cmd("SCAN");
                scan.arg(cursor).arg("MATCH").arg(pattern).arg("COUNT").arg(1000);
                let page = primary.ask(&scan, false).await?;
                let (next, keys): (u64, Vec<String>) =
                    from_redis_value(page).map_err(RedisError::from)?;
                found.extend(keys);
                cursor = next;
                if cursor == 0 {
                    break;
                }
            }
        }
        Ok(found)
    }
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Redis(error) => error.into(),
            Failure::Unconfirmed(what) => Self::Unconfirmed(what),
        }
    }
}

#[async_trait]
impl Engine for Redis {
    async fn read(
        &self,
        partition: &Partition,
        keys: &[&str],
    ) -> Result<Vec<Option<Record>>, StoreError> {
        let keys: Vec<_> = keys.iter().map(|key| record_key(partition, key)).collect();
        let Some(first) = keys.first() else { return Ok(Vec::new()) };
        let values: Vec<Option<Vec<u8>>> =
            self.router.run(first, cmd("MGET").arg(&keys), Need::Answer).await?;
        values.into_iter().map(|value| value.map(split_record).transpose()).collect()
    }

    async fn apply(&self, write: Arc<Write>) -> Result<bool, StoreError> {
        for (item, due_at) in &write.schedules {
            let mut add = cmd("ZADD");
            self.router
                .run::<()>(
                    DUE_KEY,
                    add.arg(DUE_KEY).arg(due_at.millis()).arg(item),
                    Need::Durability,
                )
                .await?;
        }
        let applied = (write.is_empty() && write.expects.is_empty())
            || self.apply_to_partition(&write).await?;
        if let Some(item) = write.finishes.as_ref().filter(|_| applied) {
            self.router
                .run::<()>(DUE_KEY, cmd("ZREM").arg(DUE_KEY).arg(item), Need::Answer)
                .await?;
        }
        Ok(applied)
    }

    async fn count(&self, counter: &str, window: Duration) -> Result<Count, StoreError> {
        let (key, now, mut script) =
            (format!("anteroom:count:{counter}"), self.clock.now(), COUNT.call(1));
        script.arg(&key).arg(now.millis()).arg((now + window).millis()).arg(window.as_millis());
        let (hits, ends) = self.router.run(&key, &script, Need::Answer).await?;
        Ok(Count { hits, window_ends: Timestamp::from_millis(ends) })
    }

    async fn log(
        &self,
        partition: &Partition,
        from: u64,
        limit: usize,
    ) -> Result<Vec<Bytes>, StoreError> {
        let Some(span) = (limit as u64).checked_sub(1) else { return Ok(Vec::new()) };
        let (key, mut range) = (log_key(partition), cmd("LRANGE"));
        let entries: Vec<Vec<u8>> =
            self.router.run(&key, range.arg(&key).arg(from).arg(from + span), Need::Answer).await?;
        Ok(entries.into_iter().map(Bytes::from).collect())
    }

    async fn due(&self, limit: usize) -> Result<Vec<String>, StoreError> {
        let mut range = cmd("ZRANGEBYSCORE");
        range.arg(DUE_KEY).arg("-inf").arg(self.clock.now().millis());
        self.router.run(DUE_KEY, range.arg("LIMIT").arg(0).arg(limit), Need::Answer).await
    }

    async fn scan(&self, prefix: &str, key: &str) -> Result<Vec<Partition>, StoreError> {
        let keys = self.keys_like(&format!("anteroom:{{{prefix}*}}:{key}")).await?;
        let found: BTreeSet<_> = keys.iter().filter_map(|key| partition_of(key)).collect();
        Ok(found.into_iter().collect())
    }

    async fn snapshots(&self, to: mpsc::Sender<Snapshot>) -> Result<(), StoreError> {
        self.send_snapshots(to).await
    }

    async fn sweep(&self) -> Result<(), StoreError> {
        Ok(())
    }
}

fn record_key(partition: &Partition, key: &str) -> String {
    let kind = if partition.durable { "" } else { "brief:" };
    format!("anteroom:{kind}{{{}}}:{key}", partition.name)
}

fn log_key(partition: &Partition) -> String {
    format!("anteroom:{{{}}}#log", partition.name)
}

fn partition_of(record_key: &str) -> Option<Partition> {
    let (name, _) = record_key.strip_prefix("anteroom:{")?.split_once('}')?;
    Some(Partition::durable(name.to_owned()))
}

fn split_record(stored: Vec<u8>) -> Result<Record, StoreError> {
    let version = *stored.first_chunk().ok_or(StoreError::Damaged("it has no version".into()))?;
    let value = Bytes::from(stored).slice(version.len()..);
    Ok(Record { version: Version(i64::from_be_bytes(version)), value })
}
