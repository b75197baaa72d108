//! Finishing the paid calls that nobody is working on: those whose process has died, and those
//! whose settlement is not known yet.
//!
//! A lease only saves work. If it lapses under a live call, both sides go on, and the conditional
//! writes of the call's record let only one of them decide it.

use std::{collections::HashMap, time::Duration};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::Gate;
use crate::{
    billing::{Call, LEASE},
    store::StoreError,
};

pub(super) const INTERVAL: Duration = Duration::from_secs(1);
const RENEW_AFTER: Duration = Duration::from_secs(4);
const CALLS_PER_ROUND: usize = 256;
const CALLS_AT_ONCE: usize = 16;

/// The calls that this process is running, by their names as due work, and when each was renewed.
#[derive(Default)]
pub(super) struct Leases(Mutex<HashMap<String, (Call, Instant)>>);

pub(super) struct Lease<'a>(&'a Leases, String);

impl Leases {
    pub fn hold(&self, call: &Call) -> Lease<'_> {
        self.0.lock().insert(call.due_item(), (call.clone(), Instant::now()));
        Lease(self, call.due_item())
    }

    fn take_those_to_renew(&self) -> Vec<Call> {
        let mut leases = self.0.lock();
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
        self.0.0.lock().remove(&self.1);
    }
}

impl Gate {
    /// Runs for as long as the service does.
    pub async fn tend_calls(&self) {
        // Apart, so that a slow chain under one call cannot cost the others their leases.
        let renew = async {
            loop {
                sleep(INTERVAL).await;
                let calls = stream::iter(self.leases.take_those_to_renew());
                calls
                    .for_each_concurrent(CALLS_AT_ONCE, |call| async move {
                        log_failure(self.billing.ledger.postpone(&call, LEASE).await);
                    })
                    .await;
            }
        };
        let recover = async {
            loop {
                log_failure(self.finish_due_calls().await);
                sleep(INTERVAL).await;
            }
        };
        tokio::join!(self.billing.check_facilitator(), renew, recover);
    }

    async fn finish_due_calls(&self) -> Result<(), StoreError> {
        let due = self.store.engine().due(CALLS_PER_ROUND).await?;
        let finish = |item: String| async move { log_failure(self.finish_call(&item).await) };
        stream::iter(due).for_each_concurrent(CALLS_AT_ONCE, finish).await;
        Ok(())
    }

    async fn finish_call(&self, item: &str) -> Result<(), StoreError> {
        if self.leases.0.lock().contains_key(item) {
            return Ok(());
        }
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
