//! Finding the primary for a key: on one server, through Sentinel, or in a cluster.
//!
//! This is not the library's cluster or Sentinel client, because those send a write again when its
//! answer is lost, and do not say which connection a WAIT would have to follow it on. Here a
//! command is repeated only if Redis has said that it did not run.

use std::{
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use redis::{Cmd, FromRedisValue, RedisError, Value, cmd, from_redis_value};
use tokio::time::{Instant, sleep};

use super::{
    Losses,
    fitness::Fitness,
    primary::{Failure, Primary, READ_TIMEOUT, Safety, WRITE_TIMEOUT},
    target::{Address, Target, Topology},
};
use crate::store::StoreError;

const SLOTS: u16 = 16384;
const MAX_REDIRECTS: u32 = 5;
const REDIRECT_PAUSE: Duration = Duration::from_millis(20);
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);
/// A primary that Sentinel has deposed goes on answering for a while.
const SENTINEL_POLL: Duration = Duration::from_secs(1);

/// Each primary, with the last slot of a range that it holds, in order.
type Layout = Vec<(u16, Address)>;

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Answer,
    Durability,
}

pub struct Router {
    target: Target,
    losses: Losses,
    scripts: &'static [&'static str],
    layout: Kept<Layout>,
    primaries: Mutex<HashMap<Address, Arc<Kept<Primary>>>>,
    /// It never falls: a primary that is cut off from its replicas reports none.
    replicas: AtomicU32,
}

