//! What a watch costs.

use super::*;

/// A watched room of three, after which its creator has `credits` left.
async fn room_with(store: StoreKind, credits: u64) -> (TestApp, Room, [Agent; 3]) {
    let app = TestApp::start_with(store, &[TAKES_MONEY]).await;
    let agents = app.holders().await;
    app.grant(&agents[0], 3 + credits).await;
    let room = agents[0].opens(watched()).await;
    for agent in &agents[1..] {
        agent.joins(&room).await.ok();
    }
    (app, room, agents)
}

#[apply(on_both_stores!)]
async fn three_replicas_charge_once_for_an_ejection_or_a_renewal_and_never_for_quiet(
    store: StoreKind,
) {
    let (app, room, [alice, bob, carol]) = room_with(store, 20).await;
    for replica in [app.replica().await, app.replica().await] {
        replica.await_watch(&room, "active").await;
    }
    let mut listener = app.listen(&room).await;
    for _ in 0..3 {
        let_a_block_pass(&app).await;
    }
    assert_eq!(app.credits(&alice).await, 20);

    app.sell_all(&bob).await;
    listener.hears_ejection_of(&bob).await;
    let before = app.session(&room).await.ok();
    app.clock.advance_secs(1745);
    assert_eq!(listener.hears("reverified", None).await["reason"], "renewal");

    assert_ne!(app.session(&room).await.ok()["agents"][1], before["agents"][1]);
    app.clock.advance_secs(600);
    eventually(async || carol.knocks(&room).await.status == 200).await;
    app.audit().await;
    assert_eq!(app.credits(&alice).await, 20 - 1 - 2);
}

#[apply(on_both_stores!)]
async fn with_no_credits_nobody_is_removed_and_the_door_shuts_until_there_are_more(
    store: StoreKind,
) {
    let (app, room, [alice, bob, carol]) = room_with(store, 1).await;
    let mut listener = app.listen(&room).await;
    let_verdicts_age(&app, &room).await;

    app.sell_all(&bob).await;
    listener.hears_ejection_of(&bob).await;
    app.await_watch(&room, "out_of_credits").await;
    app.sell_all(&carol).await;

    alice.knocks(&room).await.ok();
    app.clock.advance_secs(30);
    for agent in [&alice, &carol] {
        agent.knocks(&room).await.refused(403, "watch_paused").says("out of credits");
    }
    app.assert_roster(&room, &[&alice, &carol]).await;
    let session = app.session(&room).await.ok();
    assert!(session["watch"]["graceEndsAt"].is_string());
    assert_eq!(verified(&app, &session["roster"]).await["payload"]["watch"], "paused");

    app.grant(&alice, 5).await;
    listener.hears_ejection_of(&carol).await;
    app.await_watch(&room, "active").await;
    alice.knocks(&room).await.ok();
    app.audit().await;
    assert_eq!(app.credits(&alice).await, 4);
}
