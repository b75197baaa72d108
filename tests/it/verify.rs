//! `anteroom verify`, through the real binary.

use std::fs;

use crate::support::*;

async fn verify(jwks: &str, arguments: &[&str], input: impl AsRef<[u8]>) -> (i32, String) {
    let mut command = anteroom(&[&["verify", "--jwks", jwks], arguments].concat());
    let output = tools::run_with_input(&mut command, input.as_ref()).await;
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

async fn exit_code(app: &TestApp, arguments: &[&str], input: &Value) -> i32 {
    verify(&jwks_url(app), arguments, input.to_string()).await.0
}

fn jwks_url(app: &TestApp) -> String {
    format!("{}/.well-known/jwks.json", app.url)
}

fn reversed(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            fields.iter().rev().map(|(key, value)| (key.clone(), reversed(value))).collect()
        }
        Value::Array(items) => items.iter().map(reversed).collect(),
        other => other.clone(),
    }
}

#[tokio::test]
async fn it_takes_every_kind_of_answer_however_it_was_saved() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let (room, [alice]) = app
        .room_of(live(json!({ "conditions": [with(holds(USDC, "100"), json!({ "label": "é" }))] })))
        .await;
    let joined = app.agent_holding(100).await.joins(&room).await.ok();
    let session = app.session(&room).await.ok();
    let (agent, receipt) = (&session["agents"][0], &session["agents"][0]["attestation"]);
    let mut inputs: Vec<Vec<u8>> = vec![
        format!("{}\r\n", receipt["jwt"].as_str().unwrap()).into(),
        format!("{receipt}\n{receipt:#}").into(),
    ];
    for document in [
        receipt,
        &json!({ "ok": true, "data": receipt }),
        agent,
        &session,
        &joined,
        &session["agents"],
        &receipt["jwt"],
    ] {
        let windows = format!("\u{feff}{:#}\n", reversed(document)).replace('\n', "\r\n");
        inputs.push(windows.encode_utf16().flat_map(u16::to_le_bytes).collect());
        inputs.extend([document.to_string().replace('é', "\\u00e9").into(), windows.into()]);
    }

    for input in inputs {
        let (code, report) = verify(&jwks_url(&app), &["--wallet", &alice.wallet], &input).await;
        assert!(code == 0 && report.contains(&format!("about {}", alice.address)), "{report}");
    }

    let (file, keys) = (
        app.store.directory.path().join("receipt.json"),
        app.store.directory.path().join("jwks.json"),
    );
    fs::write(&file, receipt.to_string()).unwrap();
    fs::write(&keys, app.get("/.well-known/jwks.json").await.text).unwrap();
    let (code, report) = verify(keys.to_str().unwrap(), &[file.to_str().unwrap()], "").await;
    assert!(code == 0 && report.ends_with("OK: genuine, unexpired and qualifying\n"), "{report}");
    for check in ["signature", "conditionHashes", "expiry", "pq", "jwt"] {
        assert!(report.contains(&format!("  {check:<16} ok\n")), "{report}");
    }
}

#[tokio::test]
async fn only_a_genuine_qualifying_receipt_about_the_right_wallet_exits_with_0() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let (room, [alice, bob]) = app.room_of(live(json!({}))).await;
    let easy = bob.opens(live(json!({ "conditions": [holds(USDC, "1")] }))).await;
    let (session, easy) = (app.session(&room).await.ok(), app.session(&easy).await.ok());
    let refusal = app.stranger().joins(&room).await.json;
    app.sell_all(&bob).await;
    let reverified = alice.reverifies(&room).await.ok();
    let edited = |pointer: &str, value: &Value| {
        let mut session = session.clone();
        *session.pointer_mut(pointer).unwrap() = value.clone();
        session
    };
    let pasted = edited("/agents/1/attestation", &easy["agents"][0]["attestation"]);
    let (about_bob, evidence) = (&["--wallet", &bob.wallet][..], &["--evidence"][..]);
    let cases = [
        (&refusal, &[][..], 1),
        (&refusal, evidence, 0),
        (&session, about_bob, 0),
        (&session["agents"][0], about_bob, 1),
        (&reverified, &[], 0),
        (&reverified, about_bob, 1),
        (
            &edited("/agents/1/attestation/attestation/results/0/blockNumber", &json!("0x1")),
            evidence,
            1,
        ),
        (&edited("/agents/1/attestation", &session["agents"][0]["attestation"]), &[], 1),
        (&pasted, &[], 1),
        (
            &with(pasted.clone(), json!({ "jwt": session["agents"][0]["attestation"]["jwt"] })),
            &[],
            1,
        ),
        (&edited("/agents/1", &json!({ "attestation": easy["agents"][0]["attestation"] })), &[], 2),
        (&with(session.clone(), json!({ "rule": { "atLeast": 0, "of": [0] } })), &[], 2),
        (&json!([session, reverified]), about_bob, 1),
        (&session, &["--rpc", &app.chain.url], 1),
        (&session, &["--wallet", "bob"], 2),
        (&session["agents"][0]["attestation"]["pqJwt"], &[], 2),
    ];

    for (index, (input, arguments, expected)) in cases.into_iter().enumerate() {
        assert_eq!(exit_code(&app, arguments, input).await, expected, "case {index}");
    }
    let another_signer = TestApp::start(StoreKind::Embedded).await;
    assert_eq!(exit_code(&another_signer, evidence, &session).await, 1);
}

