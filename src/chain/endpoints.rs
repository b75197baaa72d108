//! A chain's endpoints, and failing over between them.

use std::{sync::Arc, time::Duration};

use backon::{ConstantBuilder, Retryable};
use parking_lot::Mutex;

use super::{Rpc, RpcError, heads::Heads};
use crate::primitives::{Clock, Timestamp};

/// How long an endpoint that failed waits behind the others.
const REST: Duration = Duration::from_secs(15);
/// How long an endpoint's word on which chain it serves is believed.
const IDENTITY_LIFETIME: Duration = Duration::from_secs(30);
/// Behind a load balancer, a node may not yet have the block that its neighbour just named.
const CATCH_UP: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(150)).with_max_times(2);

/// No endpoint gave a usable answer. The causes are in the log.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0} cannot be read just now")]
pub struct ChainUnavailable(pub &'static str);

pub struct Endpoint {
    pub rpc: Rpc,
    pub heads: Heads,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    resting_until: Option<Timestamp>,
    identified_until: Option<Timestamp>,
}

impl Endpoint {
    /// Runs `identify` unless it has passed lately, with no failure since.
    pub async fn ensure_identity(
        &self,
        now: Timestamp,
        identify: impl Future<Output = Result<(), RpcError>>,
    ) -> Result<(), RpcError> {
        if self.health.lock().identified_until.is_none_or(|end| end <= now) {
            identify.await?;
            self.health.lock().identified_until = Some(now + IDENTITY_LIFETIME);
        }
        Ok(())
    }
}

pub struct Endpoints {
    chain: &'static str,
    list: Vec<Endpoint>,
    max_head_age: Duration,
    clock: Arc<dyn Clock>,
}

impl Endpoints {
    pub fn new(
        chain: &'static str,
        rpcs: Vec<Rpc>,
        max_head_age: Duration,
        clock: Arc<dyn Clock>,
    ) -> Self {
        let list = rpcs
            .into_iter()
            .map(|rpc| Endpoint { rpc, heads: Heads::default(), health: Mutex::default() })
            .collect();
        Self { chain, list, max_head_age, clock }
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// A node that has stalled answers happily from old state.
    pub fn ensure_recent(&self, head: Timestamp) -> Result<Timestamp, RpcError> {
        let age = self.now().since(head);
        if age > self.max_head_age { Err(RpcError::StaleHead(age)) } else { Ok(head) }
    }

    /// Runs the whole of `work` on one endpoint after another until one completes it, so that an
    /// answer never mixes two nodes' views. Those that failed lately come last, but do come.
    pub async fn first_to_answer<'a, T, Work>(
        &'a self,
        work: impl Fn(&'a Endpoint) -> Work,
    ) -> Result<T, ChainUnavailable>
    where
        Work: Future<Output = Result<T, RpcError>>,
    {
        let now = self.now();
        let mut order: Vec<_> = self.list.iter().enumerate().collect();
        order.sort_by_cached_key(|(_, it)| {
            it.health.lock().resting_until.is_some_and(|end| now < end)
        });

        for (index, endpoint) in order {
            let attempt = (|| work(endpoint))
                .retry(CATCH_UP)
                .when(|error| matches!(error, RpcError::Refused { .. }));
            match attempt.await {
                Ok(answer) => return Ok(answer),
                Err(error) => {
                    tracing::warn!(chain = self.chain, endpoint = index, %error, "an endpoint failed");
                    let resting_until = Some(self.now() + REST);
                    *endpoint.health.lock() = Health { resting_until, identified_until: None };
                }
            }
        }
        Err(ChainUnavailable(self.chain))
    }
}
