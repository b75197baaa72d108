use anteroom::primitives::{Clock, Timestamp};
use sha2::{Digest, Sha256};

use crate::support::*;

#[apply(on_both_stores!)]
async fn a_room_opens_with_the_specs_defaults(store: StoreKind) {
    let app = TestApp::start(store).await;
    let [alice] = app.holders().await;

    let reply = alice.declares(terms(json!({}))).await;

    let room = Room::of(&reply.json);
    let expires_at: Timestamp = reply.json["expiresAt"].as_str().unwrap().parse().unwrap();
    assert!((3590..=3600).contains(&expires_at.since(app.clock.now()).as_secs()));
    let shared = json!({
        "channelId": "[channel]", "conditionsHash": "[hash]", "capacity": 2,
        "reverifyPolicy": "members", "expiresAt": "[time]",
    });
    assert_eq!(reply.masked(), shared);
    let status = json!({
        "status": "waiting", "agentsJoined": 1, "epoch": 1, "conditions": [holds(USDC, "100")],
        "jwksUrl": format!("{}/.well-known/jwks.json", app.url),
    });
    assert_eq!(app.status(&room).await.masked(), with(shared, status));
}

#[apply(on_both_stores!)]
async fn auto_start_gives_a_session_with_the_creator_alone(store: StoreKind) {
    let app = TestApp::start(store).await;
    let [alice] = app.holders().await;

    let declared =
        alice.declares(terms(json!({ "autoStart": true, "reverifyPolicy": "creator" }))).await.ok();

    let expected = json!({
        "valid": true,
        "agents": [{ "wallet": alice.wallet, "wallets": { "wallet": alice.wallet }, "attestation": "[receipt]" }],
        "conditions": [holds(USDC, "100")], "conditionsHash": "[hash]", "capacity": 2,
        "reverifyPolicy": "creator", "issuedAt": "[time]", "expiresAt": "[time]",
        "epoch": 2, "roster": "[jwt]",
        "jwksUrl": format!("{}/.well-known/jwks.json", app.url),
    });
    assert_eq!(app.read(declared["sessionId"].as_str().unwrap()).await.masked(), expected);
}

#[apply(on_both_stores!)]
async fn conditions_are_kept_and_hashed_as_sent(store: StoreKind) {
    let app = TestApp::start(store).await;
    let [alice] = app.holders().await;
    let sent = format!(
        r#"[{{"threshold":"0100.0","type":"token_balance","label":"</b> é \"x\"","contractAddress":"{USDC}","decimals":null,"chainId":8453}}]"#
    );
    let canonical = format!(
        r#"[{{"chainId":8453,"contractAddress":"{USDC}","decimals":null,"label":"</b> é \"x\"","threshold":"0100.0","type":"token_balance"}}]"#
    );

    let conditions: Value = serde_json::from_str(&sent).unwrap();
    let declared = alice.declares(json!({ "conditions": conditions })).await.ok();

    assert_eq!(declared["conditionsHash"], format!("0x{:x}", Sha256::digest(canonical)));
    let from_store = app.replica().await.status(&Room::of(&declared)).await;
    assert!(from_store.text.contains(&sent), "{}", from_store.text);
}

#[apply(on_both_stores!)]
async fn a_creator_who_does_not_qualify_gets_a_receipt_and_no_room(store: StoreKind) {
    let app = TestApp::start(store).await;

    let reply = app.agent_holding(99).await.declares(terms(json!({}))).await;

    assert_eq!(
        reply.json.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["pass", "attestation", "jwksUrl"]
    );
    assert_eq!(reply.not_met()["attestation"]["results"][0]["met"], false);
    let store = app.store.open(app.clock.clone()).await.unwrap();
    assert_eq!(store.engine().scan("room:", "head").await.unwrap(), []);
}

