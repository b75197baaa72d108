//! The embedded store's volatile half: challenges and rate counters, which a restart may lose.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;

use super::{Count, Partition, Record, StoreError, Write};
use crate::primitives::Timestamp;

/// Unsigned callers create these entries, so their number is capped.
const MAX_ENTRIES: usize = 500_000;

type Records = HashMap<String, (Record, Option<Timestamp>)>;

#[derive(Default)]
pub struct Memory {
    records: Mutex<Records>,
    counters: Mutex<HashMap<String, Count>>,
}

impl Memory {
    pub fn read(
        &self,
        partition: &Partition,
        keys: &[&str],
        now: Timestamp,
    ) -> Vec<Option<Record>> {
        let records = self.records.lock();
        keys.iter().map(|key| live(&records, &path(partition, key), now).cloned()).collect()
    }

    pub fn apply(&self, write: &Write, now: Timestamp) -> Result<bool, StoreError> {
        let mut records = self.records.lock();
        let path = |key: &str| path(&write.partition, key);
        let version = |key| live(&records, &path(key), now).map(|record| record.version);
        if write.expects.iter().any(|(key, expected)| version(key) != *expected) {
            return Ok(false);
        }
        if records.len() >= MAX_ENTRIES && write.puts.iter().any(|put| version(&put.key).is_none())
        {
            return Err(full());
        }
        for put in &write.puts {
            let record = Record { version: write.version(), value: put.value.clone() };
            records.insert(path(&put.key), (record, put.expires_at));
        }
        for key in &write.deletes {
            records.remove(&path(key));
        }
        Ok(true)
    }

    pub fn count(&self, name: &str, window: Duration, now: Timestamp) -> Result<Count, StoreError> {
        let mut counters = self.counters.lock();
        if let Some(count) = counters.get_mut(name).filter(|count| now < count.window_ends) {
            count.hits += 1;
            return Ok(*count);
        }
        if counters.len() >= MAX_ENTRIES {
            return Err(full());
        }
        let count = Count { hits: 1, window_ends: now + window };
        counters.insert(name.to_owned(), count);
        Ok(count)
    }

    pub fn sweep(&self, now: Timestamp) {
        self.records.lock().retain(|_, (_, expires_at)| is_live(*expires_at, now));
        self.counters.lock().retain(|_, count| now < count.window_ends);
    }
}

fn path(partition: &Partition, key: &str) -> String {
    format!("{}/{key}", partition.name)
}

fn live<'a>(records: &'a Records, path: &str, now: Timestamp) -> Option<&'a Record> {
    let (record, expires_at) = records.get(path)?;
    is_live(*expires_at, now).then_some(record)
}

fn is_live(expires_at: Option<Timestamp>, now: Timestamp) -> bool {
    expires_at.is_none_or(|end| now < end)
}

fn full() -> StoreError {
    StoreError::Failed(format!("{MAX_ENTRIES} challenges or rate counters are in memory"))
}
