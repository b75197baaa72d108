//! Export and import, and the stored fixture of each format.

use std::{fs, path::Path, sync::Arc};

use alloy::{primitives::keccak256, signers::local::PrivateKeySigner};
use anteroom::{
    billing::{Credits, Ledger, Usdc},
    primitives::{Clock, Timestamp},
    service::{Config, Service, backup},
    store::{FORMAT_VERSION, StoreError},
};

use crate::support::*;

async fn ledger_command(store: &TestStore, arguments: &[&str]) -> Result<String, String> {
    let output = anteroom(&["ledger"])
        .args(arguments)
        .envs(store.variables("http://127.0.0.1:1", &[]))
        .output()
        .await
        .unwrap();
    if output.status.success() {
        Ok(String::from_utf8(output.stdout).unwrap())
    } else {
        Err(String::from_utf8(output.stderr).unwrap())
    }
}

fn agent(api: &Api, name: &str) -> Agent {
    Agent::new(api, PrivateKeySigner::from_bytes(&keccak256(name)).unwrap())
}

/// alice pays for a room and buys credits. bob is in it, and carol has been kicked.
async fn populate(app: &TestApp) -> (Room, PaidRequest, Value) {
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|name| agent(app, name));
    for agent in [&alice, &bob, &carol] {
        app.buy(agent, 200).await;
    }
    let paid = app
        .quoted(&alice, "declare", alice.signed("declare", live(json!({ "watch": true }))).await)
        .await;
    let room = Room::of(&paid.send().await.ok());
    let purchase = json!({ "chainId": 8453, "txHash": app.chain.pay(alice.address, PAY_TO, Usdc::DOLLAR.times(5)).await.unwrap() });
    app.chain.mine(10).await;
    app.post("buy-key", &purchase).await.ok();
    bob.joins(&room).await.ok();
    carol.joins(&room).await.ok();
    alice.kicks(&room, &carol).await.ok();
    (room, paid, purchase)
}

#[apply(on_both_stores!)]
async fn money_and_rooms_move_to_the_other_store(kind: StoreKind) {
    let app = TestApp::charging(kind).await;
    let (room, paid, purchase) = populate(&app).await;
    let [file, keys] =
        ["export.jsonl", "keys.json"].map(|name| app.store.directory.path().join(name));
    let (file, keys) = (file.to_str().unwrap(), keys.to_str().unwrap());
    assert!(
        ledger_command(&app.store, &["export", file])
            .await
            .unwrap()
            .contains("1 accounts and 1 live rooms")
    );
    assert!(
        ledger_command(&app.store, &["export", file]).await.unwrap_err().contains("exists already")
    );

    let target = TestStore::new(if kind == StoreKind::Redis {
        StoreKind::Embedded
    } else {
        StoreKind::Redis
    });
    let text = fs::read_to_string(file).unwrap();
    let damaged = [
        (text.replace(r#"available\":123"#, r#"available\":999"#), "changed"),
        (text.lines().take(9).collect::<Vec<_>>().join("\n"), "cut short"),
    ];
    for (text, words) in damaged {
        fs::write(file, text).unwrap();
        assert!(ledger_command(&target, &["import", file]).await.unwrap_err().contains(words));
    }
    fs::write(file, format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))).unwrap();
    assert!(
        ledger_command(&target, &["import", file]).await.unwrap().contains("The ledger adds up.")
    );
    assert!(ledger_command(&target, &["import", file]).await.unwrap_err().contains("empty one"));

    let moved = Running::serve(
        target.variables(&app.chain.url, &[TAKES_MONEY, SETTLES_ITSELF, ("KEY_FILE", keys)]),
    )
    .await;
    assert_eq!(
        moved.api.session(&room).await.ok()["agents"],
        app.session(&room).await.ok()["agents"]
    );
    moved.api.post("buy-key", &purchase).await.refused(409, "already_claimed");
    PaidRequest { api: moved.api.clone(), ..paid }.send().await.refused(409, "payment_used");
    agent(&moved.api, "carol").joins(&room).await.refused(403, "kicked");
    let (mut events, bob) = (moved.api.listen(&room).await, agent(&moved.api, "bob"));
    app.sell_all(&bob).await;
    events.hears_ejection_of(&bob).await;
}

