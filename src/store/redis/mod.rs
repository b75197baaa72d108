//! The Redis engine, for replicas that share one store.
//!
//! | Key | Holds |
//! |---|---|
//! | `anteroom:format` | the format version |
//! | `anteroom:{partition}:key` | a record: 8 bytes of version, then the value; expiry is its TTL |
//! | `anteroom:{partition}#log` | the partition's log, a list |
//! | `anteroom:due` | work by due time, a sorted set |
//! | `anteroom:count:name` | a counter, a hash with a TTL |
//!
//! The braces are a hash tag, so all that one script touches lives in one slot.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use redis::{
    Client, FromRedisValue, RedisError, Script,
    aio::{ConnectionManager, ConnectionManagerConfig},
    cmd,
};
use url::Url;

use super::{Count, Engine, FORMAT_VERSION, Partition, Record, StoreError, Version, Write};
use crate::primitives::{Clock, Secret, Timestamp};

const FORMAT_KEY: &str = "anteroom:format";
const DUE_KEY: &str = "anteroom:due";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Long enough for the largest write: the receipts of a full room's re-verify.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Redis {
    connection: ConnectionManager,
    write_script: Script,
    count_script: Script,
    clock: Arc<dyn Clock>,
}

impl From<RedisError> for StoreError {
    fn from(error: RedisError) -> Self {
        Self::Failed(format!("Redis: {error}"))
    }
}

impl Redis {
    pub async fn connect(url: &Secret<Url>, clock: Arc<dyn Clock>) -> Result<Self, StoreError> {
        // No retries: while Redis is away a call fails at once, and the next one reconnects.
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(RESPONSE_TIMEOUT));
        let client = Client::open(url.expose().as_str())?;
        let engine = Self {
            connection: ConnectionManager::new_with_config(client, config).await?,
            write_script: Script::new(include_str!("write.lua")),
            count_script: Script::new(include_str!("count.lua")),
            clock,
        };
        let mut mark = cmd("SET");
        mark.arg(FORMAT_KEY).arg(FORMAT_VERSION).arg("NX").arg("GET");
        match engine.query::<Option<u32>>(&mark).await? {
            Some(format) if format > FORMAT_VERSION => Err(StoreError::NewerFormat(format)),
            _ => Ok(engine),
        }
    }

    async fn query<T: FromRedisValue>(&self, command: &redis::Cmd) -> Result<T, StoreError> {
        Ok(command.query_async(&mut self.connection.clone()).await?)
    }

    async fn apply_to_partition(&self, write: &Write) -> Result<bool, StoreError> {
        let (partition, now) = (&write.partition, self.clock.now());
        let mut script = self.write_script.prepare_invoke();
        script.arg(write.expects.len()).arg(write.puts.len()).arg(write.deletes.len());
        for (key, version) in &write.expects {
            let version = version.map(|version| version.0.to_be_bytes());
            script.key(record_key(partition, key)).arg(version.as_ref().map_or(&[][..], |v| v));
        }
        for put in &write.puts {
            let value = [&write.version().0.to_be_bytes(), &put.value[..]].concat();
            let ttl_ms = put.expires_at.map(|end| end.since(now).as_millis().max(1).to_string());
            script.key(record_key(partition, &put.key)).arg(value).arg(ttl_ms.unwrap_or_default());
        }
        for key in &write.deletes {
            script.key(record_key(partition, key));
        }
        script.key(log_key(partition));
        for entry in &write.appends {
            script.arg(&entry[..]);
        }
        Ok(script.invoke_async(&mut self.connection.clone()).await?)
    }
}

#[async_trait]
impl Engine for Redis {
    async fn read(
        &self,
        partition: &Partition,
        keys: &[&str],
    ) -> Result<Vec<Option<Record>>, StoreError> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let keys: Vec<_> = keys.iter().map(|key| record_key(partition, key)).collect();
        let values: Vec<Option<Vec<u8>>> = self.query(cmd("MGET").arg(keys)).await?;
        values.into_iter().map(|value| value.map(split_record).transpose()).collect()
    }

    async fn apply(&self, write: Arc<Write>) -> Result<bool, StoreError> {
        if let Some((item, due_at)) = &write.schedules {
            self.query::<()>(cmd("ZADD").arg(DUE_KEY).arg(due_at.millis()).arg(item)).await?;
        }
        let applied = self.apply_to_partition(&write).await?;
        if let Some(item) = write.finishes.as_ref().filter(|_| applied) {
            self.query::<()>(cmd("ZREM").arg(DUE_KEY).arg(item)).await?;
        }
        Ok(applied)
    }

    async fn count(&self, counter: &str, window: Duration) -> Result<Count, StoreError> {
        let now = self.clock.now();
        let mut script = self.count_script.key(format!("anteroom:count:{counter}"));
        script.arg(now.millis()).arg((now + window).millis()).arg(window.as_millis());
        let (hits, ends) = script.invoke_async(&mut self.connection.clone()).await?;
        Ok(Count { hits, window_ends: Timestamp::from_millis(ends) })
    }

    async fn log(
        &self,
        partition: &Partition,
        from: u64,
        limit: usize,
    ) -> Result<Vec<Bytes>, StoreError> {
        let Some(span) = (limit as u64).checked_sub(1) else { return Ok(Vec::new()) };
        let entries: Vec<Vec<u8>> =
            self.query(cmd("LRANGE").arg(log_key(partition)).arg(from).arg(from + span)).await?;
        Ok(entries.into_iter().map(Bytes::from).collect())
    }

    async fn due(&self, limit: usize) -> Result<Vec<String>, StoreError> {
        let mut range = cmd("ZRANGEBYSCORE");
        range.arg(DUE_KEY).arg("-inf").arg(self.clock.now().millis());
        self.query(range.arg("LIMIT").arg(0).arg(limit)).await
    }

    async fn scan(&self, prefix: &str, key: &str) -> Result<Vec<Partition>, StoreError> {
        let pattern = format!("anteroom:{{{prefix}*}}:{key}");
        // A set, because SCAN may return a key twice.
        let mut found = BTreeSet::new();
        let mut cursor = 0;
        loop {
            let mut scan = cmd("SCAN");
            scan.arg(cursor).arg("MATCH").arg(&pattern).arg("COUNT").arg(1000);
            let (next, keys): (u64, Vec<String>) = self.query(&scan).await?;
            found.extend(keys.iter().filter_map(|key| partition_of(key)));
            if next == 0 {
                return Ok(found.into_iter().collect());
            }
            cursor = next;
        }
    }

    async fn sweep(&self) -> Result<(), StoreError> {
        Ok(())
    }
}

fn record_key(partition: &Partition, key: &str) -> String {
    format!("anteroom:{{{}}}:{key}", partition.name)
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
