//! The facilitator key's nonces on one chain. Replicas share the key, so they broadcast in turn.

use std::{sync::Arc, time::Duration};

use alloy::primitives::Address;
use tokio::{sync::Mutex, time::timeout};

use crate::{
    primitives::Clock,
    store::{Lease, Partition, Store, Write},
};

const KEY: &str = "next";
/// How long our own count overrules a node that may not have caught up.
const MEMORY: Duration = Duration::from_secs(10);
/// Behind a node that hangs, the queue would outlast the payments in it.
const PATIENCE: Duration = Duration::from_secs(15);

pub struct Nonces {
    queue: Mutex<()>,
    lease: Lease,
    partition: Partition,
    store: Store,
    clock: Arc<dyn Clock>,
}

impl Nonces {
    pub fn new(store: Store, clock: Arc<dyn Clock>, chain: u64, key: Address) -> Self {
        let name = format!("nonces:{chain}:{key:x}");
        let lease = Lease::new(store.clone(), clock.clone(), &name);
        Self { queue: Mutex::new(()), lease, partition: Partition::volatile(name), store, clock }
    }

    /// `None` if `broadcast` has not been run.
    pub async fn in_turn<T>(&self, broadcast: impl Future<Output = T>) -> Option<T> {
        let _first_here = timeout(PATIENCE, self.queue.lock()).await.ok()?;
        self.lease.in_turn(broadcast).await
    }

    /// The least that is free, as far as we remember.
    pub async fn next(&self) -> u64 {
        let record = self.store.get(&self.partition, KEY).await.ok().flatten();
        record.and_then(|it| it.decode().ok()).unwrap_or_default()
    }

    /// If this fails, the node's count has to do.
    pub async fn note_used(&self, nonce: u64) {
        let mut write = Write::to(self.partition.clone());
        write.put_json(KEY, &(nonce + 1), Some(self.clock.now() + MEMORY));
        self.store.commit(write).await.ok();
    }
}