#[apply(on_both_stores!)]
async fn a_bad_field_is_named_before_the_signature_is_looked_at(store: StoreKind) {
    let app = TestApp::start(store).await;
    let [alice] = app.holders().await;
    let body = alice.signed("declare", terms(json!({}))).await;
    let condition =
        |change| json!({ "conditions": [holds(USDC, "1"), with(holds(USDC, "1"), change)] });
    let cases = [
        ("conditions", json!({ "conditions": null })),
        ("conditions", json!({ "conditions": [] })),
        ("conditions", json!({ "conditions": vec![holds(USDC, "1"); 11] })),
        ("conditions[0]", json!({ "conditions": ["token_balance"] })),
        ("capacity", json!({ "capacity": 1 })),
        ("capacity", json!({ "capacity": 10_001 })),
        ("capacity", json!({ "capacity": 2.5 })),
        ("capacity", json!({ "capacity": "3" })),
        ("expiresIn", json!({ "expiresIn": 59 })),
        ("expiresIn", json!({ "expiresIn": 2_592_001 })),
        ("expiresIn", json!({ "expiresIn": -1 })),
        ("autoStart", json!({ "autoStart": "yes" })),
        ("reverifyPolicy", json!({ "reverifyPolicy": "anyone" })),
        ("allow", json!({ "allow": [] })),
        ("allow[1]", json!({ "allow": [alice.wallet, "bob"] })),
        ("alow", json!({ "alow": [alice.wallet] })),
        ("xrplWallet", json!({ "xrplWallet": "rHb9CJAWyB4rj91VRWn96DkukG4bwdtyTh" })),
        ("conditions[1].type", condition(json!({ "type": "vibes" }))),
        ("conditions[1].type", condition(json!({ "type": null }))),
        ("conditions[1].threshold", condition(json!({ "threshold": 100 }))),
        ("conditions[1].threshold", condition(json!({ "threshold": "1e3" }))),
        ("conditions[1].threshold", condition(json!({ "threshold": "0" }))),
        ("conditions[1].threshold", condition(json!({ "threshold": null }))),
        ("conditions[1].treshold", condition(json!({ "treshold": "1000" }))),
        ("conditions[1].contractAddress", condition(json!({ "contractAddress": "USDC" }))),
        ("conditions[1].chainId", condition(json!({ "chainId": "bitcoin" }))),
        ("conditions[1].chainId", condition(json!({ "chainId": 1 }))),
        ("conditions[1]", condition((0..2000).map(|key| (key.to_string(), Value::Null)).collect())),
        ("conditions[1].label", condition(json!({ "label": "x".repeat(101) }))),
    ];

    for (field, change) in cases {
        let unsigned = with(with(body.clone(), change), json!({ "signature": "0x00" }));
        app.post("declare", &unsigned).await.invalid(field);
    }

    assert_eq!(app.chain.take_requests(), [""; 0]);
    app.post("declare", &body).await.ok();
}

#[apply(on_both_stores!)]
async fn the_limits_themselves_are_allowed(store: StoreKind) {
    let app = TestApp::start(store).await;
    let [alice] = app.holders().await;
    let conditions = vec![holds(USDC, "1"); 10];

    alice
        .declares(json!({ "conditions": conditions, "capacity": 10_000, "expiresIn": 2_592_000 }))
        .await
        .ok();
    alice.declares(terms(json!({ "capacity": 2, "expiresIn": 60 }))).await.ok();
}

#[apply(on_both_stores!)]
async fn a_room_ends_when_its_time_is_up(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob]) = app.room_of(live(json!({ "expiresIn": 100 }))).await;
    let session = app.session_id(&room).await;
    app.clock.advance_secs(90);
    let reverify = alice.reverify_body(&room).await;

    app.clock.advance_secs(10);

    assert_eq!(app.read(&session).await.ok(), json!({ "valid": false }));
    app.status(&room).await.refused(404, "room_not_found");
    app.post("session", &reverify).await.refused(404, "room_not_found");
    app.stranger().joins(&room).await.refused(404, "room_not_found");
    alice.kicks(&room, &bob).await.refused(404, "room_not_found");
    bob.leaves(&room).await.refused(404, "room_not_found");
}

#[apply(on_both_stores!)]
async fn nothing_of_a_room_is_kept_past_its_end(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob, _]) = app.room_of(live(json!({ "expiresIn": 100 }))).await;
    alice.kicks(&room, &bob).await.ok();
    app.stranger().joins(&room).await.not_met();
    alice.challenge("leave").await.ok();

    if let Some(redis) = &app.store.redis {
        let keys = redis.keys("anteroom:*:*:*");
        assert!(keys.len() >= 8, "{keys:?}");
        for key in keys {
            assert!((1..=120).contains(&redis.query::<i64>(&["TTL", &key])), "{key}");
        }
    } else {
        let file =
            rusqlite::Connection::open(app.store.directory.path().join("anteroom.sqlite")).unwrap();
        let rows = || {
            file.query_row("SELECT count(*) FROM records WHERE partition != 'service'", [], |row| {
                row.get::<_, u32>(0)
            })
            .unwrap()
        };
        assert!(rows() >= 7);
        app.clock.advance_secs(100);
        // A service sweeps as it starts, and then twice a minute.
        app.replica().await;
        eventually(async || rows() == 0).await;
        let files = || {
            ["anteroom.sqlite", "anteroom.sqlite-wal"]
                .map(|name| app.store.directory.path().join(name))
        };
        // Read by another process: closing a handle here would drop this one's locks on the file.
        let grep = || {
            std::process::Command::new("grep").args(["-qa", &alice.wallet]).args(files()).status()
        };
        eventually(async || grep().unwrap().code() == Some(1)).await;
    }
}

#[tokio::test]
async fn a_service_without_channels_says_what_it_lacks() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let (room, [alice]) = app.room_of(live(json!({}))).await;
    let lack = if cfg!(feature = "slim") { "[channels]" } else { "Cargo feature `slim`" };
    let slim = json!({ "slim": { "participant": "org/agents/alice" } });
    alice.declares(terms(slim.clone())).await.invalid("slim").says(lack);
    app.post("join", &with(app.stranger().join_body(&room).await, slim))
        .await
        .invalid("slim")
        .says(lack);
}
