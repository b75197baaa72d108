//! Contract wallets: Safe 1.4.1 as its makers compiled it, and some that misbehave.

use alloy::{
    hex,
    primitives::{Address, Bytes},
    signers::{SignerSync, local::PrivateKeySigner},
    sol,
};

use crate::support::*;

sol! {
    function swapOwner(address previous, address oldOwner, address newOwner);
    function prepare();
}

async fn declare_body(app: &TestApp, wallet: Address, sign: impl FnOnce(&str) -> Vec<u8>) -> Value {
    app.chain.mint_usdc(wallet, usdc(100)).await.unwrap();
    let challenge =
        app.post("challenge", &json!({ "wallet": wallet, "action": "declare" })).await.ok();
    let signature = hex::encode_prefixed(sign(challenge["message"].as_str().unwrap()));
    terms(json!({ "wallet": wallet, "nonce": challenge["nonce"], "signature": signature }))
}

async fn declare_as(app: &TestApp, wallet: Address, sign: impl FnOnce(&str) -> Vec<u8>) -> Reply {
    app.post("declare", &declare_body(app, wallet, sign).await).await
}

#[apply(on_both_stores!)]
async fn a_safe_opens_a_room_before_and_after_it_is_deployed(store: StoreKind) {
    let app = TestApp::start(store).await;
    for owner_count in [1, 2] {
        let safe = Safe::planned(&app.chain, owner_count).await;

        declare_as(&app, safe.address, |text| safe.wrap(safe.sign(text))).await.ok();
        declare_as(&app, safe.address, |text| safe.sign(text))
            .await
            .refused(401, "invalid_signature");
        let code: Bytes = app.chain.request("eth_getCode", (safe.address, "latest")).await.unwrap();
        assert!(code.is_empty());

        safe.deploy(&app.chain).await;

        declare_as(&app, safe.address, |text| safe.sign(text)).await.ok();
        declare_as(&app, safe.address, |text| safe.wrap(safe.sign(text))).await.ok();
    }
}

#[tokio::test]
async fn only_a_safes_present_owners_speak_for_it() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let mut safe = Safe::planned(&app.chain, 1).await;
    safe.deploy(&app.chain).await;
    let plainly =
        |text: &str| safe.owners[0].sign_message_sync(text.as_bytes()).unwrap().as_bytes().to_vec();
    declare_as(&app, safe.address, plainly).await.refused(401, "invalid_signature");

    let successor = PrivateKeySigner::random();
    let swap = swapOwnerCall {
        previous: Address::with_last_byte(1),
        oldOwner: safe.owners[0].address(),
        newOwner: successor.address(),
    };
    app.chain.send(safe.address, safe.address, &swap).await.unwrap();

    declare_as(&app, safe.address, |text| safe.wrap(safe.sign(text)))
        .await
        .refused(401, "invalid_signature");
    safe.owners = vec![successor];
    declare_as(&app, safe.address, |text| safe.sign(text)).await.ok();
}

#[tokio::test]
async fn when_base_cannot_be_asked_a_safe_gets_503_and_may_retry() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let safe = Safe::planned(&app.chain, 1).await;
    safe.deploy(&app.chain).await;
    let body = declare_body(&app, safe.address, |text| safe.sign(text)).await;

    for fault in [Fault::Status(503), Fault::RateLimited, Fault::NullResult] {
        app.chain.fail(fault);
        app.post("declare", &body).await.no_verdict();
    }

    app.chain.recover();
    app.post("declare", &body).await.ok();
}

#[tokio::test]
async fn a_wrapper_may_prepare_a_wallet_that_exists() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let wallet = app.chain.install("UnpreparedWallet").await;

    declare_as(&app, wallet, |_| wrapped(wallet, &prepareCall {}, vec![])).await.ok();
    declare_as(&app, wallet, |_| vec![]).await.refused(401, "invalid_signature");

    // Now it has approved on chain, and "0x" is a real signature.
    app.chain.send(MARKET, wallet, &prepareCall {}).await.unwrap();
    declare_as(&app, wallet, |_| vec![]).await.ok();
}

#[tokio::test]
async fn an_echo_is_no_approval() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let identity_precompile = Address::with_last_byte(4);

    for wallet in [identity_precompile, app.chain.install("Echo").await] {
        declare_as(&app, wallet, |_| vec![1; 65]).await.refused(401, "invalid_signature");
        declare_as(&app, wallet, |_| [0x64, 0x92].repeat(16))
            .await
            .refused(401, "invalid_signature");
    }
}

#[tokio::test]
async fn an_eip_7702_account_signs_with_its_key_or_through_its_delegate() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let [agent] = app.holders().await;
    let delegate = app.chain.install("UnpreparedWallet").await;
    app.chain
        .set_code(agent.address, &[&[0xef, 0x01, 0x00], delegate.as_slice()].concat())
        .await
        .unwrap();
    app.chain.mine(1).await;

    agent.declares(terms(json!({}))).await.ok();

    declare_as(&app, agent.address, |_| vec![7]).await.refused(401, "invalid_signature");
    app.chain.send(MARKET, agent.address, &prepareCall {}).await.unwrap();
    declare_as(&app, agent.address, |_| vec![7]).await.ok();
}

#[tokio::test]
async fn a_wallet_that_burns_all_its_gas_is_a_no_and_not_an_outage() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let wallet = random_address();
    app.chain.set_code(wallet, &[0xfe]).await.unwrap();

    let reply =
        declare_as(&app, wallet, |_| wrapped(wallet, &prepareCall {}, vec![1; 32_000])).await;

    reply.refused(401, "invalid_signature");
}
