//! Proving a Solana, Sui or Tron wallet, and what that wallet may then do in a room.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

async fn prove(
    api: &Api,
    family: &str,
    wallet: &Value,
    challenge: &Value,
    signature: &Value,
) -> Reply {
    let proof = json!({ "action": "prove", "challengeId": challenge["challengeId"], "signature": signature });
    api.wallet_proof(family, wallet, proof).await
}

#[tokio::test]
async fn the_sdks_signatures_are_accepted_once_and_another_keys_are_not() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let kinds = [
        "solana",
        "tron",
        "sui-ed25519",
        "sui-secp256k1",
        "sui-secp256r1",
        "sui-passkey",
        "sui-multisig",
        "sui-multisig-short",
    ];
    let family = |kind: &'static str| kind.split('-').next().unwrap();
    let owners = tools::node(
        "peers.js",
        "wallets",
        &kinds.map(|kind| json!({ "kind": kind, "seed": "owner" })).into(),
    )
    .await;
    let (mut challenges, mut to_sign) = (Vec::new(), Vec::new());
    for (index, kind) in kinds.into_iter().enumerate() {
        let challenge = app
            .wallet_proof(
                family(kind),
                &owners[index]["address"],
                json!({ "action": "challenge", "domain": "skyeskiff" }),
            )
            .await
            .ok();
        to_sign
            .extend(["owner", "another"].map(
                |seed| json!({ "kind": kind, "seed": seed, "message": challenge["message"] }),
            ));
        challenges.push(challenge);
    }
    let signed = tools::node("peers.js", "wallets", &to_sign.into()).await;

    for (index, kind) in kinds.into_iter().enumerate() {
        let by = |signer: usize| {
            prove(
                &app,
                family(kind),
                &owners[index]["address"],
                &challenges[index],
                &signed[2 * index + signer]["signature"],
            )
        };
        by(1).await.refused(401, "invalid_signature");
        if kind == "sui-multisig-short" {
            by(0).await.refused(401, "invalid_signature");
            continue;
        }
        assert_eq!(by(0).await.ok()["expiresInSec"], 1800, "{kind}");
        by(0).await.refused(401, "invalid_challenge");
    }
}

#[tokio::test]
async fn a_keyless_signature_zklogin_and_bad_input_get_clear_refusals() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let attempt = async |family, wallet: Value, signature: Vec<u8>| {
        let challenge =
            app.wallet_proof(family, &wallet, json!({ "action": "challenge" })).await.ok();
        prove(&app, family, &wallet, &challenge, &BASE64_STANDARD.encode(signature).into()).await
    };
    let (weak_key, sui) = (
        json!("4uQeVj5tqViQh7yWWGStvkEG1Zmhx6uasJtWCJziofM"),
        json!(format!("0x{}", "ab".repeat(32))),
    );

    attempt("solana", weak_key.clone(), [&[1][..], &[0; 63]].concat())
        .await
        .refused(401, "invalid_signature");
    attempt("solana", weak_key, vec![1; 10])
        .await
        .refused(401, "invalid_signature")
        .says("64 bytes in base64");
    attempt("sui", sui.clone(), vec![5, 1, 2, 3]).await.invalid("signature").says("zkLogin");
    attempt("sui", sui.clone(), vec![]).await.refused(401, "invalid_signature");
    let bad_checksum = json!("TGkWdpawVNfeset3P6uTBbLaPY7nZVZvXZ");
    for (family, wallet, field) in
        [("solana", &sui, "wallet"), ("tron", &bad_checksum, "wallet"), ("xrpl", &sui, "family")]
    {
        app.wallet_proof(family, wallet, json!({ "action": "challenge" })).await.invalid(field);
    }
}

#[apply(on_both_stores!)]
async fn a_linked_wallet_is_shown_only_with_its_own_fresh_token(store: StoreKind) {
    let app = TestApp::start(store).await;
    let [alice, bob] = app.holders().await;
    let (own, bobs) = (alice.linked_wallets().await, bob.linked_wallets().await);
    let borrowed = with(own.clone(), json!({ "suiWallet": bobs["suiWallet"] }));

    let unproved = alice
        .declares(live(json!({ "solanaWallet": own["solanaWallet"] })))
        .await
        .refused(401, "invalid_wallet_proof");
    assert_eq!(unproved.json["error"]["field"], "walletProofs.solanaWallet");
    alice.declares(live(borrowed)).await.refused(401, "invalid_wallet_proof");

    app.clock.advance_secs(1700);
    let room = alice.opens(live(own.clone())).await;
    let mut shown = with(json!({ "wallet": alice.wallet }), own.clone());
    shown.as_object_mut().unwrap().remove("walletProofs");
    assert_eq!(app.replica().await.session(&room).await.ok()["agents"][0]["wallets"], shown);
    app.clock.advance_secs(100);
    alice.declares(live(own)).await.refused(401, "invalid_wallet_proof");
}

#[apply(on_both_stores!)]
async fn one_linked_wallet_backs_one_member_and_is_kicked_with_it(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice]) = app.room_of(live(json!({}))).await;
    let [bob, twin, triplet] = app.holders().await;
    let links = bob.linked_wallets().await;
    let only_tron =
        json!({ "tronWallet": links["tronWallet"], "walletProofs": links["walletProofs"] });
    let joins = async |agent: &Agent, links: &Value| {
        app.post("join", &with(agent.join_body(&room).await, links.clone())).await
    };

    let overtake = async { joins(&bob, &links).await.ok() };
    app.chain
        .hold_next("eth_call")
        .during(joins(&twin, &only_tron), overtake)
        .await
        .refused(409, "linked_wallet_taken");

    bob.leaves(&room).await.ok();
    joins(&twin, &links).await.ok();
    alice.kicks(&room, &twin).await.ok();
    joins(&triplet, &only_tron).await.refused(403, "kicked");
    triplet.joins(&room).await.ok();
}

#[tokio::test]
async fn insumerapi_hears_only_of_the_wallets_it_needs_and_must_name_the_first() {
    let (upstream, app) = Upstream::with_app(StoreKind::Embedded).await;
    let alice = app.stranger();
    let links = alice.linked_wallets().await;
    let on = |chain| with(holds("native", "1"), json!({ "chainId": chain }));
    let declare = async || {
        alice
            .declares(with(json!({ "conditions": [on("tron"), on("solana")] }), links.clone()))
            .await
    };

    declare().await.ok();

    let asked = upstream.world().requests[0].clone();
    assert_eq!(
        (&asked["solanaWallet"], &asked["tronWallet"], asked.get("suiWallet")),
        (&links["solanaWallet"], &links["tronWallet"], None)
    );
    upstream.world().behaviour =
        Behaviour::Lies(|it| it["sub"] = it["sub"].as_str().unwrap().to_lowercase().into());
    declare().await.no_verdict();
}
