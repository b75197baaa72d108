//! The client of InsumerAPI, against a stand-in that also errs and lies.

use std::time::Duration;

use anteroom::primitives::Timestamp;

use crate::support::{Behaviour::*, *};

async fn start() -> (Upstream, TestApp) {
    Upstream::with_app(StoreKind::Embedded).await
}

#[apply(on_both_stores!)]
async fn conditions_go_out_unchanged_and_receipts_come_back_byte_for_byte(store: StoreKind) {
    let (upstream, app) = Upstream::with_app(store).await;
    let conditions = json!([
        with(holds(USDC, "100"), json!({ "label": "Members" })),
        { "type": "of_the_future", "chainId": 1, "novel": { "b": 1, "a": [true] } },
    ]);
    let (room, [alice, bob]) = app.room_of(live(json!({ "conditions": conditions }))).await;

    let session = app.session(&room).await;

    let asked = json!({ "wallet": alice.wallet, "conditions": conditions, "format": "jwt" });
    assert_eq!(upstream.world().requests[0].to_string(), asked.to_string());
    assert!(upstream.world().receipts.iter().all(|receipt| session.text.contains(receipt)));
    assert_eq!(session.json["jwksUrl"], format!("{}/jwks.json", upstream.url));

    upstream.world().poor.insert(bob.wallet.clone());
    let reverified = alice.reverifies(&room).await;
    assert!(upstream.world().receipts[2..].iter().all(|receipt| reverified.text.contains(receipt)));
    reverified.ejects(&[&bob]);
    bob.joins(&room).await.not_met();
    assert_eq!((upstream.world().jwks_fetches, app.chain.take_requests().len()), (1, 0));
}

#[tokio::test]
async fn v1_receipts_and_those_without_a_post_quantum_signature_count() {
    let (upstream, app) = start().await;

    upstream.world().uses_v1 = true;
    app.stranger()
        .declares(json!({ "conditions": [holds(USDC, "0.5"), holds(USDC, "100")] }))
        .await
        .ok();

    upstream.world().behaviour =
        Tampers(|it| it.as_object_mut().unwrap().retain(|key, _| !key.starts_with("pq")));
    app.stranger().declares(terms(json!({}))).await.ok();
}

fn shift_times(draft: &mut Value, seconds: i64) {
    for field in ["attestedAt", "expiresAt"] {
        let time: Timestamp = draft["attestation"][field].as_str().unwrap().parse().unwrap();
        draft["attestation"][field] = json!(Timestamp::from_millis(time.millis() + seconds * 1000));
    }
}

fn evaluated(draft: &mut Value) -> &mut Value {
    &mut draft["attestation"]["results"][0]["evaluatedCondition"]
}

fn flip_near_end(text: &mut Value) {
    let mut chars: Vec<char> = text.as_str().unwrap().chars().collect();
    let at = chars.len() - 20;
    chars[at] = if chars[at] == 'Q' { 'R' } else { 'Q' };
    *text = String::from_iter(chars).into();
}

