//! Our verifier against InsumerAPI's published vectors, and our receipts against other people's.

use anteroom::{
    primitives::{Clock, SystemClock},
    receipt::{KeySet, Policy, verify},
};

use crate::support::*;

#[test]
fn every_published_attestation_vector_gets_its_published_verdict() {
    let keys = KeySet::from_jwks(&tools::json_file("tests/tools/vectors/jwks.json")).unwrap();
    let published = tools::json_file("tests/tools/vectors/state-attestation-test-vectors.json");
    let mut judged = 0;

    for (name, vector) in published["vectors"].as_object().unwrap() {
        let (receipt, expected) = (&vector["response"]["data"], &vector["expected"]);
        let require_post_quantum = vector["options"]["pqRequiredFrom"].is_string();
        let report = verify(
            receipt,
            &keys,
            Policy { require_post_quantum, ..Policy::at(SystemClock.now()) },
        );
        if receipt["trust"].is_object() {
            assert!(report.is_err(), "{name}: a trust profile is no receipt");
            continue;
        }
        let report = report.unwrap();
        let checks: Value =
            report.checks().map(|(check, outcome)| (check, outcome.is_ok())).collect();
        assert_eq!(checks, expected["checks"], "{name}");
        assert_eq!(
            format!("{:?}", report.post_quantum_status).to_lowercase(),
            expected["pq"]["status"],
            "{name}"
        );
        if let Some(pass) = expected["attestation"]["pass"].as_bool() {
            assert_eq!(report.statement.pass, pass, "{name}");
        }
        // All have expired by now. The untouched ones pass as of the time that they were made.
        if checks
            .as_object()
            .unwrap()
            .iter()
            .all(|(check, passed)| check == "expiry" || *passed == true)
        {
            let then = verify(receipt, &keys, Policy::at(report.statement.attested_at)).unwrap();
            assert_eq!(then.first_failure(), None, "{name}");
        }
        judged += 1;
    }
    assert_eq!(judged, 25);
}

#[tokio::test]
async fn insumer_verify_accepts_our_receipts_and_not_an_altered_one() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let [alice] = app.holders().await;
    app.chain.mint_nft(alice.address).await.unwrap();
    app.chain.give_gas_money(alice.address).await.unwrap();
    app.chain.mine(1).await;
    let conditions = json!([
        with(holds(USDC, "00.50"), json!({ "label": "e\u{301} \"quoted\" \u{1F600} \u{7f}\n/" })),
        holds("native", "1"),
        { "type": "nft_ownership", "contractAddress": NFT, "chainId": 8453 },
        { "type": "account_code", "chainId": 8453, "expect": "none" },
    ]);
    let room = alice.opens(live(json!({ "conditions": conditions }))).await;
    let met = app.session(&room).await.ok()["agents"][0]["attestation"].clone();
    let not_met = app.stranger().joins(&room).await.not_met();
    let mut altered = not_met.clone();
    altered["attestation"]["pass"] = true.into();

    let jwks = app.get("/.well-known/jwks.json").await.ok();
    let reports = tools::python(
        "verify_receipts.py",
        &json!({ "jwks": jwks, "receipts": [met, not_met, altered] }),
    )
    .await;

    for report in [&reports[0], &reports[1]] {
        assert_eq!(report["valid"], true, "{report}");
        assert_eq!(report["checks"]["pq"]["status"], "verified");
        assert_eq!(report["checks"]["jwt"]["pq"]["status"], "verified");
    }
    assert_eq!(reports[2]["valid"], false);
    let first = &met["attestation"]["results"][0];
    assert!(first["label"].as_str().unwrap().starts_with('\u{e9}'));
    assert_eq!(first["evaluatedCondition"]["threshold"], "0.5");
}

#[tokio::test]
async fn jose_accepts_our_jwts_and_their_keys_stand_in_the_formats_order() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let (room, [alice]) = app.room_of(live(json!({}))).await;
    let session = app.session(&room).await.ok();
    let receipt = &session["agents"][0]["attestation"];

    let question =
        json!({ "jwksUrl": session["jwksUrl"], "jwt": receipt["jwt"], "issuer": app.url });
    let token = tools::node("peers.js", "verifyJwt", &question).await;

    let keys =
        |object: &Value| object.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ");
    let (claims, result) = (&token["payload"], &receipt["attestation"]["results"][0]);
    assert_eq!(claims["sub"], alice.address.to_checksum(None));
    assert_eq!(claims["exp"].as_u64().unwrap() - claims["iat"].as_u64().unwrap(), 1800);
    assert_eq!(result["blockNumber"], format!("{:#x}", app.chain.height().await));
    assert_eq!(
        token["header"].to_string(),
        r#"{"alg":"ES256","typ":"JWT","kid":"insumer-attest-v2"}"#
    );
    assert_eq!(
        keys(claims),
        "pass conditionHash blockNumber blockTimestamp results iss sub jti iat exp"
    );
    assert_eq!(keys(receipt), "attestation sig kid jwt pqSig pqKid pqJwt");
    assert_eq!(
        keys(&receipt["attestation"]),
        "id pass results passCount failCount attestedAt expiresAt"
    );
    assert_eq!(
        keys(result),
        "condition label type chainId met evaluatedCondition conditionHash blockNumber blockTimestamp"
    );
    assert_eq!(
        keys(&result["evaluatedCondition"]),
        "type chainId contractAddress operator threshold"
    );
}

#[tokio::test]
async fn our_condition_hashes_are_those_that_insumerapi_publishes() {
    let ethereum = TestNode::start(1, &[]).await;
    let app = TestApp::start_with(StoreKind::Embedded, &[("CHAINS__1__RPC", &ethereum.url)]).await;
    let conditions = json!([
        { "type": "account_code", "chainId": 8453, "expect": "eip7702" },
        { "type": "token_balance", "chainId": 1, "contractAddress": "native", "threshold": "1.0" },
    ]);

    let receipt = app.stranger().declares(json!({ "conditions": conditions })).await.not_met();

    let hash = |index: usize| receipt["attestation"]["results"][index]["conditionHash"].clone();
    assert_eq!(hash(0), "0x6c5752bfbfcfd6ba36c9cda6c74df567f0e0414da6b7a3176061ba734aeadc46");
    assert_eq!(hash(1), "0xedb298fabbe0e15fe630067090b93b11fc8fd110ecd1cdbdebd1cceb9257c907");
}