impl Router {
    pub fn start(target: Target, losses: Losses, scripts: &'static [&'static str]) -> Arc<Self> {
        let has_sentinel = matches!(target.topology, Topology::Sentinel { .. });
        let router = Arc::new(Self {
            target,
            losses,
            scripts,
            layout: Kept::default(),
            primaries: Mutex::default(),
            replicas: AtomicU32::new(has_sentinel.into()),
        });
        if has_sentinel {
            tokio::spawn(follow_sentinels(Arc::downgrade(&router)));
        }
        router
    }

    pub async fn run<T: FromRedisValue>(
        &self,
        key: &str,
        command: &Cmd,
        need: Need,
    ) -> Result<T, StoreError> {
        let (mut redirected_to, mut redirects) = (None, 0);
        loop {
            let is_redirected = redirected_to.is_some();
            let address = match redirected_to.take() {
                Some(address) => address,
                None => self.locate(key).await?,
            };
            let primary = self.primary(&address).await?;
            let answer = match need {
                Need::Answer => primary.ask(command, is_redirected).await,
                Need::Durability => primary.write(command, is_redirected).await,
            };
            let error = match answer {
                Ok(value) => return Ok(from_redis_value(value).map_err(RedisError::from)?),
                Err(Failure::Redis(error)) => error,
                Err(Failure::Unconfirmed(what)) => {
                    self.layout.forget();
                    return Err(StoreError::Unconfirmed(what));
                }
            };
            match error.code() {
                Some("ASK") => {
                    redirected_to = Some(error.redirect_node().map(|(node, _)| split(node)))
                }
                Some("TRYAGAIN") => {}
                Some("MOVED") => self.layout.forget(),
                Some("READONLY" | "NOSCRIPT") | None => {
                    self.layout.forget();
                    self.primaries.lock().get(&address).inspect(|kept| kept.forget_if(&primary));
                }
                Some(_) => return Err(error.into()),
            }
            if error.code().is_none() || redirects == MAX_REDIRECTS {
                return Err(error.into());
            }
            sleep(REDIRECT_PAUSE * redirects).await;
            redirects += 1;
        }
    }

    pub async fn all_primaries(&self) -> Result<Vec<Arc<Primary>>, StoreError> {
        let mut addresses: Vec<_> = self.layout().await?.iter().map(|(_, it)| it.clone()).collect();
        addresses.sort();
        addresses.dedup();
        futures_util::future::try_join_all(addresses.iter().map(|it| self.primary(it))).await
    }

    async fn locate(&self, key: &str) -> Result<Address, StoreError> {
        let layout = self.layout().await?;
        let slot = if layout.len() > 1 { slot_of(key) } else { 0 };
        let holder = layout.get(layout.partition_point(|(last, _)| *last < slot));
        holder
            .map(|(_, it)| it.clone())
            .ok_or_else(|| StoreError::Failed("a slot has no primary".into()))
    }

    async fn layout(&self) -> Result<Arc<Layout>, StoreError> {
        self.layout.get(|| self.survey()).await
    }

    /// The word of the first seed that answers.
    async fn survey(&self) -> Result<Layout, StoreError> {
        let ask = async |seed: &Address| match &self.target.topology {
            Topology::Single => Ok(vec![(SLOTS - 1, None)]),
            Topology::Sentinel { service, credentials } => {
                let mut sentinel =
                    self.target.connect(seed, Some(credentials), SENTINEL_POLL).await?;
                let mut question = cmd("SENTINEL");
                let primary: Address = question
                    .arg("GET-MASTER-ADDR-BY-NAME")
                    .arg(service)
                    .query_async(&mut sentinel)
                    .await?;
                let unknown =
                    || StoreError::Unfit(format!("the sentinels know no primary {service:?}"));
                Ok(vec![(SLOTS - 1, Some(primary.ok_or_else(unknown)?))])
            }
            Topology::Cluster => {
                let mut node = self.target.connect(seed, None, READ_TIMEOUT).await?;
                self.layout_from(cmd("CLUSTER").arg("SLOTS").query_async(&mut node).await?, seed)
            }
        };
        let is_cluster = matches!(self.target.topology, Topology::Cluster);
        let known: Vec<_> = self.primaries.lock().keys().filter(|_| is_cluster).cloned().collect();
        let mut failure = StoreError::Failed("the URL names no server".into());
        for seed in self.target.seeds.iter().chain(&known) {
            match ask(seed).await {
                Ok(layout) => return Ok(layout),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// A range is its first slot, its last, its primary, and then its replicas.
    fn layout_from(&self, ranges: Vec<Vec<Value>>, asked: &Address) -> Result<Layout, StoreError> {
        let entry = |range: Vec<Value>| {
            let [_, last, Value::Array(primary), replicas @ ..] = &range[..] else { return None };
            self.replicas.fetch_max(u32::from(!replicas.is_empty()), Ordering::Relaxed);
            let host: Option<String> = from_redis_value(primary.first()?.clone()).ok()?;
            let host = host.filter(|it| !it.is_empty()).or(asked.clone().map(|(host, _)| host))?;
            Some((
                from_redis_value(last.clone()).ok()?,
                Some((host, from_redis_value(primary.get(1)?.clone()).ok()?)),
            ))
        };
        let layout: Option<Layout> = ranges.into_iter().map(entry).collect();
        let mut layout = layout
            .ok_or_else(|| StoreError::Failed("the cluster's slots cannot be read".into()))?;
        layout.sort();
        Ok(layout)
    }

    async fn primary(&self, address: &Address) -> Result<Arc<Primary>, StoreError> {
        let kept = self.primaries.lock().entry(address.clone()).or_default().clone();
        kept.get(|| async { self.connect(address).await.inspect_err(|_| self.layout.forget()) })
            .await
    }

    /// Each primary is checked anew, since one that has taken over may be set up otherwise.
    async fn connect(&self, address: &Address) -> Result<Primary, StoreError> {
        let mut reads = self.target.connect(address, None, READ_TIMEOUT).await?;
        let fitness =
            Fitness::of(&mut reads, matches!(self.target.topology, Topology::Cluster)).await?;
        if !fitness.faults.is_empty() {
            let settings = fitness.faults.join(", ");
            match self.losses {
                Losses::Refused => {
                    return Err(StoreError::Unfit(format!(
                        "it could lose payments. Set {settings}"
                    )));
                }
                Losses::Tolerated => tracing::warn!(
                    "Redis could lose a removal, and bring the member back. Set {settings}"
                ),
            }
        }
        for script in self.scripts {
            cmd("SCRIPT").arg("LOAD").arg(script).exec_async(&mut reads).await?;
        }
        let seen = fitness.replicas.min(1);
        let known = self.replicas.fetch_max(seen, Ordering::Relaxed).max(seen);
        let safety = Safety {
            must_ask_for_disk: fitness.must_ask_for_disk,
            replicas: self.target.replicas.unwrap_or(known),
        };
        Ok(Primary::new(reads, self.target.connect(address, None, WRITE_TIMEOUT).await?, safety))
    }
}

async fn follow_sentinels(router: Weak<Router>) {
    loop {
        sleep(SENTINEL_POLL).await;
        let Some(router) = router.upgrade() else { return };
        if let Ok(layout) = router.survey().await {
            *router.layout.value.lock() = Some(Arc::new(layout));
        }
    }
}

/// A value that is made when it is first needed. After a failure one caller at a time tries again,
/// and the others fail at once.
struct Kept<T> {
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
    async fn get<F>(&self, make: impl FnOnce() -> F) -> Result<Arc<T>, StoreError>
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
        self.value.lock().clone().map(Ok).or_else(|| {
            let (error, at) = self.failure.lock().clone()?;
            (is_being_tried || at.elapsed() < RECONNECT_PAUSE).then_some(Err(error))
        })
    }

    fn forget(&self) {
        *self.value.lock() = None;
    }

    fn forget_if(&self, broken: &Arc<T>) {
        self.value.lock().take_if(|value| Arc::ptr_eq(value, broken));
    }
}

fn slot_of(key: &str) -> u16 {
    let tag = key.split_once('{').and_then(|(_, rest)| rest.split_once('}')).map(|(tag, _)| tag);
    crc16::State::<crc16::XMODEM>::calculate(tag.unwrap_or(key).as_bytes()) % SLOTS
}

fn split(node: &str) -> (String, u16) {
    let (host, port) = node.rsplit_once(':').unwrap_or_default();
    (host.to_owned(), port.parse().unwrap_or_default())
}
