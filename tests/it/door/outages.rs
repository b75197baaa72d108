//! A watch that cannot see ejects nobody, says so, and catches up afterwards.

use super::*;

#[tokio::test]
async fn an_outage_or_a_lagging_node_pauses_the_watch_and_a_sale_meanwhile_is_caught() {
    for lags in [false, true] {
        let app = TestApp::start(StoreKind::Embedded).await;
        let before_they_bought = app.chain.height().await;
        app.chain.mine(1).await;
        let (room, [alice, bob, carol]) = app.room_of(watched()).await;
        let mut listener = app.listen(&room).await;
        app.await_watch(&room, "active").await;

        app.chain.fail(if lags { Fault::StuckAt(before_they_bought) } else { Fault::Status(502) });
        app.await_watch(&room, "chain_unreachable").await;
        app.sell_all(&bob).await;
        let sold_in = app.chain.height().await;
        app.chain.mine(3).await;

        alice.knocks(&room).await.ok();
        app.clock.advance_secs(30);
        alice.knocks(&room).await.refused(403, "watch_paused");
        app.assert_roster(&room, &[&alice, &bob, &carol]).await;

        app.chain.recover();
        assert_eq!(listener.hears_ejection_of(&bob).await, sold_in);
        app.await_watch(&room, "active").await;
        alice.knocks(&room).await.ok();
        app.assert_roster(&room, &[&alice, &carol]).await;
    }
}

#[tokio::test]
async fn a_contract_that_answers_for_nobody_pauses_its_own_room_alone() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let (room, [alice, bob]) = app.room_of(watched()).await;
    app.chain.mint_nft(alice.address).await.unwrap();
    let nft = json!({ "type": "nft_ownership", "chainId": 8453, "contractAddress": NFT });
    let broken = alice.opens(with(watched(), json!({ "conditions": [nft] }))).await;
    let mut listener = app.listen(&room).await;

    app.chain.set_code(NFT, &[]).await.unwrap();
    app.sell_all(&bob).await;

    listener.hears_ejection_of(&bob).await;
    app.await_watch(&broken, "chain_unreachable").await;
    app.await_watch(&room, "active").await;
    app.assert_roster(&broken, &[&alice]).await;
}

#[apply(on_both_stores!)]
async fn after_a_kill_and_a_long_absence_the_watch_goes_on_by_itself(store: StoreKind) {
    let (chain, store) = (TestNode::base().await, TestStore::new(store));
    let mut service = Running::serve(store.variables(&chain.url, &[])).await;
    let [alice, bob] = [(); 2].map(|()| service.api.stranger());
    for agent in [&alice, &bob] {
        chain.mint_usdc(agent.address, usdc(100)).await.unwrap();
    }
    let room = alice.opens(watched()).await;
    let epoch = bob.joins(&room).await.ok()["epoch"].as_u64().unwrap();

    service.signal("KILL").await;
    chain.transfer_usdc(bob.address, MARKET, usdc(1)).await.unwrap();
    chain.mine(300).await;
    let mut service = Running::serve(store.variables(&chain.url, &[])).await;

    let mut listener = service.api.resume(&room, epoch).await;
    listener.hears_ejection_of(&bob).await;
    service.api.await_watch(&room, "active").await;
    service.api.assert_roster(&room, &[&alice]).await;
    assert!(service.signal("TERM").await.success());
    assert_eq!(listener.next().await, None);
}
