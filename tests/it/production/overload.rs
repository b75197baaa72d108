//! More than the service can take.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::JoinSet,
};

use crate::support::*;

async fn connect(api: &Api, sent: impl AsRef<[u8]>) -> TcpStream {
    let mut stream = TcpStream::connect(api.url.replace("http://", "")).await.unwrap();
    stream.write_all(sent.as_ref()).await.ok();
    stream
}

async fn answer_on(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.ok();
    answer
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn past_its_checks_it_refuses_checks_for_free_and_still_removes() {
    let app = TestApp::start_with(StoreKind::Embedded, &[("LIMITS__MAX_CHECKS", "1")]).await;
    let (room, [alice, bob]) = app.room_of(live(json!({}))).await;
    let [slow, turned_away] = app.holders().await;
    let body = turned_away.join_body(&room).await;

    let meanwhile = async {
        assert_eq!(
            app.post("join", &body).await.refused(503, "overloaded").headers["retry-after"],
            "2"
        );
        alice.kicks(&room, &bob).await.ok();
    };
    app.chain.hold_next("eth_call").during(slow.joins(&room), meanwhile).await.ok();
    app.post("join", &body).await.ok();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_large_reverify_counts_as_several_checks() {
    let app = TestApp::start_with(StoreKind::Embedded, &[("LIMITS__MAX_CHECKS", "3")]).await;
    let (room, [alice, bob, ..]) = app.room_of::<4>(live(json!({}))).await;
    let body = bob.reverify_body(&room).await;

    let meanwhile = async { app.post("session", &body).await.refused(503, "overloaded") };
    app.chain.hold_next("eth_call").during(alice.reverifies(&room), meanwhile).await.ok();
    app.post("session", &body).await.ok();
}

#[tokio::test]
async fn many_requesters_together_can_store_only_so_much() {
    let settings = [
        ("TRUSTED_PROXIES", "127.0.0.1"),
        ("LIMITS__CHALLENGES_PER_MINUTE", "1"),
        ("LIMITS__UNSIGNED_CALLS_PER_MINUTE", "3"),
    ];
    let app = TestApp::start_with(StoreKind::Embedded, &settings).await;
    let body = json!({ "wallet": random_address(), "action": "join" });
    let ask = async |from: &str| {
        Reply::to(app.request("challenge").header("X-Forwarded-For", from).json(&body)).await.status
    };
    let mut statuses = Vec::new();
    for from in
        ["2001:db8::1", "2001:db8::2", "2001:db8::3", "2001:db8:1::1", "192.0.2.1", "192.0.2.2"]
    {
        statuses.push(ask(from).await);
    }
    assert_eq!(statuses, [200, 429, 429, 200, 200, 503]);
    app.clock.advance_secs(60);
    assert_eq!(ask("192.0.2.2").await, 200);
}

#[tokio::test]
async fn connections_are_bounded_and_a_slow_body_is_given_up() {
    let app = TestApp::start_with(StoreKind::Embedded, &[("LIMITS__MAX_CONNECTIONS", "1")]).await;
    let slow =
        connect(&app, "POST /api/skyeskiff/join HTTP/1.1\r\nContent-Length: 9\r\n\r\n{").await;
    let refusal = answer_on(connect(&app, "").await).await;
    let (head, body) = refusal.split_once("\r\n\r\n").unwrap();
    assert!(
        head.starts_with("HTTP/1.1 503")
            && serde_json::from_str::<Value>(body).unwrap()["error"]["code"] == "overloaded"
    );

    assert!(answer_on(slow).await.starts_with("HTTP/1.1 408"));
    eventually(async || {
        app.http.get(format!("{}/healthz", app.url)).send().await.is_ok_and(|it| it.status() == 200)
    })
    .await;
}

#[tokio::test]
async fn one_requester_cannot_hold_all_the_memory_for_requests() {
    let app = TestApp::start_with(StoreKind::Embedded, &[("TRUSTED_PROXIES", "127.0.0.1")]).await;
    let head = "POST /api/skyeskiff/join HTTP/1.1\r\nX-Forwarded-For: 192.0.2.1\r\nContent-Length: 262144\r\n\r\n";
    let _silent = join_all((0..20).map(|_| connect(&app, head))).await;

    let body =
        json!({ "wallet": random_address(), "action": "join", "padding": " ".repeat(20_000) });
    let ask =
        |from| Reply::to(app.request("challenge").header("X-Forwarded-For", from).json(&body));
    eventually(async || ask("192.0.2.1").await.status == 503).await;
    let other = ask("192.0.2.2").await;
    assert_eq!((other.status, &other.headers["connection"]), (200, &"close".parse().unwrap()));
}

/// The cap is on the process's data segment, which on Linux holds all that it allocates.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "make test-long"]
async fn at_ten_times_its_load_and_under_a_memory_cap_it_stays_up_and_recovers() {
    const MEMBERS: usize = 20;
    const STORM: Duration = Duration::from_secs(30);
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let app = TestApp::start(StoreKind::Embedded).await;
    let mut command = with_tools("sh");
    command.args(["-c", "ulimit -d 524288 && exec anteroom serve"]);
    let service =
        Running::start(command.envs(app.store.variables(&app.chain.url, &[TAKES_MONEY]))).await;
    let (api, mut rooms) = (&service.api, Vec::new());
    for _ in 0..32 {
        let agents: Vec<_> = app.crowd(MEMBERS).await.iter().map(|it| it.via(api)).collect();
        app.grant(&agents[0], 10_000_000).await;
        let room = agents[0].opens(live(json!({ "capacity": MEMBERS }))).await;
        join_all(agents[1..].iter().map(async |agent| agent.joins(&room).await.ok())).await;
        rooms.push((agents[0].clone(), api.session_id(&room).await));
    }
    // 0 stands for a connection that was refused or cut.
    let reverify = |(agent, session): (Agent, String)| async move {
        let post = async |path, body: Value| agent.api.request(path).json(&body).send().await.ok();
        let call = async {
            let challenge =
                post("challenge", json!({ "wallet": agent.wallet, "action": "reverify" })).await?;
            if challenge.status() != 200 {
                return Some(challenge.status().as_u16());
            }
            let body =
                with(agent.sign(&challenge.json().await.ok()?), json!({ "sessionId": session }));
            let answer = post("session", body).await?;
            let status = answer.status().as_u16();
            answer.bytes().await.ok().map(|_| status)
        };
        call.await.unwrap_or(0)
    };
    let calls_a_second = async || {
        let began = Instant::now();
        let steady = async |room: &(Agent, String)| {
            for _ in 0..10 {
                assert_eq!(reverify(room.clone()).await, 200);
            }
        };
        join_all(rooms.iter().map(steady)).await;
        (10 * rooms.len()) as f64 / began.elapsed().as_secs_f64()
    };
    let capacity = calls_a_second().await;

    let big_head = format!("GET / HTTP/1.1\r\nX: {}", "x".repeat(100_000));
    let big_body = format!(
        "POST /api/skyeskiff/declare HTTP/1.1\r\nContent-Length: 250000\r\n\r\n[{}",
        "0,".repeat(124_000)
    );
    let unread =
        format!("GET /api/skyeskiff/session?id={} HTTP/1.1\r\n\r\n", rooms[0].1).repeat(40);
    let (whole_head, mut stuck) = (format!("{big_head}\r\n\r\n"), Vec::new());
    for request in [&whole_head, &big_head, &big_body, &unread].into_iter().cycle().take(4000) {
        stuck.push(connect(api, request).await);
    }
    let (began, mut calls) = (Instant::now(), JoinSet::new());
    while began.elapsed() < STORM {
        while (calls.len() as f64) < began.elapsed().as_secs_f64() * capacity * 10.0 {
            calls.spawn(reverify(rooms[calls.len() % rooms.len()].clone()));
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let mut statuses = std::collections::BTreeMap::<_, u64>::new();
    calls.join_all().await.into_iter().for_each(|status| *statuses.entry(status).or_default() += 1);
    drop(stuck);

    let status = std::fs::read_to_string(format!("/proc/{}/status", service.id())).unwrap();
    let peak = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
    let afterwards = calls_a_second().await;
    println!(
        "{capacity:.0} re-verifies a second before, {afterwards:.0} after; in the storm {statuses:?}; {peak}"
    );
    assert!(
        statuses.contains_key(&200) && statuses.contains_key(&503) && !statuses.contains_key(&500)
    );
    app.audit().await;
}
