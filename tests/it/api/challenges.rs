use crate::support::*;

#[apply(on_both_stores!)]
async fn a_challenge_is_eip_4361_with_skyeskiffs_statement(store: StoreKind) {
    let settings = [
        ("PUBLIC_URL", "https://door.example"),
        ("TRUSTED_PROXIES", "127.0.0.1"),
        ("BILLING__FREE", "true"),
    ];
    let app = TestApp::start_with(store, &settings).await;
    let agent = app.stranger();

    let challenge = agent.challenge("join").await.ok();

    let (message, nonce) =
        (challenge["message"].as_str().unwrap(), challenge["nonce"].as_str().unwrap());
    let (text, times) = message.split_once("Issued At: ").unwrap();
    let expected = format!(
        "door.example wants you to sign in with your Ethereum account:\n{}\n\n\
         SkyeSkiff proof-of-control. Action: join\n\n\
         URI: https://door.example\nVersion: 1\nChain ID: 8453\nNonce: {nonce}\n",
        agent.address.to_checksum(None)
    );
    assert_eq!(text, expected);
    let (issued, expires) = times.split_once("\nExpiration Time: ").unwrap();
    let seconds = |time: &str| time.parse::<anteroom::primitives::Timestamp>().unwrap().secs();
    assert!(issued.ends_with(".000Z") && expires.ends_with(".000Z"));
    assert_eq!(
        (seconds(expires) - seconds(issued), &challenge["expiresInSec"]),
        (120, &json!(120))
    );
    assert_eq!(nonce.len(), 64);
}

#[tokio::test]
async fn the_strict_siwe_parser_reads_plain_and_bound_challenges() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let (room, [alice]) = app.room_of(terms(json!({}))).await;
    let bound = json!({ "wallet": alice.wallet, "action": "leave", "channelId": room.channel });
    let messages = [
        alice.challenge("declare").await.ok()["message"].clone(),
        app.post("challenge", &bound).await.ok()["message"].clone(),
    ];

    let parsed = tools::node("peers.js", "parseSiwe", &json!({ "messages": messages })).await;

    assert_eq!([parsed[0]["text"].clone(), parsed[1]["text"].clone()], messages);
    assert_eq!(
        format!(
            "{}://{}",
            parsed[0]["scheme"].as_str().unwrap(),
            parsed[0]["domain"].as_str().unwrap()
        ),
        app.url
    );
    assert_eq!(parsed[1]["resources"], json!([format!("urn:anteroom:channel:{}", room.channel)]));
}

#[apply(on_both_stores!)]
async fn a_challenge_works_once_whatever_form_its_signature_takes(store: StoreKind) {
    let app = TestApp::start(store).await;
    let [alice] = app.holders().await;
    let body = alice.signed("declare", terms(json!({}))).await;
    let signature: alloy::primitives::Signature =
        body["signature"].as_str().unwrap().parse().unwrap();
    let compact =
        with(body.clone(), json!({ "signature": alloy::hex::encode(signature.as_erc2098()) }));

    app.post("declare", &compact).await.ok();

    app.post("declare", &compact).await.refused(401, "invalid_challenge");
    app.post("declare", &body).await.refused(401, "invalid_challenge");
}

#[apply(on_both_stores!)]
async fn a_signed_refusal_spends_the_challenge_too(store: StoreKind) {
    let app = TestApp::start(store).await;
    let body = app.stranger().signed("declare", terms(json!({}))).await;

    app.post("declare", &body).await.not_met();

    app.post("declare", &body).await.refused(401, "invalid_challenge");
}

#[apply(on_both_stores!)]
async fn a_challenge_serves_one_wallet_and_one_action(store: StoreKind) {
    let app = TestApp::start(store).await;
    let [alice, bob] = app.holders().await;

    let for_join = alice.signed("join", terms(json!({}))).await;
    app.post("declare", &for_join).await.refused(401, "invalid_challenge").says("another action");

    let bobs_signature = bob.sign(&alice.challenge("declare").await.ok());
    app.post("declare", &terms(bobs_signature))
        .await
        .refused(401, "invalid_challenge")
        .says("another wallet");
}