#[tokio::test]
async fn no_error_and_no_lie_admits_or_ejects_anyone() {
    let (upstream, app) = start().await;
    let (room, [alice, bob]) = app.room_of(live(json!({}))).await;
    upstream.world().poor.insert(bob.wallet.clone());
    let cases = [
        ("a bad key", Fails(401, r#"{"ok":false,"error":{"code":401,"message":"Invalid key"}}"#)),
        ("no credits", Fails(402, r#"{"ok":false,"error":{"code":402}}"#)),
        ("the daily limit", Fails(429, "")),
        ("a failed read", Fails(503, r#"{"ok":false,"error":{"code":"rpc_failure"}}"#)),
        ("a page", Fails(200, "<html>Maintenance</html>")),
        ("no signature", Fails(200, r#"{"ok":true,"data":{"attestation":{"pass":true}}}"#)),
        ("another wallet", Lies(|it| it["sub"] = MARKET.to_string().into())),
        ("an old answer", Lies(|it| shift_times(it, -65))),
        ("an answer from the future", Lies(|it| shift_times(it, 65))),
        ("another threshold", Lies(|it| evaluated(it)["threshold"] = "1".into())),
        ("another threshold, as a number", Lies(|it| evaluated(it)["threshold"] = 1.into())),
        ("no threshold", Lies(|it| evaluated(it)["threshold"] = Value::Null)),
        ("another token", Lies(|it| evaluated(it)["contractAddress"] = NFT.to_string().into())),
        ("another chain", Lies(|it| evaluated(it)["chainId"] = 1.into())),
        ("another operator", Lies(|it| evaluated(it)["operator"] = "lt".into())),
        ("another type", Lies(|it| evaluated(it)["type"] = "nft_ownership".into())),
        ("no results", Lies(|it| it["attestation"]["results"] = json!([]))),
        ("no block", Lies(|it| it["attestation"]["results"][0]["blockNumber"] = Value::Null)),
        (
            "a contradiction",
            Lies(|it| it["attestation"]["pass"] = (it["attestation"]["pass"] == false).into()),
        ),
        ("a changed label", Tampers(|it| it["attestation"]["results"][0]["label"] = "x".into())),
        (
            "a longer life",
            Tampers(|it| it["attestation"]["expiresAt"] = "2999-01-01T00:00:00.000Z".into()),
        ),
        ("a bad sig", Tampers(|it| flip_near_end(&mut it["sig"]))),
        ("a bad jwt", Tampers(|it| flip_near_end(&mut it["jwt"]))),
        ("a bad pqSig", Tampers(|it| flip_near_end(&mut it["pqSig"]))),
        ("a bad pqJwt", Tampers(|it| flip_near_end(&mut it["pqJwt"]))),
        ("an unknown pqKid", Tampers(|it| it["pqKid"] = "other".into())),
        ("an unknown kid", Tampers(|it| it["kid"] = "other".into())),
        (
            "no jwt",
            Tampers(|it| {
                it.as_object_mut().unwrap().retain(|key, _| !key.to_lowercase().ends_with("jwt"))
            }),
        ),
    ];

    for (case, behaviour) in cases {
        upstream.world().behaviour = behaviour;
        let statuses =
            [app.stranger().joins(&room).await.status, alice.reverifies(&room).await.status];
        assert_eq!(statuses, [503, 503], "{case}");
    }

    app.assert_roster(&room, &[&alice, &bob]).await;
}

#[tokio::test]
async fn a_genuine_jwt_from_another_receipt_binds_nothing() {
    static OWN_RECEIPT: std::sync::OnceLock<Value> = std::sync::OnceLock::new();
    let (upstream, app) = start().await;
    let pauper = app.stranger();
    upstream.world().poor.insert(pauper.wallet.clone());
    OWN_RECEIPT.set(pauper.declares(terms(json!({}))).await.not_met()).unwrap();

    upstream.world().poor.clear();
    upstream.world().behaviour = Tampers(|it| {
        for token in ["jwt", "pqJwt"] {
            it[token] = OWN_RECEIPT.get().unwrap()[token].clone();
        }
    });

    pauper.declares(terms(json!({}))).await.no_verdict();
}

#[tokio::test]
async fn one_missing_answer_leaves_the_whole_room_as_it_was() {
    let (upstream, app) = start().await;
    let (room, [alice, bob, carol]) = app.room_of(live(json!({}))).await;
    let before = app.session(&room).await.text;
    upstream.world().poor.insert(bob.wallet.clone());
    upstream.world().only_for = Some(carol.wallet.clone());
    upstream.world().behaviour = Fails(503, "");

    alice.reverifies(&room).await.no_verdict();

    assert_eq!(app.session(&room).await.text, before);
}

#[tokio::test]
async fn an_upstream_400_is_our_400_with_its_reason() {
    let (upstream, app) = start().await;
    let bodies = [
        r#"{"ok":false,"error":{"code":400,"message":"Chain 81457 is retired"}}"#,
        r#"{"error":"Chain 81457 is retired"}"#,
    ];
    for body in bodies {
        upstream.world().behaviour = Fails(400, body);
        app.stranger()
            .declares(terms(json!({})))
            .await
            .invalid("conditions")
            .says("Chain 81457 is retired");
    }
}

#[tokio::test]
async fn a_rotated_key_is_followed_and_an_unpublished_one_is_not() {
    let (upstream, app) = start().await;
    let declare = async || app.stranger().declares(terms(json!({}))).await;
    declare().await.ok();

    upstream.change_keys(true);
    declare().await.ok();
    declare().await.ok();
    assert_eq!(upstream.world().jwks_fetches, 2);

    upstream.change_keys(false);
    declare().await.no_verdict();
}

#[tokio::test]
async fn cached_keys_bridge_a_short_outage_of_the_jwks_and_no_long_one() {
    let (upstream, app) = start().await;
    let declare = async || app.stranger().declares(terms(json!({}))).await;
    declare().await.ok();
    upstream.world().jwks_is_down = true;

    declare().await.ok();

    app.clock.advance_secs(600);
    declare().await.no_verdict();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_reverify_asks_about_sixteen_members_at_a_time() {
    let (upstream, app) = start().await;
    let (room, agents) = app.room_of::<40>(terms(json!({ "capacity": 40 }))).await;
    upstream.world().delay = Duration::from_millis(300);

    agents[0].reverifies(&room).await.ejects(&[]);

    let most_at_once = upstream.world().most_at_once;
    assert!((2..=16).contains(&most_at_once), "{most_at_once}");
}

#[tokio::test]
async fn an_upstream_that_never_answers_is_given_up_on() {
    let (upstream, app) = start().await;
    upstream.world().delay = Duration::from_secs(3600);

    app.stranger().declares(terms(json!({}))).await.no_verdict();
}

#[tokio::test]
async fn a_receipt_has_to_mean_what_a_template_or_a_bare_condition_means() {
    let (upstream, app) = start().await;
    let declare = async |condition: &Value, behaviour| {
        upstream.world().behaviour = behaviour;
        app.stranger().declares(json!({ "conditions": [condition] })).await.status
    };
    fn coinbase_one(draft: &mut Value) {
        *evaluated(draft) = json!({
            "type": "eas_attestation", "chainId": 8453, "operator": "valid",
            "schemaId": "0x254bd1b63e0591fefa66818ca054c78627306f253f86be6023725a67ee6bf9f4",
            "attester": "0x357458739f90461b99789350868cd7cf330dd7ee",
        });
    }
    let template = |name| json!({ "type": "eas_attestation", "template": name });
    assert_eq!(declare(&template("coinbase_one"), Lies(coinbase_one)).await, 200);
    assert_eq!(declare(&template("coinbase_verified_account"), Lies(coinbase_one)).await, 503);

    let delegated = json!({ "type": "account_code", "chainId": 8453, "expect": "eip7702" });
    assert_eq!(
        declare(&delegated, Lies(|it| evaluated(it)["operator"] = "code_state".into())).await,
        200
    );
    let narrowed = Lies(|it| {
        *evaluated(it) =
            with(evaluated(it).clone(), json!({ "operator": "code_state", "delegate": MARKET }))
    });
    assert_eq!(declare(&delegated, narrowed).await, 503);
}
