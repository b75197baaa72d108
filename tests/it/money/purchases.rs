use alloy::{
    primitives::{Address, B256, Bytes, U256},
    sol,
    sol_types::SolCall,
};
use anteroom::{billing::Usdc, primitives::Clock};
use futures_util::future::join_all;

use crate::support::*;

sol! {
    function run(address[] targets, bytes[] calls);
    function transfer(address to, uint256 value);
    function mint(address to, uint256 value);
}

async fn claim(api: &Api, hash: impl ToString) -> Reply {
    api.post("buy-key", &json!({ "txHash": hash.to_string(), "chainId": 8453 })).await
}

async fn pays(app: &TestApp, agent: &Agent, dollars: &str) -> B256 {
    app.chain.pay(agent.address, PAY_TO, dollars.parse::<Usdc>().unwrap()).await.unwrap()
}

async fn deep(app: &TestApp, from: Address, to: Address, call: &impl SolCall) -> B256 {
    let hash = app.chain.send(from, to, call).await.unwrap().transaction_hash;
    app.chain.mine(10).await;
    hash
}

#[apply(on_both_stores!)]
async fn a_payment_credits_its_sender_at_the_rate_of_its_tier(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let alice = app.agent_holding(2000).await;

    let request =
        json!({ "txHash": pays(&app, &alice, "10").await, "chainId": 8453, "appName": "ignored" });
    let expected = json!({
        "wallet": alice.wallet, "creditedBy": "sender", "creditsAdded": 250, "creditBalance": 250,
        "usdPaid": 10, "chain": "Base", "rate": "25 credits/$1",
    });
    assert_eq!(app.post("buy-key", &request).await.ok(), expected);

    for (dollars, credits) in [
        ("5", 125),
        ("5.03", 125),
        ("99.99", 2499),
        ("100", 3300),
        ("499.99", 16_499),
        ("500", 25_000),
    ] {
        let bought = claim(&app, pays(&app, &alice, dollars).await).await.ok();
        assert_eq!(
            (bought["usdPaid"].to_string(), &bought["creditsAdded"]),
            (dollars.into(), &json!(credits))
        );
    }
    claim(&app, pays(&app, &alice, "4.99").await).await.invalid("txHash").says("minimum of $5");
    assert_eq!(u128::from(app.credits(&alice).await), app.audit().await.bought);
}

#[tokio::test]
async fn each_of_the_six_chains_takes_its_own_usdc_at_its_own_depth() {
    let app = TestApp::charging(StoreKind::Embedded).await;
    let alice = app.stranger();
    let chains = [
        (1, "Ethereum", "0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48", 6),
        (8453, "Base", "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913", 10),
        (137, "Polygon", "0x3c499c542cEF5E3811e1192ce70d8cC03d5c3359", 32),
        (42161, "Arbitrum", "0xaf88d065e77c8cC2239327C5EDb3A432268e5831", 20),
        (10, "Optimism", "0x0b2C639c533813f4Aa9D7837CAf62653d097Ff85", 10),
        (43114, "Avalanche", "0xB97EF9Ef8734C71904D8002F8b6Bc66Dd9c48a6E", 1),
    ];
    for (id, name, token, depth) in chains {
        let (node, token) = (TestNode::start(id, &[]).await, token.parse().unwrap());
        node.install_tokens(token).await.unwrap();
        node.send(MARKET, token, &mintCall { to: alice.address, value: usdc(5) }).await.unwrap();
        let payment = node
            .send(alice.address, token, &transferCall { to: PAY_TO, value: usdc(5) })
            .await
            .unwrap();
        let service = app.replica_with(&[(&format!("CHAINS__{id}__RPC"), &node.url)]).await;
        let request = json!({ "txHash": payment.transaction_hash, "chainId": id });

        if depth > 1 {
            node.mine(depth - 2).await;
            let early =
                service.post("buy-key", &request).await.refused(503, "confirmations_pending");
            assert!(early.json["retryAfterSec"].is_u64());
            node.mine(1).await;
        }

        assert_eq!(service.post("buy-key", &request).await.ok()["chain"], name);
    }
    assert_eq!(app.credits(&alice).await, 6 * 125);
}

#[apply(on_both_stores!)]
async fn one_purchase_sent_twenty_times_in_any_spelling_counts_once(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let alice = app.payer().await;
    let hash = pays(&app, &alice, "10").await;
    let replicas = [app.api.clone(), app.replica().await];
    let spellings = [
        format!("{hash:#x}"),
        format!("0x{hash:X}"),
        format!("{hash:x}"),
        format!(" {hash}\n"),
        format!("{hash:X}"),
    ];

    let claims = replicas.iter().cycle().zip(spellings.iter().cycle()).take(20);
    let replies = join_all(claims.map(|(api, spelling)| claim(api, spelling))).await;

    assert_eq!(tally(&replies), [(200, 1), (409, 19)]);
    app.clock.advance_secs(10 * 365 * 24 * 3600);
    claim(&app.replica().await, hash).await.refused(409, "already_claimed");
    assert_eq!((app.credits(&alice).await, app.audit().await.bought), (250, 250));
    if let Some(redis) = &app.store.redis {
        let keys = redis.keys("*wallet:*");
        assert!(
            keys.len() == 3 && keys.iter().all(|key| redis.query::<i64>(&["TTL", key]) == -1),
            "{keys:?}"
        );
    }
}

