//! Work that one replica does for all. Its holder renews a record, and the others wait for that to
//! expire. A holder that cannot renew stops before anyone else can start.

use std::{sync::Arc, time::Duration};

use alloy::primitives::B128;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{Partition, Store, StoreError, Write};
use crate::primitives::Clock;

const KEY: &str = "holder";
const TERM: Duration = Duration::from_secs(10);
/// The rest of the term is the holder's time to wind down.
const TRUSTED_FOR: Duration = Duration::from_secs(7);
const RENEWAL: Duration = Duration::from_secs(2);
/// Between two tries for a turn that is usually short.
const TURN_POLL: Duration = Duration::from_millis(20);

pub struct Lease {
    store: Store,
    clock: Arc<dyn Clock>,
    partition: Partition,
    holder: B128,
}

impl Lease {
    pub fn new(store: Store, clock: Arc<dyn Clock>, name: &str) -> Self {
        let partition = Partition::volatile(format!("lease:{name}"));
        Self { store, clock, partition, holder: B128::new(rand::random()) }
    }

    /// Runs `work` whenever this process gets the lease, until `stop`. The token that `work` is
    /// given tells it to end.
    pub async fn work<F: Future<Output = ()>>(
        &self,
        stop: &CancellationToken,
        mut work: impl FnMut(CancellationToken) -> F,
    ) {
        while let Some(taken_at) = stop.run_until_cancelled(self.take(RENEWAL / 2)).await {
            let over = stop.child_token();
            let hold = async {
                over.run_until_cancelled(self.hold(taken_at)).await;
                over.cancel();
            };
            tokio::join!(hold, async {
                work(over.clone()).await;
                over.cancel();
            });
            self.release().await;
            stop.run_until_cancelled(sleep(RENEWAL)).await;
        }
    }

    /// Runs `work` once, in this process's turn. `None` if that has not come within a term and a half.
    pub async fn in_turn<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let taken_at = timeout(TERM + TERM / 2, self.take(TURN_POLL)).await.ok()?;
        let mut work = std::pin::pin!(work);
        let done = tokio::select! {
            done = &mut work => done,
            () = self.hold(taken_at) => work.await,
        };
        self.release().await;
        Some(done)
    }

    async fn take(&self, pause: Duration) -> Instant {
        loop {
            let asked_at = Instant::now();
            if let Ok(true) = self.claim(TERM).await {
                return asked_at;
            }
            sleep(pause).await;
        }
    }

    /// If this fails, the record expires.
    async fn release(&self) {
        self.claim(Duration::ZERO).await.ok();
    }

    /// Ends once the lease can no longer be trusted.
    async fn hold(&self, mut renewed_at: Instant) {
        loop {
            let renew = async {
                sleep(RENEWAL).await;
                self.take(RENEWAL / 4).await
            };
            match timeout_at(renewed_at + TRUSTED_FOR, renew).await {
                Ok(at) if at < renewed_at + TRUSTED_FOR => renewed_at = at,
                _ => return tracing::warn!(lease = self.partition.name(), "a lease was lost"),
            }
        }
    }

    async fn claim(&self, term: Duration) -> Result<bool, StoreError> {
        let record = self.store.get(&self.partition, KEY).await?;
        if record.as_ref().is_some_and(|record| record.value != self.holder.as_slice()) {
            return Ok(false);
        }
        let mut write = Write::to(self.partition.clone());
        write.expect(KEY, record.map(|record| record.version));
        write.put(KEY, self.holder.to_vec().into(), Some(self.clock.now() + term));
        self.store.commit(write).await
    }
}
