use crate::support::*;

#[apply(on_both_stores!)]
async fn a_kicked_wallet_stays_out(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob, carol]) = app.room_of(terms(json!({ "capacity": 3 }))).await;

    assert_eq!(
        alice.kicks(&room, &bob).await.ok(),
        json!({ "kicked": bob.wallet, "remainingAgents": 2 })
    );

    app.assert_roster(&room, &[&alice, &carol]).await;
    bob.joins(&room).await.refused(403, "kicked");
    bob.reverifies(&room).await.refused(403, "not_member");
}

#[apply(on_both_stores!)]
async fn only_the_creator_kicks_and_only_a_member(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob, carol]) = app.room_of(live(json!({}))).await;

    bob.kicks(&room, &carol).await.refused(403, "not_creator");
    bob.kicks(&room, &alice).await.refused(403, "not_creator");
    alice.kicks(&room, &app.stranger()).await.refused(404, "member_not_found");
    alice.kicks(&room, &alice).await.invalid("wallet");
    let forged = json!({ "action": "kick", "channelId": room.channel, "wallet": carol.wallet, "creatorWallet": alice.wallet });
    app.post("session", &bob.signed("kick", forged).await).await.refused(401, "invalid_challenge");

    app.assert_roster(&room, &[&alice, &bob, &carol]).await;
}

#[apply(on_both_stores!)]
async fn one_who_left_may_come_back_and_the_session_stays_live_meanwhile(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob]) = app.room_of(terms(json!({}))).await;

    assert_eq!(bob.leaves(&room).await.ok(), json!({ "left": bob.wallet, "remainingAgents": 1 }));

    app.assert_roster(&room, &[&alice]).await;
    bob.leaves(&room).await.refused(403, "not_member");
    bob.joins(&room).await.ok();
    app.assert_roster(&room, &[&alice, &bob]).await;
}

#[apply(on_both_stores!)]
async fn a_seat_can_be_given_up_before_the_session_starts(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [_, bob]) = app.room_of(terms(json!({ "capacity": 3 }))).await;

    bob.leaves(&room).await.ok();

    assert_eq!(app.agent_holding(100).await.joins(&room).await.ok()["status"], "waiting");
}

#[apply(on_both_stores!)]
async fn the_room_closes_when_its_creator_leaves(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob]) = app.room_of(live(json!({}))).await;
    let session = app.session_id(&room).await;

    assert_eq!(
        alice.leaves(&room).await.ok(),
        json!({ "left": alice.wallet, "channelClosed": true })
    );

    assert_eq!(app.read(&session).await.ok(), json!({ "valid": false }));
    bob.leaves(&room).await.refused(404, "room_not_found");
    let store = app.store.open(app.clock.clone()).await.unwrap();
    for key in ["terms", "members:0", "receipt:0", "receipt:1"] {
        assert_eq!(store.engine().scan("room:", key).await.unwrap(), [], "{key}");
    }
}

#[apply(on_both_stores!)]
async fn a_removal_shows_at_once_on_a_replica_that_had_the_room_in_memory(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob]) = app.room_of(live(json!({}))).await;
    let replica = app.replica().await;
    let light = format!("{}&receipts=false", replica.session_id(&room).await);
    replica.assert_roster(&room, &[&alice, &bob]).await;

    alice.kicks(&room, &bob).await.ok();

    assert!(!replica.read(&light).await.text.contains(&bob.wallet));
    replica.assert_roster(&room, &[&alice]).await;
    bob.via(&replica).joins(&room).await.refused(403, "kicked");
}
