//! Finding the primary for a key: on one server, through Sentinel, or in a cluster.
//!
//! This is not the library's cluster or Sentinel client, because those send a write again when its
//! answer is lost, and do not say which connection a WAIT would have to follow it on. Here a
//! command is repeated only if Redis has said that it did not run.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use alloy::primitives::B128;
use parking_lot::Mutex;
use redis::{
    Cmd, FromRedisValue, RedisError, Value, aio::MultiplexedConnection, cmd, from_redis_value,
};
use tokio::time::sleep;

use super::{
    Losses,
    fitness::Fitness,
    kept::Kept,
    primary::{Failure, Primary, READ_TIMEOUT, Safety, WRITE_TIMEOUT},
    quorum::Quorum,
    target::{Address, Target, Topology},
};
use crate::store::StoreError;

const SLOTS: u16 = 16384;
const MAX_REDIRECTS: u32 = 5;
const REDIRECT_PAUSE: Duration = Duration::from_millis(20);
const ID_KEY: &str = "anteroom:id";
/// A primary that Sentinel has deposed goes on answering for a while.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

/// Each primary, with the last slot of a range that it holds, in order.
type Layout = Vec<(u16, Address)>;

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Answer,
    /// For a read that may take long.
    Patience,
    Durability,
}

pub struct Router {
    target: Target,
    losses: Losses,
    scripts: &'static [&'static str],
    layout: Kept<Layout>,
    primaries: Mutex<HashMap<Address, Arc<Kept<Primary>>>>,
    quorum: Mutex<Quorum>,
    id: OnceLock<String>,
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
            quorum: Mutex::default(),
            id: OnceLock::new(),
        });
        router.quorum.lock().needs_one = has_sentinel;
        tokio::spawn(keep_looking(Arc::downgrade(&router)));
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
                _ => primary.write(command, is_redirected, need == Need::Durability).await,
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
                    self.target.connect(seed, Some(credentials), LOOK_INTERVAL).await?;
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
            self.quorum.lock().needs_one |= !replicas.is_empty();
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

    async fn connect(&self, address: &Address) -> Result<Primary, StoreError> {
        let mut reads = self.target.connect(address, None, READ_TIMEOUT).await?;
        let fitness = self.examine(&mut reads).await?;
        if let Some(settings) = fitness.settings_to_change() {
            tracing::warn!("Redis could lose a removal, and bring the member back. Set {settings}");
        }
        for script in self.scripts {
            cmd("SCRIPT").arg("LOAD").arg(script).exec_async(&mut reads).await?;
        }
        Ok(Primary::new(
            reads,
            self.target.connect(address, None, WRITE_TIMEOUT).await?,
            self.safety_for(address, &fitness),
        ))
    }

    /// Each primary is checked when it is met, and then now and again: it may be set up otherwise
    /// than the last one, or be changed while it runs.
    async fn examine(&self, primary: &mut MultiplexedConnection) -> Result<Fitness, StoreError> {
        let fitness =
            Fitness::of(primary, matches!(self.target.topology, Topology::Cluster)).await?;
        if let (Some(settings), Losses::Refused) = (fitness.settings_to_change(), self.losses) {
            return Err(StoreError::Unfit(format!("it could lose payments. Set {settings}")));
        }
        // In a cluster only one primary has this key, and the others refuse the question.
        if let Some(known) = self.id.get()
            && let Ok(found) = cmd("GET").arg(ID_KEY).query_async::<Option<String>>(primary).await
            && found.as_ref() != Some(known)
        {
            let reason = "Redis has lost its data, so spent payments would work again. Restore it, and restart this service";
            return Err(StoreError::Unfit(reason.into()));
        }
        Ok(fitness)
    }

    fn safety_for(&self, address: &Address, fitness: &Fitness) -> Safety {
        let replicas = self
            .target
            .replicas
            .unwrap_or_else(|| self.quorum.lock().of(address, fitness.replicas));
        Safety { must_ask_for_disk: fitness.must_ask_for_disk, replicas }
    }

    /// Gives the data a name, by which its loss is noticed.
    pub async fn name_the_data(&self) -> Result<(), StoreError> {
        let mut id: Option<String> = self.run(ID_KEY, cmd("GET").arg(ID_KEY), Need::Answer).await?;
        let new = B128::new(rand::random()).to_string();
        if id.is_none() {
            id = self
                .run(
                    ID_KEY,
                    cmd("SET").arg(ID_KEY).arg(&new).arg("NX").arg("GET"),
                    Need::Durability,
                )
                .await?;
        }
        self.id.get_or_init(|| id.unwrap_or(new));
        Ok(())
    }

    /// Drops a primary that is no longer as it was met. The next command meets it anew.
    async fn look_again(&self) {
        if matches!(self.target.topology, Topology::Sentinel { .. })
            && let Ok(layout) = self.survey().await
        {
            self.layout.replace(layout);
        }
        let known = self.primaries.lock().clone();
        for (address, kept) in known {
            let Some(primary) = kept.current() else { continue };
            let fitness = self.examine(&mut primary.reads()).await;
            if !fitness.is_ok_and(|fitness| self.safety_for(&address, &fitness) == primary.safety) {
                kept.forget_if(&primary);
            }
        }
    }
}

async fn keep_looking(router: Weak<Router>) {
    loop {
        sleep(LOOK_INTERVAL).await;
        let Some(router) = router.upgrade() else { return };
        router.look_again().await;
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
