//! The facilitator key's nonces on one chain. Replicas share the key, so they broadcast in turn.

use std::{sync::Arc, time::Duration};

use alloy::primitives::Address;
use serde::{Deserialize, Serialize};
use tokio::{sync::Mutex, time::timeout};

use crate::{
    primitives::{Clock, Timestamp},
    store::{Lease, Partition, Store, Write},
};

const KEY: &str = "last";
/// How long our own count overrules a node that may not have caught up.
const MEMORY: Duration = Duration::from_secs(10);
/// Behind a node that hangs, the queue would outlast the payments in it.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Broadcast {
    pub nonce: u64,
    node_count: u64,
    until: Timestamp,
}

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

    pub async fn last(&self) -> Option<Broadcast> {
        self.store.get(&self.partition, KEY).await.ok()??.decode().ok()
    }

    /// If this fails, the node's count has to do.
    pub async fn note(&self, nonce: u64, node_count: u64, last: Option<Broadcast>) {
        // A node whose count stands still has dropped a transaction, and all later ones wait for it.
        let stuck_since = last.filter(|last| nonce > node_count && last.node_count == node_count);
        let until = stuck_since.map_or(self.clock.now() + MEMORY, |last| last.until);
        let mut write = Write::to(self.partition.clone());
        write.put_json(KEY, &Broadcast { nonce, node_count, until }, Some(until));
        self.store.commit(write).await.ok();
    }
}
