//! The upstream's JWKS, cached, and fetched again when it no longer fits.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use url::Url;

use super::{Fault, REQUEST_TIMEOUT};
use crate::{
    outbound,
    primitives::{Clock, Timestamp, json},
    receipt::KeySet,
};

/// A withdrawn key is believed for no longer than this.
const LIFETIME: Duration = Duration::from_mins(10);

pub struct UpstreamKeys {
    url: Url,
    http: reqwest::Client,
    clock: Arc<dyn Clock>,
    cached: Mutex<Option<(Arc<KeySet>, Timestamp)>>,
    /// Held during a fetch, so that callers who wait meanwhile share its result. It holds the last
    /// failure, and when that was.
    fetching: tokio::sync::Mutex<Option<(Fault, Instant)>>,
}

impl UpstreamKeys {
    pub fn new(url: Url, http: reqwest::Client, clock: Arc<dyn Clock>) -> Self {
        Self { url, http, clock, cached: Mutex::default(), fetching: Default::default() }
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Runs `check` with the cached keys and, if it fails, once more with fresh ones. A `kid` names
    /// a scheme, so a rotated key shows as a bad signature and not as an unknown name.
    pub async fn verify_with<T>(
        &self,
        check: impl Fn(&KeySet) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let tried = self.current();
        if let Some(passed) = tried.as_deref().and_then(|keys| check(keys).ok()) {
            return Ok(passed);
        }
        check(&*self.newer_than(tried).await?)
    }

    fn current(&self) -> Option<Arc<KeySet>> {
        let (keys, expires_at) = self.cached.lock().clone()?;
        (self.clock.now() < expires_at).then_some(keys)
    }

    async fn newer_than(&self, tried: Option<Arc<KeySet>>) -> Result<Arc<KeySet>, Fault> {
        let waiting_since = Instant::now();
        let mut last_failure = self.fetching.lock().await;
        let is_new = |keys: &Arc<_>| tried.as_ref().is_none_or(|tried| !Arc::ptr_eq(tried, keys));
        if let Some(keys) = self.current().filter(is_new) {
            return Ok(keys);
        }
        if let Some((fault, _)) = last_failure.as_ref().filter(|(_, at)| *at > waiting_since) {
            return Err(fault.clone());
        }
        let fetched = self.fetch().await.map_err(|cause| format!("its JWKS: {cause}"));
        *last_failure = fetched.as_ref().err().map(|fault| (fault.clone(), Instant::now()));
        let keys = Arc::new(fetched?);
        *self.cached.lock() = Some((keys.clone(), self.clock.now() + LIFETIME));
        Ok(keys)
    }

    async fn fetch(&self) -> Result<KeySet, Fault> {
        let request = self.http.get(self.url.clone());
        let answer = outbound::send(request, REQUEST_TIMEOUT).await.map_err(|it| it.to_string())?;
        if !answer.status.is_success() {
            return Err(format!("HTTP status {}", answer.status));
        }
        let jwks = json::parse(&answer.body).map_err(|it| it.to_string())?;
        KeySet::from_jwks(&jwks).map(KeySet::current).map_err(|it| it.to_string())
    }
}
