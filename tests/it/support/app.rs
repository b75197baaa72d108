use std::{ops::Deref, sync::Arc};

use anteroom::{
    primitives::Clock,
    service::{Config, Service},
    store::Store,
};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::{Agent, Api, MARKET, RedisServer, Room, TestClock, TestNode, USDC, Value, usdc};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StoreKind {
    Embedded,
    Redis,
}

/// A data directory and, if asked for, a Redis.
pub struct TestStore {
    pub redis: Option<RedisServer>,
    pub directory: TempDir,
}

pub type Variables = Vec<(String, String)>;

impl TestStore {
    pub fn new(kind: StoreKind) -> Self {
        Self::on((kind == StoreKind::Redis).then(RedisServer::start))
    }

    pub fn on(redis: Option<RedisServer>) -> Self {
        Self { redis, directory: TempDir::new().unwrap() }
    }

    /// The settings of a service on this store and `node`. `overrides` win.
    pub fn variables(&self, node_url: &str, overrides: &[(&str, &str)]) -> Variables {
        let redis = self.redis.as_ref().map(|it| it.url.clone()).unwrap_or_default();
        let defaults = [
            ("LISTEN", "127.0.0.1:0"),
            ("DATA_DIR", self.directory.path().to_str().unwrap()),
            ("STORE", &redis),
            ("CHAINS__8453__RPC", node_url),
            // The test chain mines only on a transaction, and tests move the clock by days.
            ("CHAINS__8453__MAX_HEAD_AGE_SEC", "999999999"),
            ("LIMITS__CHALLENGES_PER_MINUTE", "100000"),
            ("LIMITS__PAID_CALLS_PER_MINUTE", "100000"),
        ];

        defaults.iter().chain(overrides).map(variable).collect()
    }

    pub async fn open(&self, clock: Arc<dyn Clock>) -> anyhow::Result<Store> {
        Config::parse("", self.variables("", &[]))?
            .open_store(anteroom::store::Tenancy::Guest, clock)
            .await
    }
}

fn variable((key, value): &(&str, &str)) -> (String, String) {
    (format!("ANTEROOM_{key}"), value.to_string())
}

/// The service in this process, on a clock that the test can move.
pub struct TestApp {
    pub api: Api,
    pub chain: TestNode,
    pub clock: Arc<TestClock>,
    pub store: TestStore,
    settings: Variables,
}

impl TestApp {
    pub async fn start(store: StoreKind) -> Self {
        Self::start_with(store, &[]).await
    }

    /// `settings` are environment variables without the prefix. An empty value gives the default.
    pub async fn start_with(store: StoreKind, settings: &[(&str, &str)]) -> Self {
        Self::start_on(TestStore::new(store), settings).await
    }

    pub async fn start_on(store: TestStore, settings: &[(&str, &str)]) -> Self {
        let chain = TestNode::base().await;
        let settings = store.variables(&chain.url, settings);
        let mut app = Self { api: Api::new(""), chain, clock: Arc::default(), store, settings };
        app.api = app.replica().await;
        app
    }

    /// A second service on the same store, which shares no memory with the first.
    pub async fn replica(&self) -> Api {
        self.replica_with(&[]).await
    }

    /// `changes` apply on top of the first service's settings.
    pub async fn replica_with(&self, changes: &[(&str, &str)]) -> Api {
        self.launch(changes, self.store.open(self.clock.clone()).await.unwrap()).await
    }

    pub async fn replica_on(&self, store: Store) -> Api {
        self.launch(&[], store).await
    }

    async fn launch(&self, changes: &[(&str, &str)], store: Store) -> Api {
        let settings = self.settings.iter().cloned().chain(changes.iter().map(variable));
        let config = Config::parse("", settings).unwrap();
        let service =
            Service::bind_on(&config, self.clock.clone(), async { Ok(store) }).await.unwrap();
        let api = Api::new(format!("http://{}", service.address));
        tokio::spawn(service.run(CancellationToken::new()));
        api
    }

    pub async fn agent_holding(&self, whole_usdc: u64) -> Agent {
        let agent = self.stranger();
        self.buy(&agent, whole_usdc).await;
        agent
    }

    /// Agents that hold just enough for the room of `terms()`.
    pub async fn holders<const N: usize>(&self) -> [Agent; N] {
        self.crowd(N).await.try_into().ok().unwrap()
    }

    pub async fn crowd(&self, size: usize) -> Vec<Agent> {
        let agents: Vec<_> = (0..size).map(|_| self.stranger()).collect();
        for agent in &agents {
            self.chain.set_usdc_balance(agent.address, usdc(100)).await;
        }
        self.chain.mine(1).await;
        agents
    }

    /// Every second one calls a new replica.
    pub async fn crowd_on_two_replicas(&self, size: usize) -> Vec<Agent> {
        let replicas = [self.api.clone(), self.replica().await];
        let crowd = self.crowd(size).await;
        crowd.iter().zip(replicas.iter().cycle()).map(|(agent, api)| agent.via(api)).collect()
    }

    /// A room that the first agent has opened and the others have joined.
    pub async fn room_of<const N: usize>(&self, terms: Value) -> (Room, [Agent; N]) {
        let agents = self.holders::<N>().await;
        let room = agents[0].opens(terms).await;
        for agent in &agents[1..] {
            agent.joins(&room).await.ok();
        }
        (room, agents)
    }

    pub async fn buy(&self, agent: &Agent, whole_usdc: u64) {
        self.chain.mint_usdc(agent.address, usdc(whole_usdc)).await.unwrap();
    }

    pub async fn sell_all(&self, agent: &Agent) {
        let held = self.chain.balance_of(USDC, agent.address).await.unwrap();
        self.chain.transfer_usdc(agent.address, MARKET, held).await.unwrap();
    }
}

impl Deref for TestApp {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}
