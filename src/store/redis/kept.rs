//! A value that is made when it is first needed. After a failure one caller at a time tries again,
//! and the others fail at once.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::store::StoreError;

const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

pub struct Kept<T> {
    value: Mutex<Option<Arc<T>>>,
    failure: Mutex<Option<(StoreError, Instant)>>,
    making: tokio::sync::Mutex<()>,
}

impl<T> Default for Kept<T> {
    fn default() -> Self {
        Self { value: Mutex::new(None), failure: Mutex::new(None), making: Default::default() }
    }
}

impl<T> Kept<T> {
    pub async fn get<F>(&self, make: impl FnOnce() -> F) -> Result<Arc<T>, StoreError>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        if let Some(known) = self.known(self.making.try_lock().is_err()) {
            return known;
        }
        let _making = self.making.lock().await;
        if let Some(known) = self.known(false) {
            return known;
        }
        let made = Box::pin(make()).await.map(Arc::new);
        *self.value.lock() = made.as_ref().ok().cloned();
        *self.failure.lock() = made.as_ref().err().map(|error| (error.clone(), Instant::now()));
        made
    }

    fn known(&self, is_being_tried: bool) -> Option<Result<Arc<T>, StoreError>> {
        self.current().map(Ok).or_else(|| {
            let (error, at) = self.failure.lock().clone()?;
            (is_being_tried || at.elapsed() < RECONNECT_PAUSE).then_some(Err(error))
        })
    }

    pub fn current(&self) -> Option<Arc<T>> {
        self.value.lock().clone()
    }

    pub fn replace(&self, value: T) {
        *self.value.lock() = Some(Arc::new(value));
    }

    pub fn forget(&self) {
        *self.value.lock() = None;
    }

    pub fn forget_if(&self, broken: &Arc<T>) {
        self.value.lock().take_if(|value| Arc::ptr_eq(value, broken));
    }
}
