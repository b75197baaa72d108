//! Beside the Node baseline. Each has a Redis of its own, with the same durable settings.

use crate::{measure::*, stage::*, support::*};

fn redis() -> (RedisServer, Process) {
    let node = RedisNode::new(spare_port(), "auto-aof-rewrite-percentage 0");
    let server = RedisServer {
        url: format!("redis://127.0.0.1:{}", node.port),
        ..RedisServer::single(node)
    };
    let process = Process(server.nodes[0].info("process_id").unwrap());
    (server, process)
}

pub async fn run() {
    let ((upstream, jwks_url), (our_redis, ours), (their_redis, theirs)) =
        (insumer().await, redis(), redis());
    let stage = Stage::on(
        TestStore::on(Some(our_redis)),
        "http://127.0.0.1:1",
        &upstream.settings(&jwks_url),
    )
    .await;
    let (config, address) =
        (tempfile::NamedTempFile::new().unwrap(), format!("127.0.0.1:{}", spare_port()));
    let text = format!(
        "listen = '{address}'\npublic_url = 'http://{address}'\nstore = '{}'\n\
         [limits]\nchallenges_per_minute = {UNLIMITED}\npaid_calls_per_minute = {UNLIMITED}\n\
         [attester]\nurl = '{}'\njwks_url = '{jwks_url}'\napi_key = '{API_KEY}'",
        their_redis.url, upstream.url
    );
    std::fs::write(&config, text).unwrap();
    let mut node = with_tools("node");
    let node = Running::until(
        node.arg(tools::installed("benches/baseline/server.mjs")).arg(config.path()),
        "",
    )
    .await;
    let (our_api, their_api) = (&stage.service.api, &Api::new(format!("http://{address}")));
    eventually(async || {
        their_api.http.get(format!("{}/healthz", their_api.url)).send().await.is_ok()
    })
    .await;
    let (ours, theirs) = ([stage.process(), ours], [process_of(&node), theirs]);
    let (our_agents, their_agents) = (strangers(our_api, 256), strangers(their_api, 256));

    let [anteroom, baseline] = compare([
        Work::new("handshake", &ours, 1500, &async |it| drop(handshake(&our_agents, it).await)),
        Work::new("handshake, baseline", &theirs, 1000, &async |it| {
            drop(handshake(&their_agents, it).await)
        }),
    ])
    .await;
    println!("=> {:.2} times less CPU", baseline.cpu_us / anteroom.cpu_us);

    const FIRST_READS: usize = 1000;
    let sessions = async |api: &Api, agents| {
        many(Work::total(FIRST_READS), async |it| {
            api.session_id(&handshake(agents, it).await).await
        })
        .await
    };
    let (our_sessions, their_sessions) =
        (sessions(our_api, &our_agents).await, sessions(their_api, &their_agents).await);
    let [first, their_first, again, their_again] = compare([
        Work::new("session read, each room's first", &ours, FIRST_READS, &async |it| {
            _ = read(our_api, &our_sessions[it]).await
        }),
        Work::new("the same, baseline", &theirs, FIRST_READS, &async |it| {
            _ = read(their_api, &their_sessions[it]).await
        }),
        Work::new("session read, of 500 rooms", &ours, 20_000, &async |_| {
            _ = read(our_api, any_of(&our_sessions[..500])).await
        }),
        Work::new("the same, baseline", &theirs, 10_000, &async |_| {
            _ = read(their_api, any_of(&their_sessions[..500])).await
        }),
    ])
    .await;
    let (first, again) = (their_first.cpu_us / first.cpu_us, their_again.cpu_us / again.cpu_us);
    println!("=> {again:.2} times less CPU, and {first:.2} times for a first read");
}
