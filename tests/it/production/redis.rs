//! One server, Sentinel and Cluster, and what each must promise.

use std::sync::{Arc, Once};

use parking_lot::Mutex;

use crate::support::*;

fn on(settings: &str) -> TestStore {
    TestStore::on(Some(RedisServer::single(RedisNode::new(0, settings))))
}

async fn start_error(store: &TestStore, settings: &[(&str, &str)]) -> String {
    let output = anteroom(&["serve"])
        .envs(store.variables("http://127.0.0.1:1", settings))
        .output()
        .await
        .unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

fn has_waitaof() -> bool {
    let version: String = RedisNode::new(0, "").started().info("redis_version").unwrap();
    !version.starts_with("7.0.")
}

#[tokio::test]
async fn a_redis_that_could_lose_a_write_stops_a_charging_service_and_warns_a_free_one() {
    let rows = [
        ("maxmemory-policy volatile-lru", "`maxmemory-policy noeviction`"),
        ("appendonly no", "`appendonly yes`"),
        ("appendfsync no", "`appendfsync always`"),
        ("no-appendfsync-on-rewrite yes", "`no-appendfsync-on-rewrite no`"),
    ];
    for (setting, remedy) in rows {
        let store = on(setting);
        assert!(start_error(&store, &[TAKES_MONEY]).await.contains(remedy), "{setting}");
        assert!(
            Running::serve(store.variables("http://127.0.0.1:1", &[]))
                .await
                .output()
                .contains(remedy)
        );
    }
}

/// Which half runs depends on the Redis that is installed, or named in `TEST_REDIS_SERVER`.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_flush_each_second_serves_only_with_waitaof() {
    let store = on("appendfsync everysec");
    if !has_waitaof() {
        return assert!(start_error(&store, &[TAKES_MONEY]).await.contains("`appendfsync always`"));
    }
    let app = TestApp::start_on(store, &[TAKES_MONEY]).await;
    app.payer_with_credits(1).await.opens(terms(json!({}))).await;
    let calls: String = app.store.redis.as_ref().unwrap().query(&["INFO", "commandstats"]);
    assert!(calls.contains("cmdstat_waitaof"));
}