#[apply(on_both_stores!)]
async fn several_senders_in_one_relayed_transaction_each_get_their_own(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let (bundler, first, second, small) = (
        app.chain.install("Relay").await,
        app.chain.install("Relay").await,
        app.chain.install("Relay").await,
        app.chain.install("Relay").await,
    );
    let mut bundle = runCall { targets: vec![], calls: vec![] };
    for (wallet, dollars) in [(first, 3), (second, 20), (small, 4), (first, 3)] {
        app.chain.mint_usdc(wallet, usdc(dollars)).await.unwrap();
        let payment = Bytes::from(transferCall { to: PAY_TO, value: usdc(dollars) }.abi_encode());
        bundle.targets.push(wallet);
        bundle
            .calls
            .push(runCall { targets: vec![USDC], calls: vec![payment] }.abi_encode().into());
    }
    let hash = deep(&app, MARKET, bundler, &bundle).await;

    let bought = claim(&app, hash).await.ok();

    let summary = |it: &Value| (it["wallet"].clone(), it["creditsAdded"].clone());
    assert_eq!(summary(&bought), (json!(first), json!(150)));
    assert_eq!(
        bought["alsoCredited"].as_array().unwrap().iter().map(summary).collect::<Vec<_>>(),
        [(json!(second), json!(500))]
    );
    claim(&app, hash).await.refused(409, "already_claimed");
    assert_eq!(app.audit().await.bought, 650);
}

#[apply(on_both_stores!)]
async fn an_x402_settlement_buys_no_credits_even_beside_a_real_purchase(store: StoreKind) {
    let app = TestApp::charging_with(store, &[("BILLING__PRICES__DECLARE", "6")]).await;
    let alice = app.payer().await;
    let reply = app
        .quoted(&alice, "declare", alice.signed("declare", terms(json!({}))).await)
        .await
        .send()
        .await;
    app.chain.mine(10).await;

    let settlement = reply.x402_header("payment-response").unwrap();
    claim(&app, settlement["transaction"].as_str().unwrap())
        .await
        .invalid("txHash")
        .says("signed authorization");

    let relay = app.chain.install("Relay").await;
    app.chain.mint_usdc(relay, usdc(5)).await.unwrap();
    let offer = json!({ "payTo": PAY_TO, "amount": "50000000" });
    let authorized =
        Payment::draft(&offer, alice.address, app.clock.now().secs()).signed_by(&alice);
    let calls = [
        authorized.settling_call().abi_encode(),
        transferCall { to: PAY_TO, value: usdc(5) }.abi_encode(),
    ];
    let both = runCall { targets: vec![USDC, USDC], calls: calls.map(Bytes::from).into() };
    assert_eq!(
        claim(&app, deep(&app, MARKET, relay, &both).await).await.ok()["wallet"],
        json!(relay)
    );
    assert_eq!((app.credits(&alice).await, app.audit().await.bought), (0, 125));
}

#[tokio::test]
async fn only_real_usdc_that_a_wallet_sent_to_us_buys_credits() {
    let app = TestApp::charging(StoreKind::Embedded).await;
    let (alice, look_alike) = (app.payer().await, random_address());
    app.chain.install_tokens(look_alike).await.unwrap();
    app.chain
        .send(MARKET, look_alike, &mintCall { to: alice.address, value: usdc(10) })
        .await
        .unwrap();
    let ten_dollars = |to| transferCall { to, value: usdc(10) };
    let too_much = Bytes::from(transferCall { to: PAY_TO, value: U256::MAX }.abi_encode());
    let failed = json!({ "from": alice.address, "to": USDC, "data": too_much, "gas": "0x30000" });
    let cases = [
        (deep(&app, alice.address, look_alike, &ten_dollars(PAY_TO)).await, "no native USDC"),
        (deep(&app, alice.address, USDC, &ten_dollars(MARKET)).await, "no native USDC"),
        (
            deep(&app, alice.address, USDC, &mintCall { to: PAY_TO, value: usdc(10) }).await,
            "no native USDC",
        ),
        (app.chain.request("eth_sendTransaction", [failed]).await.unwrap(), "transaction failed"),
    ];
    app.chain.mine(10).await;

    for (hash, reason) in cases {
        claim(&app, hash).await.invalid("txHash").says(reason);
    }
    claim(&app, "0x1234").await.invalid("txHash");
    for chain in [json!(1), json!(56), json!("solana"), json!("bitcoin"), Value::Null] {
        app.post("buy-key", &json!({ "txHash": B256::ZERO, "chainId": chain }))
            .await
            .invalid("chainId");
    }
    assert_eq!(app.audit().await.accounts, 0);
}

#[tokio::test]
async fn an_outage_or_a_reorganisation_uses_nothing_up() {
    let app = TestApp::charging(StoreKind::Embedded).await;
    let alice = app.payer().await;
    let before: Value = app.chain.request("evm_snapshot", json!([])).await.unwrap();
    let abandoned = pays(&app, &alice, "20").await;
    app.chain.request::<Value>("evm_revert", [before]).await.unwrap();
    let hash = pays(&app, &alice, "10").await;

    claim(&app, abandoned).await.refused(404, "transaction_not_found");
    app.chain.fail(Fault::Status(500));
    claim(&app, hash).await.no_verdict();
    app.chain.recover();

    assert_eq!(claim(&app, hash).await.ok()["creditBalance"], 250);
}

#[tokio::test]
async fn claims_are_rate_limited_and_a_free_service_sells_nothing() {
    let app =
        TestApp::charging_with(StoreKind::Embedded, &[("LIMITS__CHALLENGES_PER_MINUTE", "1")])
            .await;
    claim(&app, B256::ZERO).await.refused(404, "transaction_not_found");
    claim(&app, B256::ZERO).await.refused(429, "rate_limited");

    let free = TestApp::start(StoreKind::Embedded).await;
    claim(&free, B256::ZERO).await.refused(400, "invalid_request").says("charges nothing");
    assert!(free.get("/llms.txt").await.text.contains("charges nothing"));
}
