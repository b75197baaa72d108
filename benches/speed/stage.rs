//! A release binary, and callers that do little besides calling.

use anteroom::{
    billing::{Credits, Ledger},
    client::{Client, Reader},
    primitives::SystemClock,
};

use crate::{measure::Process, support::*};

pub const UNLIMITED: &str = "1000000000";

pub struct Stage {
    pub service: Running,
    pub store: TestStore,
    pub settings: Vec<(String, String)>,
    pub reader: Reader,
}

impl Stage {
    pub async fn embedded(node_url: &str, more: &[(&str, &str)]) -> Self {
        Self::on(TestStore::new(StoreKind::Embedded), node_url, more).await
    }

    pub async fn on(store: TestStore, node_url: &str, more: &[(&str, &str)]) -> Self {
        // One address makes all the calls, so the limits are counted but never reached.
        let limits = ["CHALLENGES", "PAID_CALLS", "UNSIGNED_CALLS"]
            .map(|it| format!("LIMITS__{it}_PER_MINUTE"));
        let limits = limits.each_ref().map(|name| (name.as_str(), UNLIMITED));
        let settings = store.variables(node_url, &[&limits, more].concat());
        let service = Running::serve(settings.clone()).await;
        let reader = Reader::new(service.api.url.parse().unwrap()).unwrap();
        Self { service, store, settings, reader }
    }

    pub fn process(&self) -> Process {
        process_of(&self.service)
    }

    pub fn client(&self, agent: &Agent) -> Client {
        Client::new(self.reader.clone(), agent.signer.clone())
    }

    /// Wallets that hold a million USDC.
    pub async fn holders(&self, node: &TestNode, count: usize) -> Vec<Agent> {
        let agents = strangers(&self.service.api, count);
        for agent in &agents {
            node.set_usdc_balance(agent.address, usdc(1_000_000)).await;
        }
        node.mine(1).await;
        agents
    }

    pub async fn grant(&self, agents: &[Agent]) {
        let clock = std::sync::Arc::new(SystemClock);
        let ledger = Ledger::new(self.store.open(clock.clone()).await.unwrap(), clock);
        for agent in agents {
            ledger.grant(agent.address.into(), Credits(100_000_000), None).await.unwrap();
        }
    }
}

pub fn process_of(running: &Running) -> Process {
    Process(running.id().parse().unwrap())
}

pub fn strangers(api: &Api, count: usize) -> Vec<Agent> {
    (0..count).map(|_| api.stranger()).collect()
}

/// The settings for a stand-in that meets every condition, and keeps no record.
pub async fn insumer() -> (Upstream, String) {
    let upstream = Upstream::start().await;
    upstream.world().is_plain = true;
    let jwks_url = format!("{}/jwks.json", upstream.url);
    (upstream, jwks_url)
}

/// The length of a 200's body, which is read and not parsed.
pub async fn served(request: reqwest::RequestBuilder) -> usize {
    let answer = request.send().await.unwrap();
    let (status, body) = (answer.status(), answer.bytes().await.unwrap());
    assert!(
        status == 200 && !body.starts_with(br#"{"valid":false"#),
        "{status} {:.300}",
        String::from_utf8_lossy(&body)
    );
    body.len()
}

pub async fn join(agent: &Agent, room: &Room, path: &str) -> usize {
    served(agent.api.request(path).json(&agent.join_body(room).await)).await
}

/// Two challenges, a declare and a join.
pub async fn handshake(agents: &[Agent], number: usize) -> Room {
    let room = agents[number % agents.len()].opens(terms(json!({}))).await;
    join(&agents[(number + 1) % agents.len()], &room, "join").await;
    room
}

pub async fn read(api: &Api, session: impl std::fmt::Display) -> usize {
    served(api.http.get(format!("{}/api/skyeskiff/session?id={session}", api.url))).await
}

pub fn any_of<T>(items: &[T]) -> &T {
    &items[rand::random_range(0..items.len())]
}