#[tokio::test]
async fn a_url_that_does_not_fit_is_explained_without_its_password() {
    let (store, cluster) = (TestStore::new(StoreKind::Embedded), RedisServer::cluster());
    let plain = cluster.url.split('?').next().unwrap().replace("+cluster", "");
    let rows = [
        (plain.clone(), "redis+cluster"),
        (plain.replace(REDIS_PASSWORD, "wrong-5ecret"), "WRONGPASS"),
        (format!("{plain}?replica=1"), "`replica`"),
        (plain.replace("redis:", "redis+sentinel:"), "its path"),
        (plain.replace("redis:", "redis+ring:"), "its scheme"),
    ];
    for (url, words) in rows {
        let error = start_error(&store, &[("STORE", &url)]).await;
        assert!(error.contains(words) && !error.contains("5ecret"), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn redis_is_reached_over_tls_with_a_password() {
    let (directory, port) = (tempfile::tempdir().unwrap(), spare_port());
    let path = tools::certificates(directory.path());
    let settings = format!(
        "tls-port {port}\ntls-cert-file {}\ntls-key-file {}\ntls-auth-clients no\nrequirepass {REDIS_PASSWORD}",
        path("server.crt"),
        path("server.key")
    );
    let url = format!("rediss://:{REDIS_PASSWORD}@localhost:{port}");
    let server = RedisServer {
        url: format!("{url}?ca_file={}", path("ca.crt")),
        ..RedisServer::single(RedisNode::new(0, &settings))
    };
    let app = TestApp::start_on(TestStore::on(Some(server)), &[]).await;
    let (room, [alice, bob]) = app.room_of(live(json!({}))).await;
    app.assert_roster(&room, &[&alice, &bob]).await;
    assert!(start_error(&app.store, &[("STORE", &url)]).await.contains("certificate"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_write_that_no_replica_has_is_not_acknowledged_however_often_it_is_asked_about() {
    let primary = RedisNode::new(spare_port(), "");
    let mut replica =
        RedisNode::new(spare_port(), &format!("replicaof 127.0.0.1 {}", primary.port));
    let app = TestApp::start_on(TestStore::on(Some(RedisServer::single(primary))), &[]).await;
    let (room, [alice, bob]) = app.room_of(live(json!({}))).await;
    // It comes after the service has connected.
    replica.resume();
    let waits = || app.store.redis.as_ref().unwrap().query::<String>(&["INFO", "commandstats"]);
    eventually(async || {
        waits().contains("cmdstat_wait:")
            && replica.info("master_link_status") == Some("up".to_owned())
    })
    .await;
    let replica = Arc::new(Mutex::new(replica));
    let (doomed, once) = (replica.clone(), Once::new());
    let store = faulty(app.store.open(app.clock.clone()).await.unwrap(), move |_| {
        once.call_once(|| doomed.lock().kill());
        Ok(())
    });
    let api = app.replica_on(store).await;
    let body = bob
        .via(&api)
        .signed("leave", json!({ "action": "leave", "channelId": room.channel }))
        .await;
    let leave = || Reply::to(api.request("session").header("Idempotency-Key", "1").json(&body));

    leave().await.refused(503, "store_unavailable");
    app.assert_roster(&room, &[&alice]).await;
    leave().await.refused(503, "store_unavailable");
    let backup = app.store.directory.path().join("backup");
    let mut export = anteroom(&["ledger", "export", backup.to_str().unwrap()]);
    assert!(export.envs(app.store.variables("", &[])).output().await.unwrap().status.success());
    replica.lock().resume();
    eventually(async || leave().await.status == 200).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_redis_that_turns_unfit_or_loses_its_data_is_refused() {
    let store = on("");
    let service = Running::serve(store.variables("http://127.0.0.1:1", &[TAKES_MONEY])).await;
    let (app, redis) = (&service.api, store.redis.as_ref().unwrap());
    let becomes =
        async |status| eventually(async || app.get("/readyz").await.status == status).await;

    redis.query::<()>(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"]);
    becomes(503).await;
    redis.query::<()>(&["CONFIG", "SET", "maxmemory-policy", "noeviction"]);
    becomes(200).await;
    redis.query::<()>(&["FLUSHALL"]);
    becomes(503).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_removal_outlives_the_primary_under_sentinel() {
    let mut app = TestApp::start_on(TestStore::on(Some(RedisServer::with_sentinels())), &[]).await;
    let (room, [alice, bob, carol]) = app.room_of(live(json!({}))).await;
    let session = app.session_id(&room).await;
    alice.kicks(&room, &bob).await.ok();
    let redis = app.store.redis.as_mut().unwrap();
    let first = redis.primary();
    redis.nodes[first].kill();

    app.read(&session).await.refused(503, "store_unavailable");
    app.get("/readyz").await.refused(503, "store_unavailable");
    eventually(async || app.get("/readyz").await.status == 200).await;
    app.assert_roster(&room, &[&alice, &carol]).await;
    eventually(async || alice.kicks(&room, &carol).await.status != 503).await;
    app.assert_roster(&room, &[&alice]).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_redis_that_hangs_gives_503_and_is_used_again_when_it_wakes() {
    let app = TestApp::start_on(on(""), &[]).await;
    let (room, [alice, bob]) = app.room_of(live(json!({}))).await;
    let (session, node) =
        (app.session_id(&room).await, &app.store.redis.as_ref().unwrap().nodes[0]);
    let process: String = node.info("process_id").unwrap();
    signal("STOP", &process);
    let (first, second) = (app.read(&session).await, app.read(&session).await);
    signal("CONT", &process);
    first.refused(503, "store_unavailable");
    second.refused(503, "store_unavailable");

    eventually(async || app.read(&session).await.status == 200).await;
    node.query::<()>(&["SCRIPT", "FLUSH"]);
    eventually(async || alice.kicks(&room, &bob).await.status == 200).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_room_is_followed_while_its_slot_moves_to_another_node() {
    let app = TestApp::start_on(TestStore::on(Some(RedisServer::cluster())), &[]).await;
    let (room, [alice, bob, carol]) = app.room_of(live(json!({}))).await;
    let (nodes, pattern) =
        (&app.store.redis.as_ref().unwrap().nodes, format!("*{}*", app.session_id(&room).await));
    let keys_on = |node: &RedisNode| node.query::<Vec<String>>(&["KEYS", &pattern]);
    let from = nodes.iter().position(|node| !keys_on(node).is_empty()).unwrap();
    let (from, to, keys) = (&nodes[from], &nodes[(from + 1) % 3], keys_on(&nodes[from]));
    let slot = from.query::<u16>(&["CLUSTER", "KEYSLOT", &keys[0]]).to_string();
    let [from_id, to_id] = [from, to].map(|node| node.query::<String>(&["CLUSTER", "MYID"]));

    to.query::<()>(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &from_id]);
    from.query::<()>(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &to_id]);
    let port = to.port.to_string();
    let migrate = ["MIGRATE", "127.0.0.1", &port, "", "0", "5000", "AUTH", REDIS_PASSWORD, "KEYS"];
    from.query::<()>(&Vec::from_iter(migrate.into_iter().chain(keys.iter().map(String::as_str))));
    app.assert_roster(&room, &[&alice, &bob, &carol]).await;

    for node in [to, from] {
        node.query::<()>(&["CLUSTER", "SETSLOT", &slot, "NODE", &to_id]);
    }
    alice.kicks(&room, &bob).await.ok();
    app.assert_roster(&room, &[&alice, &carol]).await;
}