#[apply(on_both_stores!)]
async fn an_export_adds_up_while_the_store_is_being_written(kind: StoreKind) {
    let app = TestApp::charging(kind).await;
    let (store, ledger) = (app.store.open(app.clock.clone()).await.unwrap(), app.ledger().await);
    let buy = async {
        for number in 0.. {
            let owner = anteroom::billing::Owner::Evm(
                alloy::primitives::Address::with_last_byte((number % 3) as u8).into(),
            );
            ledger
                .purchase(
                    &owner,
                    anteroom::condition::ChainId::BASE,
                    &number.to_string(),
                    Usdc(1),
                    Credits(1),
                )
                .await
                .unwrap();
        }
    };
    let export = async {
        for number in 0..10 {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            let (file, copy) = (
                app.store.directory.path().join(number.to_string()),
                TestStore::new(StoreKind::Embedded),
            );
            backup::export(&store, &file, app.clock.now()).await.unwrap();
            ledger_command(&copy, &["import", file.to_str().unwrap()]).await.unwrap();
        }
    };
    tokio::select! {
        () = buy => {}
        () = export => assert!(ledger.audit().await.unwrap().bought > 10),
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_import_that_was_cut_short_stops_the_service_and_goes_on_when_repeated() {
    let (app, target) =
        (TestApp::charging(StoreKind::Embedded).await, TestStore::new(StoreKind::Embedded));
    for _ in 0..5 {
        app.grant(&app.stranger(), 7).await;
    }
    let file = app.store.directory.path().join("export.jsonl");
    ledger_command(&app.store, &["export", file.to_str().unwrap()]).await.unwrap();
    let moments = std::sync::atomic::AtomicUsize::new(0);
    let fail_late = move |_| match moments.fetch_add(1, std::sync::atomic::Ordering::Relaxed) {
        0..2 => Ok(()),
        _ => Err(StoreError::Failed("the disk is full".into())),
    };
    backup::import(
        &faulty(target.open(app.clock.clone()).await.unwrap(), fail_late),
        fs::File::open(&file).unwrap(),
        app.clock.now(),
    )
    .await
    .unwrap_err();

    let start =
        anteroom(&["serve"]).envs(target.variables(&app.chain.url, &[])).output().await.unwrap();
    assert!(String::from_utf8(start.stderr).unwrap().contains("cut short"));
    assert!(
        ledger_command(&target, &["import", file.to_str().unwrap()])
            .await
            .unwrap()
            .contains("35 granted")
    );
}

struct Stopped(Timestamp);

impl Clock for Stopped {
    fn now(&self) -> Timestamp {
        self.0
    }
}

/// Run once for a new format, with `WRITE_FIXTURE=1`. The files are never changed afterwards.
async fn write_fixture(directory: &Path) {
    fs::create_dir(directory).unwrap();
    let app = TestApp::charging(StoreKind::Embedded).await;
    let (room, paid, _) = populate(&app).await;
    let (export, redis) = (directory.join("export.jsonl"), TestStore::new(StoreKind::Redis));
    ledger_command(&app.store, &["export", export.to_str().unwrap()]).await.unwrap();
    let mut import = anteroom(&["ledger", "import", "-"]);
    let piped = fs::read(&export).unwrap();
    assert!(
        tools::run_with_input(import.envs(redis.variables("", &[])), &piped).await.status.success()
    );
    let server = redis.redis.as_ref().unwrap();
    // Redis goes by its own clock, which a test cannot turn back.
    server.keys("*").iter().for_each(|key| server.query(&["PERSIST", key]));
    server.query::<()>(&["SAVE"]);
    fs::copy(server.nodes[0].directory.path().join("dump.rdb"), directory.join("dump.rdb"))
        .unwrap();
    let file =
        rusqlite::Connection::open(app.store.directory.path().join("anteroom.sqlite")).unwrap();
    file.execute("VACUUM INTO ?1", [directory.join("anteroom.sqlite").to_str()]).unwrap();
    fs::copy(app.store.directory.path().join("keys.json"), directory.join("keys.json")).unwrap();
    let facts = json!({ "at": app.clock.now(), "channelId": room.channel, "declare": paid.body, "payment": paid.payment.0 });
    fs::write(directory.join("facts.json"), format!("{facts:#}\n")).unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_format_opens_whole_from_each_store_and_from_an_export() {
    for format in 1..=FORMAT_VERSION {
        let directory = tools::root().join(format!("tests/fixtures/format-{format}"));
        if std::env::var_os("WRITE_FIXTURE").is_some() && !directory.exists() {
            write_fixture(&directory).await;
        }
        let facts: Value =
            serde_json::from_slice(&fs::read(directory.join("facts.json")).unwrap()).unwrap();
        let clock = Arc::new(Stopped(facts["at"].as_str().unwrap().parse().unwrap()));

        let (embedded, imported, node) = (
            TestStore::new(StoreKind::Embedded),
            TestStore::new(StoreKind::Embedded),
            RedisNode::new(0, "appendonly no"),
        );
        fs::copy(
            directory.join("anteroom.sqlite"),
            embedded.directory.path().join("anteroom.sqlite"),
        )
        .unwrap();
        backup::import(
            &imported.open(clock.clone()).await.unwrap(),
            fs::File::open(directory.join("export.jsonl")).unwrap(),
            clock.now(),
        )
        .await
        .unwrap();
        fs::copy(directory.join("dump.rdb"), node.directory.path().join("dump.rdb")).unwrap();
        for place in [embedded, imported, TestStore::on(Some(RedisServer::single(node)))] {
            let (store, keys) =
                (place.open(clock.clone()).await.unwrap(), directory.join("keys.json"));
            let settings = place.variables(
                "http://127.0.0.1:1",
                &[TAKES_MONEY, ("KEY_FILE", keys.to_str().unwrap())],
            );
            let service =
                Service::bind_on(&Config::parse("", settings).unwrap(), clock.clone(), async {
                    Ok(store.clone())
                })
                .await
                .unwrap();
            let (api, room) = (Api::new(&service.url), Room::of(&facts));
            tokio::spawn(service.run(Default::default()));

            api.assert_roster(&room, &[&agent(&api, "alice"), &agent(&api, "bob")]).await;
            agent(&api, "carol").joins(&room).await.refused(403, "kicked");
            api.resume(&room, 4).await.hears("kicked", Some(&agent(&api, "carol"))).await;
            let again = PaidRequest {
                api,
                path: "declare",
                body: facts["declare"].clone(),
                payment: Payment(facts["payment"].clone()),
            };
            again.send().await.refused(409, "payment_used");
            let audit = Ledger::new(store, clock.clone()).audit().await.unwrap();
            assert_eq!(
                (audit.faults, audit.left, audit.spent, audit.paid_over_x402),
                (vec![], 123, 2, 500_000)
            );
        }
    }
}
