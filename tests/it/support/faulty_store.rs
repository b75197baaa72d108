//! A real store, with something going wrong around its durable writes.

use std::{sync::Arc, time::Duration};

use anteroom::store::{Count, Engine, Partition, Record, Snapshot, Store, StoreError, Write};
use async_trait::async_trait;
use bytes::Bytes;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    BeforeWrite,
    AfterWrite,
}

struct Faulty<F> {
    real: Arc<dyn Engine>,
    fault: F,
}

/// `fault` runs around each write to a room or a wallet. An error from it is the store's answer.
pub fn faulty(
    store: Store,
    fault: impl Fn(Moment) -> Result<(), StoreError> + Send + Sync + 'static,
) -> Store {
    Store::new(Arc::new(Faulty { real: store.engine().clone(), fault }))
}

#[async_trait]
impl<F: Fn(Moment) -> Result<(), StoreError> + Send + Sync> Engine for Faulty<F> {
    async fn apply(&self, write: Arc<Write>) -> Result<bool, StoreError> {
        if !["room:", "wallet:"].iter().any(|kind| write.partition.name().starts_with(kind)) {
            return self.real.apply(write).await;
        }
        (self.fault)(Moment::BeforeWrite)?;
        let applied = self.real.apply(write).await;
        (self.fault)(Moment::AfterWrite).and(applied)
    }

    async fn read(
        &self,
        partition: &Partition,
        keys: &[&str],
    ) -> Result<Vec<Option<Record>>, StoreError> {
        self.real.read(partition, keys).await
    }

    async fn count(&self, counter: &str, window: Duration) -> Result<Count, StoreError> {
        self.real.count(counter, window).await
    }

    async fn log(
        &self,
        partition: &Partition,
        from: u64,
        limit: usize,
    ) -> Result<Vec<Bytes>, StoreError> {
        self.real.log(partition, from, limit).await
    }

    async fn due(&self, limit: usize) -> Result<Vec<String>, StoreError> {
        self.real.due(limit).await
    }

    async fn scan(&self, prefix: &str, key: &str) -> Result<Vec<Partition>, StoreError> {
        self.real.scan(prefix, key).await
    }

    async fn snapshots(&self, to: tokio::sync::mpsc::Sender<Snapshot>) -> Result<(), StoreError> {
        self.real.snapshots(to).await
    }

    async fn sweep(&self) -> Result<(), StoreError> {
        self.real.sweep().await
    }
}
