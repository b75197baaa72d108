//! What a watch notices.

use std::time::Duration;

use alloy::sol;

use super::*;

sol! {
    function validUntil(address wallet, uint256 time);
}

#[apply(on_both_stores!)]
async fn a_seller_is_ejected_unasked_at_the_block_of_its_sale(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob]) = app.room_of(watched()).await;
    let unwatched = alice.opens(live(json!({}))).await;
    bob.joins(&unwatched).await.ok();
    let mut listener = app.listen(&room).await;
    assert_eq!(app.session(&room).await.ok()["watch"], json!({ "status": "active" }));

    app.sell_all(&bob).await;

    assert_eq!(listener.hears_ejection_of(&bob).await, app.chain.height().await);
    app.assert_roster(&room, &[&alice]).await;
    app.assert_roster(&unwatched, &[&alice, &bob]).await;
}

#[tokio::test]
async fn swapping_a_token_back_and_forth_between_two_looks_escapes_nothing() {
    for terms in [json!({}), json!({ "proof": "merkle" })] {
        let app = TestApp::start(StoreKind::Embedded).await;
        let (room, [alice, bob]) = app.room_of(with(watched(), terms)).await;
        let mut listener = app.listen(&room).await;
        let sold_in = app.chain.height().await + 1;

        let swap = async {
            app.sell_all(&bob).await;
            app.buy(&bob, 100).await;
        };
        app.chain.hold_next("eth_getBlockByNumber").during(async {}, swap).await;

        assert_eq!(listener.hears_ejection_of(&bob).await, sold_in);
        bob.joins(&room).await.ok();
        app.sell_all(&alice).await;
        listener.hears("joined", Some(&bob)).await;
        listener.hears_ejection_of(&alice).await;
        app.assert_roster(&room, &[&bob]).await;
    }
}

#[tokio::test]
async fn a_pass_that_lapses_with_no_transaction_is_caught() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let contract = app.chain.install("Subscription").await;
    let (alice, bob) = (app.stranger(), app.stranger());
    let now = anteroom::primitives::Clock::now(&*app.clock).secs();
    for (agent, lasts) in [(&alice, 9000), (&bob, 600)] {
        let call =
            validUntilCall { wallet: agent.address, time: (now + lasts).try_into().unwrap() };
        app.chain.send(MARKET, contract, &call).await.unwrap();
    }
    let condition = json!({ "type": "evm_view_call", "chainId": 8453, "contractAddress": contract, "selector": "isValid(address)" });
    let room = alice.opens(with(watched(), json!({ "conditions": [condition] }))).await;
    bob.joins(&room).await.ok();
    let mut listener = app.listen(&room).await;

    app.chain.request::<Value>("evm_mine", [now + 700]).await.unwrap();

    listener.hears_ejection_of(&bob).await;
    app.assert_roster(&room, &[&alice]).await;
}

#[tokio::test]
async fn under_a_rule_across_two_chains_only_losing_the_last_way_in_ejects() {
    let optimism = TestNode::start(10, &[]).await;
    let app = TestApp::start_with(StoreKind::Embedded, &[("CHAINS__10__RPC", &optimism.url)]).await;
    let [alice, bob] = app.holders().await;
    optimism.mint_usdc(bob.address, usdc(100)).await.unwrap();
    let conditions = [holds(USDC, "100"), with(holds(USDC, "100"), json!({ "chainId": 10 }))];
    let terms = json!({ "conditions": conditions, "rule": { "any": [0, 1] } });
    let room = alice.opens(with(watched(), terms)).await;
    bob.joins(&room).await.ok();
    let mut listener = app.listen(&room).await;

    app.sell_all(&bob).await;
    let_a_block_pass(&app).await;
    let_a_block_pass(&app).await;
    app.assert_roster(&room, &[&alice, &bob]).await;

    optimism.transfer_usdc(bob.address, MARKET, usdc(1)).await.unwrap();
    assert_eq!(listener.hears_ejection_of(&bob).await, app.chain.height().await);
}

#[tokio::test]
async fn many_rooms_share_one_read_and_a_chain_with_no_watched_room_is_left_alone() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let [alice, bob] = app.holders().await;
    let requests_in_a_second = async || {
        app.chain.take_requests();
        app.chain.mine(1).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        app.chain.take_requests()
    };
    alice.opens(live(json!({}))).await;
    assert_eq!(requests_in_a_second().await, [""; 0]);

    let mut rooms = Vec::new();
    for _ in 0..10 {
        let room = alice.opens(watched()).await;
        bob.joins(&room).await.ok();
        app.await_watch(&room, "active").await;
        rooms.push(room);
    }
    let_a_block_pass(&app).await;
    let mut listener = app.listen(&rooms[9]).await;
    app.chain.take_requests();
    app.sell_all(&bob).await;
    listener.hears_ejection_of(&bob).await;
    assert_eq!(app.chain.take_requests().iter().filter(|it| *it == "eth_call").count(), 1);

    for room in &rooms {
        alice.leaves(room).await.ok();
    }
    eventually(async || requests_in_a_second().await.is_empty()).await;
}

#[tokio::test]
async fn with_an_upstream_members_are_checked_on_the_interval() {
    let (upstream, app) = Upstream::with_app(StoreKind::Embedded).await;
    let (room, [alice, bob]) = app.room_of(watched()).await;
    let mut listener = app.listen(&room).await;
    upstream.world().poor.insert(bob.wallet.clone());
    app.await_watch(&room, "active").await;
    assert_eq!(upstream.world().requests.len(), 2);

    app.replica_with(&[("WATCH__INTERVAL_SEC", "1")]).await;

    while listener.next().await.unwrap()["event"] != "ejected" {}
    app.assert_roster(&room, &[&alice]).await;
    assert_eq!(app.chain.take_requests(), [""; 0]);
}

#[tokio::test]
async fn a_chain_with_no_blocks_to_follow_is_checked_on_the_interval() {
    let (chains, app) = OtherChains::with_app(StoreKind::Embedded).await;
    let alice = app.stranger();
    let links = alice.linked_wallets().await;
    chains.set(&links["solanaWallet"], SOLANA_USDC, &[1_000_000]);
    let condition = with(holds(SOLANA_USDC, "1"), json!({ "chainId": "solana" }));
    let room = alice
        .opens(with(with(watched(), links.clone()), json!({ "conditions": [condition] })))
        .await;
    let mut listener = app.listen(&room).await;
    app.await_watch(&room, "active").await;

    app.replica_with(&[("WATCH__INTERVAL_SEC", "1")]).await.await_watch(&room, "active").await;
    chains.set(&links["solanaWallet"], SOLANA_USDC, &[0]);

    listener.hears_ejection_of(&alice).await;
}
