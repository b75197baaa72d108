//! Bounds on the memory that requests and answers hold, however many and however slow they are.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::gate::Requester;

/// How long a call that has done nothing yet waits for its share.
pub const PATIENCE: Duration = Duration::from_secs(2);
/// Requesters are spread over this many quotas, which saves keeping one for each.
const QUOTAS: usize = 1024;

pub struct Budget {
    whole: Arc<Semaphore>,
    quotas: Vec<Arc<Semaphore>>,
    hasher: RandomState,
    /// What each may have without asking, so that large ones cannot crowd small ones out. The
    /// number of connections bounds these.
    free: usize,
}

/// It is given back when dropped.
#[derive(Debug, Default)]
pub struct Share(pub [Option<OwnedSemaphorePermit>; 2]);

impl Budget {
    /// In bytes. Parsed, a body can take forty times its size.
    pub fn of_requests() -> Self {
        Self::new(4 << 20, 4 << 10)
    }

    /// In bytes.
    pub fn of_answers() -> Self {
        Self::new(64 << 20, 32 << 10)
    }

    /// In connections.
    pub fn of_large_buffers() -> Self {
        Self::new(512, 0)
    }

    fn new(whole: usize, free: usize) -> Self {
        let quotas =
            (0..QUOTAS).map(|_| Arc::new(Semaphore::new(whole / Requester::SHARES))).collect();
        Self { whole: Arc::new(Semaphore::new(whole)), quotas, hasher: RandomState::new(), free }
    }

    pub fn is_free(&self, amount: usize) -> bool {
        amount <= self.free
    }

    /// `None` if there is not that much left now. One who speaks for many is no requester, and has no quota.
    pub fn try_take(&self, requester: Option<Requester>, amount: usize) -> Option<Share> {
        if self.is_free(amount) {
            return Some(Share::default());
        }
        let own = requester
            .map(|it| self.quota(it).try_acquire_many_owned(amount as u32))
            .transpose()
            .ok()?;
        Some(Share([own, Some(self.whole.clone().try_acquire_many_owned(amount as u32).ok()?)]))
    }

    /// `amount` must be well within a quota.
    pub async fn take(&self, requester: Requester, amount: usize) -> Share {
        if self.is_free(amount) {
            return Share::default();
        }
        let own = self.quota(requester).acquire_many_owned(amount as u32).await;
        Share([own.ok(), self.whole.clone().acquire_many_owned(amount as u32).await.ok()])
    }

    fn quota(&self, requester: Requester) -> Arc<Semaphore> {
        self.quotas[self.hasher.hash_one(requester) as usize % QUOTAS].clone()
    }
}
