//! Bounds on the memory that requests and answers hold, however many and however slow they are.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct Budget {
    left: Arc<Semaphore>,
    /// What each may have without asking, so that large ones cannot crowd small ones out. The
    /// number of connections bounds these.
    free_bytes: usize,
}

pub type Share = Option<OwnedSemaphorePermit>;

impl Budget {
    /// Parsed, a body can take forty times its size.
    pub fn of_requests() -> Self {
        Self { left: Arc::new(Semaphore::new(4 << 20)), free_bytes: 4 << 10 }
    }

    pub fn of_answers() -> Self {
        Self { left: Arc::new(Semaphore::new(64 << 20)), free_bytes: 32 << 10 }
    }

    /// `None` if there is not that much left now.
    pub fn try_take(&self, bytes: usize) -> Option<Share> {
        if bytes <= self.free_bytes {
            return Some(None);
        }
        self.left.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok().map(Some)
    }

    /// `bytes` must be well within the whole.
    pub async fn take(&self, bytes: usize) -> Share {
        match self.try_take(bytes) {
            Some(share) => share,
            None => self.left.clone().acquire_many_owned(bytes.try_into().ok()?).await.ok(),
        }
    }
}
