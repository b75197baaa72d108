//! The bad day: an unanswered read is never a verdict.

use crate::support::*;

#[apply(on_both_stores!)]
async fn a_node_that_does_not_answer_removes_nobody_and_starts_no_window(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob]) =
        app.room_of(terms(json!({ "capacity": 3, "autoStart": true }))).await;
    let [carol] = app.holders().await;
    app.sell_all(&bob).await;
    let before = app.session(&room).await.text;

    for fault in [
        Fault::Status(500),
        Fault::Status(429),
        Fault::RateLimited,
        Fault::NotJson,
        Fault::NullResult,
    ] {
        app.chain.fail(fault);
        alice.reverifies(&room).await.no_verdict();
        carol.joins(&room).await.no_verdict();
        assert_eq!(app.session(&room).await.text, before, "{fault:?}");
    }

    app.chain.recover();
    alice.reverifies(&room).await.ejects(&[&bob]);
}

#[apply(on_both_stores!)]
async fn a_lagging_node_cannot_readmit_an_ejected_wallet(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob]) = app.room_of(live(json!({}))).await;
    let while_holding = app.chain.height().await;
    app.sell_all(&bob).await;
    alice.reverifies(&room).await.ejects(&[&bob]);

    app.chain.fail(Fault::StuckAt(while_holding));

    bob.joins(&room).await.no_verdict();
    app.assert_roster(&room, &[&alice]).await;
}

#[apply(on_both_stores!)]
async fn a_lagging_node_cannot_eject_a_member_who_bought_later(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice]) = app.room_of(live(json!({}))).await;
    let before_buying = app.chain.height().await;
    let bob = app.agent_holding(100).await;
    bob.joins(&room).await.ok();

    app.chain.fail(Fault::StuckAt(before_buying));

    alice.reverifies(&room).await.no_verdict();
    app.assert_roster(&room, &[&alice, &bob]).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn while_redis_is_away_the_answer_is_503_and_never_an_ended_session() {
    let mut app = TestApp::start(StoreKind::Redis).await;
    let (room, [alice, bob]) = app.room_of(live(json!({}))).await;
    let session = app.session_id(&room).await;

    app.store.redis.as_mut().unwrap().stop();
    app.read(&session).await.refused(503, "store_unavailable");
    alice.challenge("leave").await.refused(503, "store_unavailable");

    app.store.redis.as_mut().unwrap().resume();
    eventually(async || app.read(&session).await.status == 200).await;
    alice.kicks(&room, &bob).await.ok();
}

#[apply(on_both_stores!)]
async fn a_room_and_its_removals_outlive_kill_9(store: StoreKind) {
    let (chain, store) = (TestNode::base().await, TestStore::new(store));
    let mut first = Running::serve(store.variables(&chain.url, &[])).await;
    let [alice, bob, carol] = [(); 3].map(|()| first.api.stranger());
    for agent in [&alice, &bob, &carol] {
        chain.mint_usdc(agent.address, usdc(100)).await.unwrap();
    }
    let room = alice.opens(live(json!({}))).await;
    carol.joins(&room).await.ok();
    let bobs_join = bob.join_body(&room).await;
    first.api.post("join", &bobs_join).await.ok();
    let (agents, jwks) = (
        first.api.session(&room).await.ok()["agents"].clone(),
        first.api.get("/.well-known/jwks.json").await.text,
    );
    alice.kicks(&room, &bob).await.ok();

    first.signal("KILL").await;
    let second = Running::serve(store.variables(&chain.url, &[])).await;

    assert_eq!(second.api.session(&room).await.ok()["agents"], json!([agents[0], agents[1]]));
    assert_eq!(second.api.get("/.well-known/jwks.json").await.text, jwks);
    second.api.post("join", &bobs_join).await.refused(401, "invalid_challenge");
    bob.via(&second.api).joins(&room).await.refused(403, "kicked");
}
