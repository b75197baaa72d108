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
        let_verdicts_age(&app, &room).await;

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
async fn blocks_missed_while_only_reads_failed_are_still_judged() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let (room, [_, bob]) = app.room_of(watched()).await;
    let mut listener = app.listen(&room).await;

    app.chain.fail(Fault::NoCalls);
    app.sell_all(&bob).await;
    let sold_in = app.chain.height().await;
    app.buy(&bob, 100).await;
    app.await_watch(&room, "chain_unreachable").await;
    app.chain.recover();

    assert_eq!(listener.hears_ejection_of(&bob).await, sold_in);
}

#[tokio::test]
async fn across_two_chains_an_outage_neither_invents_a_state_nor_hides_a_sale() {
    let optimism = TestNode::start(10, &[]).await;
    let settings = [("CHAINS__10__RPC", &*optimism.url), ("CHAINS__10__MAX_HEAD_AGE_SEC", "9999")];
    let app = TestApp::start_with(StoreKind::Embedded, &settings).await;
    let conditions = [holds(USDC, "100"), with(holds(USDC, "100"), json!({ "chainId": 10 }))];
    let terms = json!({ "conditions": conditions, "rule": { "any": [0, 1] } });
    let (room, [alice, bob]) = app.room_of(with(watched(), terms)).await;
    let mut listener = app.listen(&room).await;
    let sell_on_optimism =
        async || optimism.transfer_usdc(bob.address, MARKET, usdc(100)).await.unwrap();

    // Bob holds on one chain or the other at every moment.
    app.chain.fail(Fault::Status(502));
    optimism.mint_usdc(bob.address, usdc(100)).await.unwrap();
    app.sell_all(&bob).await;
    app.buy(&bob, 100).await;
    sell_on_optimism().await;
    app.clock.advance_secs(60);
    app.chain.recover();
    app.await_watch(&room, "active").await;
    app.assert_roster(&room, &[&alice, &bob]).await;

    // Now he sells on both, the second time while Base's node shows his old holding.
    optimism.mint_usdc(bob.address, usdc(100)).await.unwrap();
    let while_he_held = app.chain.height().await;
    app.sell_all(&bob).await;
    let_verdicts_age(&app, &room).await;
    app.chain.fail(Fault::StuckAt(while_he_held));
    sell_on_optimism().await;
    app.await_watch(&room, "chain_unreachable").await;
    app.chain.recover();
    listener.hears_ejection_of(&bob).await;
}

#[tokio::test]
async fn a_room_that_burns_gas_is_read_apart_from_the_others() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let (room, [alice, bob]) = app.room_of(watched()).await;
    let (burner, endless_loop) = (random_address(), [0x5b, 0x5f, 0x56]);
    app.chain.set_code(burner, &endless_loop).await.unwrap();
    let view = json!({ "type": "evm_view_call", "chainId": 8453, "contractAddress": burner, "selector": "burn(address)" });
    let terms = json!({ "conditions": [holds(USDC, "100"), view], "rule": { "any": [0, 1] } });
    let (costly, [_, carol]) = app.room_of(with(watched(), terms)).await;
    let_a_block_pass(&app).await;
    let_verdicts_age(&app, &costly).await;
    let (mut of_ordinary, mut of_costly) = (app.listen(&room).await, app.listen(&costly).await);

    let hold = app.chain.hold_next_naming(burner);
    let meanwhile = async {
        app.sell_all(&bob).await;
        of_ordinary.hears_ejection_of(&bob).await;
        assert_eq!(app.roster(&costly).await.len(), 2);
    };
    hold.during(app.sell_all(&carol), meanwhile).await;

    of_costly.hears_ejection_of(&carol).await;
    app.assert_roster(&room, &[&alice]).await;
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
