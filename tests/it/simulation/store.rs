//! A store in memory that is slow, fails, loses answers and makes writes after it has given them up.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use anteroom::{
    primitives::{Clock, Timestamp},
    store::{Count, Engine, Partition, Record, Snapshot, StoreError, Write},
};
use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use super::{promises::Judge, world::Process};

/// A guard that is taken out, to see that the simulation notices.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sabotage {
    VersionCheck,
    PaymentClaim,
    PurchaseClaim,
}

#[derive(Default)]
pub struct Data {
    records: HashMap<String, BTreeMap<String, (Record, Option<Timestamp>)>>,
    logs: HashMap<String, Vec<Bytes>>,
    /// In the order of their listing, which their random names must not change.
    pub due: Vec<(String, Timestamp)>,
    pub sabotage: Option<Sabotage>,
}

impl Data {
    pub fn get(&self, partition: &str, key: &str, now: Timestamp) -> Option<&Record> {
        let (record, expires_at) = self.records.get(partition)?.get(key)?;
        expires_at.is_none_or(|end| now < end).then_some(record)
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.records.values().flat_map(BTreeMap::keys)
    }

    fn schedule(&mut self, write: &Write) {
        for (item, at) in &write.schedules {
            self.due.retain(|(other, _)| other != item);
            self.due.push((item.clone(), *at));
        }
    }

    fn apply(&mut self, write: &Write, now: Timestamp) -> bool {
        let name = write.partition.name();
        let holds = |(key, version): &(String, _)| {
            self.get(name, key, now).map(|it| it.version) == *version
        };
        if !write.expects.iter().all(holds) && self.sabotage != Some(Sabotage::VersionCheck) {
            return false;
        }
        let records = self.records.entry(name.into()).or_default();
        for put in &write.puts {
            let record = Record { version: write.version(), value: put.value.clone() };
            records.insert(put.key.clone(), (record, put.expires_at));
        }
        write.deletes.iter().for_each(|key| drop(records.remove(key)));
        match self.sabotage {
            Some(Sabotage::PaymentClaim) => records.retain(|key, _| !key.starts_with("payment:")),
            Some(Sabotage::PurchaseClaim) => records.retain(|key, _| !key.starts_with("purchase:")),
            _ => {}
        }
        self.logs.entry(name.into()).or_default().extend(write.appends.iter().cloned());
        self.due.retain(|(item, _)| Some(item) != write.finishes.as_ref());
        true
    }
}

/// One process's connection.
#[derive(Clone)]
pub struct SimStore {
    pub process: Process,
    pub data: Arc<Mutex<Data>>,
    pub judge: Arc<Mutex<Judge>>,
}

fn failed() -> StoreError {
    StoreError::Failed("a simulated fault".into())
}

/// A challenge's name is random.
fn purpose(what: &str, partition: &Partition) -> String {
    let name = partition.name();
    format!("{what} {}", if name.starts_with("challenge:") { "challenge" } else { name })
}

impl SimStore {
    async fn look<T>(
        &self,
        purpose: &str,
        look: impl FnOnce(&Data, Timestamp) -> T,
    ) -> Result<T, StoreError> {
        let mut dice = self.process.dice(purpose);
        self.process.wait(dice.delay(5)).await;
        let seen = look(&self.data.lock(), self.process.world.now());
        self.process.wait(dice.delay(5)).await;
        if dice.fault(0.004) { Err(failed()) } else { Ok(seen) }
    }

    fn land(&self, write: &Write) -> bool {
        let (mut data, now) = (self.data.lock(), self.process.world.now());
        let is_made = data.apply(write, now);
        if is_made {
            self.judge.lock().see_write(write, &data, now);
        }
        is_made
    }
}

#[async_trait]
impl Engine for SimStore {
    async fn read(
        &self,
        partition: &Partition,
        keys: &[&str],
    ) -> Result<Vec<Option<Record>>, StoreError> {
        let read = |data: &Data, now| {
            keys.iter().map(|key| data.get(partition.name(), key, now).cloned()).collect()
        };
        self.look(&purpose("read", partition), read).await
    }

    /// As on Redis, work is listed in a step of its own.
    async fn apply(&self, write: Arc<Write>) -> Result<bool, StoreError> {
        let mut dice = self.process.dice(&purpose("write", &write.partition));
        self.process.wait(dice.delay(5)).await;
        self.data.lock().schedule(&write);
        if dice.fault(0.005) {
            return Err(failed());
        }
        if dice.fault(0.005) {
            let (store, late) = (self.clone(), dice.ms(30_000));
            tokio::spawn(async move {
                tokio::time::sleep(late).await;
                store.land(&write);
            });
            return Err(failed());
        }
        self.process.wait(dice.delay(5)).await;
        let is_made = self.land(&write);
        self.process.wait(dice.delay(5)).await;
        if dice.fault(0.01) { Err(failed()) } else { Ok(is_made) }
    }

    async fn count(&self, _: &str, window: Duration) -> Result<Count, StoreError> {
        self.look("count", |_, now| Count { hits: 1, window_ends: now + window }).await
    }

    async fn log(
        &self,
        partition: &Partition,
        from: u64,
        limit: usize,
    ) -> Result<Vec<Bytes>, StoreError> {
        let page = |data: &Data, _| {
            data.logs[partition.name()].iter().skip(from as usize).take(limit).cloned().collect()
        };
        self.look("log", page).await
    }

    async fn due(&self, limit: usize) -> Result<Vec<String>, StoreError> {
        let due = |data: &Data, now| {
            data.due
                .iter()
                .filter(|(_, at)| *at <= now)
                .take(limit)
                .map(|it| it.0.clone())
                .collect()
        };
        self.look("due", due).await
    }

    async fn scan(&self, prefix: &str, key: &str) -> Result<Vec<Partition>, StoreError> {
        let scan = |data: &Data, now| {
            let names = data
                .records
                .keys()
                .filter(|it| it.starts_with(prefix) && data.get(it, key, now).is_some());
            std::collections::BTreeSet::from_iter(names.cloned())
                .into_iter()
                .map(Partition::durable)
                .collect()
        };
        self.look("scan", scan).await
    }

    async fn snapshots(&self, _: tokio::sync::mpsc::Sender<Snapshot>) -> Result<(), StoreError> {
        Err(StoreError::Unfit("the gate never exports".into()))
    }

    async fn sweep(&self) -> Result<(), StoreError> {
        Ok(())
    }
}
