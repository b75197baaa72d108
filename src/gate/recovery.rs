//! Finishing the paid calls that nobody is working on: those whose process has died, and those
//! whose settlement is not known yet.
//!
//! A lease only saves work. If it lapses under a live call, both sides go on, and the conditional
//! writes of the call's record let only one of them decide it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::Gate;
use crate::{
    billing::{Call, LEASE},
    store::StoreError,
};

pub(super) const INTERVAL: Duration = Duration::from_secs(1);
const RENEW_AFTER: Duration = Duration::from_secs(4);
const CALLS_PER_ROUND: usize = 1024;
const CALLS_AT_ONCE: usize = 64;

/// The calls that this process is running, by their names as due work, and when each was renewed.
#[derive(Default)]
pub(super) struct Leases {
    held: Mutex<HashMap<String, (Call, Instant)>>,
    due_at_last_look: AtomicUsize,
}

pub(super) struct Lease<'a>(&'a Leases, String);

impl Leases {
    pub fn hold(&self, call: &Call) -> Lease<'_> {
        self.held.lock().insert(call.due_item(), (call.clone(), Instant::now()));
        Lease(self, call.due_item())
    }

    pub fn due_at_last_look(&self) -> usize {
        self.due_at_last_look.load(Ordering::Relaxed)
    }

    fn take_those_to_renew(&self) -> Vec<Call> {
        let mut leases = self.held.lock();
        let aged = leases.values_mut().filter(|(_, renewed)| renewed.elapsed() >= RENEW_AFTER);
        aged.map(|(call, renewed)| {
            *renewed = Instant::now();
            call.clone()
        })
        .collect()
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.0.held.lock().remove(&self.1);
    }
}

impl Gate {
    /// Runs for as long as the service does.
    pub async fn tend_calls(self: &Arc<Self>) {
        let renew = async {
            loop {
                sleep(INTERVAL).await;
                let renew = |call| async move {
                    log_failure(self.billing.ledger.postpone(&call, LEASE).await)
                };
                stream::iter(self.leases.take_those_to_renew())
                    .for_each_concurrent(CALLS_AT_ONCE, renew)
                    .await;
            }
        };
        // Each call has a task of its own, so that a chain that hangs under one delays no other.
        let recover = async {
            let mut tasks = BTreeMap::<String, AbortOnDropHandle<()>>::new();
            loop {
                tasks.retain(|_, task| !task.is_finished());
                let due = self.store.engine().due(CALLS_PER_ROUND).await;
                let due =
                    due.inspect_err(|error| log_failure(Err(error.clone()))).unwrap_or_default();
                self.leases.due_at_last_look.store(due.len(), Ordering::Relaxed);
                for item in due {
                    if !self.leases.held.lock().contains_key(&item) && !tasks.contains_key(&item) {
                        let (gate, name) = (self.clone(), item.clone());
                        let task =
                            tokio::spawn(async move { log_failure(gate.finish_call(&item).await) });
                        tasks.insert(name, AbortOnDropHandle::new(task));
                    }
                }
                sleep(INTERVAL).await;
            }
        };
        tokio::join!(self.billing.check_facilitator(), renew, recover);
    }

    async fn finish_call(&self, item: &str) -> Result<(), StoreError> {
        let Some(call) = self.billing.ledger.due_call(item).await? else { return Ok(()) };
        let Some(call) = self.billing.take_over(call).await? else { return Ok(()) };
        self.conclude(&call, None, || false).await.map(drop)
    }
}

fn log_failure(result: Result<(), StoreError>) {
    if let Err(error) = result {
        tracing::error!(%error, "open calls could not be tended, and will be tried again");
    }
}