#[apply(on_both_stores!)]
async fn a_wrong_or_missing_signature_is_a_401_and_spends_nothing(store: StoreKind) {
    let app = TestApp::start(store).await;
    let [alice, bob] = app.holders().await;
    let challenge = alice.challenge("declare").await.ok();
    let body = terms(alice.sign(&challenge));
    let attempts = [
        (json!({ "signature": bob.sign(&challenge)["signature"] }), "invalid_signature"),
        (json!({ "signature": "0x" }), "invalid_signature"),
        (json!({ "signature": "0x1234" }), "invalid_signature"),
        (json!({ "signature": "not hex" }), "invalid_signature"),
        (json!({ "signature": format!("0x{}", "ab".repeat(40_000)) }), "invalid_signature"),
        (json!({ "signature": null }), "signature_required"),
        (json!({ "nonce": null }), "signature_required"),
        (json!({ "nonce": "unknown" }), "invalid_challenge"),
    ];

    for (change, code) in attempts {
        app.post("declare", &with(body.clone(), change)).await.refused(401, code);
    }

    app.post("declare", &body).await.ok();
}

#[apply(on_both_stores!)]
async fn several_challenges_can_be_open_and_each_lasts_120_seconds(store: StoreKind) {
    let app = TestApp::start(store).await;
    let [alice] = app.holders().await;
    let first = alice.signed("declare", terms(json!({}))).await;
    let second = alice.signed("declare", terms(json!({}))).await;

    app.clock.advance_secs(110);
    app.post("declare", &first).await.ok();

    app.clock.advance_secs(10);
    app.post("declare", &second).await.refused(401, "invalid_challenge");
}

#[apply(on_both_stores!)]
async fn after_a_call_that_took_nothing_only_the_identical_body_may_retry(store: StoreKind) {
    let app = TestApp::start(store).await;
    let [alice] = app.holders().await;
    let body = alice.signed("declare", terms(json!({}))).await;
    app.chain.fail(Fault::Status(503));
    app.post("declare", &body).await.no_verdict();
    app.chain.recover();

    let altered = with(body.clone(), json!({ "capacity": 9 }));
    app.post("declare", &altered).await.refused(401, "invalid_challenge").says("another request");

    // Spacing does not make it another body.
    Reply::to(app.request("declare").body(format!("{body:#}"))).await.ok();
}

#[apply(on_both_stores!)]
async fn a_bound_challenge_serves_only_its_room(store: StoreKind) {
    let app = TestApp::start(store).await;
    let [alice, bob] = app.holders().await;
    let (wanted, other) = (alice.opens(live(json!({}))).await, alice.opens(live(json!({}))).await);
    let bound = async |action| {
        let request =
            json!({ "wallet": bob.wallet, "action": action, "channelId": wanted.channel });
        app.post("challenge", &request).await
    };

    let proof = bob.sign(&bound("join").await.ok());
    let join = async |room: &Room| {
        app.post("join", &with(proof.clone(), json!({ "channelId": room.channel }))).await
    };
    join(&other).await.refused(401, "invalid_challenge").says("another room");
    join(&wanted).await.ok();

    let proof = bob.sign(&bound("reverify").await.ok());
    let reverify = async |room| {
        app.post(
            "session",
            &with(proof.clone(), json!({ "sessionId": app.session_id(room).await })),
        )
        .await
    };
    reverify(&other).await.refused(401, "invalid_challenge");
    reverify(&wanted).await.ok();

    bound("declare").await.invalid("channelId");
}

#[apply(on_both_stores!)]
async fn a_bad_challenge_request_names_its_field(store: StoreKind) {
    let app = TestApp::start(store).await;
    let good = json!({ "wallet": app.stranger().wallet, "action": "join" });
    let cases = [
        ("wallet", json!("0x1234")),
        ("wallet", json!("vitalik.eth")),
        ("wallet", json!(format!("0x{}", "0".repeat(40)))),
        ("wallet", Value::Null),
        ("action", json!("admin")),
        ("action", Value::Null),
        ("channelId", json!("ch_1\n- https://evil.example")),
    ];
    for (field, value) in cases {
        app.post("challenge", &with(good.clone(), json!({ field: value }))).await.invalid(field);
    }
}