#[tokio::test]
async fn a_sessions_rule_is_applied() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let either = json!({ "conditions": [holds(USDC, "100"), holds("native", "1")], "rule": { "any": [0, 1] } });
    let (room, [_]) = app.room_of(live(either)).await;
    let joined = app.agent_holding(100).await.joins(&room).await.ok();
    let session = app.session(&room).await.ok();

    assert_eq!((exit_code(&app, &[], &session).await, exit_code(&app, &[], &joined).await), (0, 0));
    assert_eq!(exit_code(&app, &[], &session["agents"][0]).await, 1);
    assert_eq!(exit_code(&app, &[], &with(session, json!({ "rule": { "all": [0, 1] } }))).await, 1);
}

#[tokio::test]
async fn insumerapis_own_answers_are_expired_but_still_evidence() {
    let keys = tools::installed("tests/tools/vectors/jwks.json");
    let vectors =
        &tools::json_file("tests/tools/vectors/state-attestation-test-vectors.json")["vectors"];
    let run = async |arguments, input: &Value| {
        verify(keys.to_str().unwrap(), arguments, format!("{input:#}")).await
    };
    let (v1, v2) = (
        &vectors["13-pq-companion-v1"]["response"],
        &vectors["26-jwt-format-whole-response"]["response"],
    );

    assert!(run(&[], v2).await.1.ends_with("NOT OK: genuine, but expired\n"));
    for input in [v1, v2, &reversed(v2)] {
        assert_eq!(run(&["--evidence"], input).await.0, 0);
    }
    let (code, report) = run(&["--evidence"], &reversed(v1)).await;
    assert!(code == 1 && report.contains("Under v1, reordering keys alters it"), "{report}");
}

#[tokio::test]
async fn what_cannot_be_used_exits_with_2_and_says_why() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let (room, [_]) = app.room_of(live(json!({}))).await;
    let session = app.session(&room).await.text;
    let light = app.read(&format!("{}&receipts=false", app.session_id(&room).await)).await.text;
    let cases = [
        ("", "empty"),
        ("hello", "not a receipt"),
        ("{}", "no receipt"),
        ("[1]", "no receipt"),
        (&session[..500], "JSON"),
        (&light, "receipts=false"),
    ];

    for (input, reason) in cases {
        let (code, report) = verify(&jwks_url(&app), &[], input).await;
        assert!(code == 2 && report.contains(reason), "{reason}: {report}");
    }
    for jwks in ["no-such-file", &format!("{}/llms.txt", app.url), &format!("{}/nothing", app.url)]
    {
        assert_eq!(verify(jwks, &[], &session).await.0, 2);
    }
}

#[tokio::test]
async fn with_a_node_of_ones_own_the_proofs_are_checked_too() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let (room, [_, _]) = app.room_of(live(json!({ "proof": "merkle" }))).await;
    let session = app.session(&room).await.text;
    let with_node = async |node: &TestNode| {
        verify(&jwks_url(&app), &["--json", "--rpc", &node.url], &session).await
    };

    let (code, report) = with_node(&app.chain).await;

    let checks = serde_json::from_str::<Value>(&report).unwrap()["receipts"][1]["checks"].clone();
    let proof = checks.as_array().unwrap().last().unwrap();
    assert!(
        code == 0
            && proof["name"] == "proof 0"
            && proof["detail"].as_str().unwrap().contains("bears"),
        "{report}"
    );
    let (another_history, another_chain) = (TestNode::base().await, TestNode::start(1, &[]).await);
    assert_eq!(with_node(&another_history).await.0, 2);
    another_history.mine(10).await;
    assert_eq!((with_node(&another_history).await.0, with_node(&another_chain).await.0), (1, 2));
}
