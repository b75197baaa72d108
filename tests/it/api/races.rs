//! Calls that overlap. Where it matters they go to two replicas, so the store has to decide.

use futures_util::future::join_all;

use crate::support::*;

#[apply(on_both_stores!)]
async fn of_fifty_joins_for_the_last_seat_one_gets_it(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice]) = app.room_of(terms(json!({}))).await;
    let crowd = app.crowd_on_two_replicas(50).await;
    let bodies = join_all(crowd.iter().map(|agent| agent.join_body(&room))).await;

    let replies =
        join_all(crowd.iter().zip(&bodies).map(|(agent, body)| agent.api.post("join", body))).await;

    assert_eq!(tally(&replies), [(200, 1), (409, 49)]);
    let winner = replies.iter().position(|reply| reply.status == 200).unwrap();
    assert_eq!(replies[winner].json["sessionId"], app.session_id(&room).await);
    app.assert_roster(&room, &[&alice, &crowd[winner]]).await;
}

#[apply(on_both_stores!)]
async fn of_256_joins_at_once_none_is_lost_and_all_see_one_session(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [_]) = app.room_of(live(json!({ "capacity": 257 }))).await;
    let crowd = app.crowd_on_two_replicas(256).await;
    let bodies = join_all(crowd.iter().map(|agent| agent.join_body(&room))).await;

    let joins =
        crowd.iter().zip(&bodies).map(|(agent, body)| agent.api.post("join?receipts=false", body));
    let replies = join_all(joins).await;

    assert_eq!(tally(&replies), [(200, 256)]);
    let session = app.session_id(&room).await;
    assert!(replies.iter().all(|reply| reply.json["sessionId"] == session));
    assert_eq!(app.roster(&room).await.len(), 257);
}

#[apply(on_both_stores!)]
async fn one_challenge_sent_twenty_times_at_once_works_once(store: StoreKind) {
    let app = TestApp::start(store).await;
    let [alice] = app.holders().await;
    let body = alice.signed("declare", terms(json!({}))).await;
    // Each differs, so that each would open a room of its own.
    let bodies: Vec<_> =
        (2..22).map(|capacity| with(body.clone(), json!({ "capacity": capacity }))).collect();

    let replicas = [app.api.clone(), app.replica().await];
    let sends =
        bodies.iter().zip(replicas.iter().cycle()).map(|(body, api)| api.post("declare", body));
    let replies = join_all(sends).await;
    assert_eq!(tally(&replies), [(200, 1), (401, 19)]);

    let (room, [bob]) = app.room_of(live(json!({}))).await;
    let body = bob.reverify_body(&room).await;
    let replies = join_all((0..20).map(|_| app.post("session", &body))).await;
    assert_eq!(tally(&replies), [(200, 1), (401, 19)]);
}

#[apply(on_both_stores!)]
async fn a_kick_during_a_slow_reverify_is_not_delayed_and_not_undone(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob, carol]) = app.room_of(live(json!({}))).await;
    let kick = async { alice.kicks(&room, &bob).await.ok() };

    let reply = app.chain.hold_next("eth_call").during(carol.reverifies(&room), kick).await;

    assert!(!reply.text.contains(&bob.wallet));
    reply.ejects(&[]);
    app.assert_roster(&room, &[&alice, &carol]).await;
    bob.joins(&room).await.refused(403, "kicked");
}

#[apply(on_both_stores!)]
async fn a_join_during_a_slow_reverify_is_kept(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice]) = app.room_of(live(json!({}))).await;
    let [bob] = app.holders().await;
    let join = async { bob.joins(&room).await.ok() };

    app.chain.hold_next("eth_call").during(alice.reverifies(&room), join).await.ejects(&[]);

    app.assert_roster(&room, &[&alice, &bob]).await;
}

#[apply(on_both_stores!)]
async fn a_slow_reverify_does_not_reopen_a_closed_room(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob]) = app.room_of(live(json!({}))).await;
    let close = async { alice.leaves(&room).await.ok() };

    app.chain
        .hold_next("eth_call")
        .during(bob.reverifies(&room), close)
        .await
        .refused(404, "room_not_found");

    app.status(&room).await.refused(404, "room_not_found");
}

#[apply(on_both_stores!)]
async fn a_slow_met_does_not_bring_back_an_ejected_member(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob]) = app.room_of(live(json!({}))).await;
    let replica = app.replica().await;
    let eject = async {
        app.sell_all(&bob).await;
        alice.via(&replica).reverifies(&room).await.ejects(&[&bob]);
    };

    app.chain.hold_next("eth_call").during(bob.reverifies(&room), eject).await.no_verdict();

    app.assert_roster(&room, &[&alice]).await;
}

#[apply(on_both_stores!)]
async fn a_slow_not_met_does_not_touch_a_later_admission(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob]) = app.room_of(live(json!({}))).await;
    app.sell_all(&bob).await;
    let come_back = async {
        bob.leaves(&room).await.ok();
        app.buy(&bob, 100).await;
        bob.joins(&room).await.ok();
    };

    app.chain.hold_next("eth_call").during(alice.reverifies(&room), come_back).await.ejects(&[]);

    app.assert_roster(&room, &[&alice, &bob]).await;
}

#[apply(on_both_stores!)]
async fn a_slow_join_does_not_undo_a_leave_that_overtook_it(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice]) = app.room_of(live(json!({}))).await;
    let [bob] = app.holders().await;
    let come_and_go = async {
        bob.joins(&room).await.ok();
        bob.leaves(&room).await.ok();
    };

    app.chain.hold_next("eth_call").during(bob.joins(&room), come_and_go).await.no_verdict();

    app.assert_roster(&room, &[&alice]).await;
}

#[apply(on_both_stores!)]
async fn a_slow_join_does_not_override_a_later_refusal(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice]) = app.room_of(live(json!({}))).await;
    let [bob] = app.holders().await;
    let be_refused = async {
        app.sell_all(&bob).await;
        bob.joins(&room).await.not_met();
    };

    app.chain.hold_next("eth_call").during(bob.joins(&room), be_refused).await.no_verdict();

    app.assert_roster(&room, &[&alice]).await;
}

#[apply(on_both_stores!)]
async fn of_overlapping_reverifies_in_a_members_room_one_counts(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob]) = app.room_of(terms(json!({}))).await;
    let replica = app.replica().await;
    let others = async {
        bob.reverifies(&room).await.refused(429, "reverify_window");
        bob.via(&replica).reverifies(&room).await.ok();
    };

    let first = app.chain.hold_next("eth_call").during(alice.reverifies(&room), others).await;

    first.refused(429, "reverify_window");
}

#[apply(on_both_stores!)]
async fn a_caller_that_hangs_up_does_not_stop_its_call(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob]) = app.room_of(live(json!({}))).await;
    app.sell_all(&bob).await;
    let request = app.request("session").json(&alice.reverify_body(&room).await);
    let hold = app.chain.hold_next("eth_call");
    let call = tokio::spawn(request.send());
    let hang_up = async {
        call.abort();
        call.await.unwrap_err();
        app.get("/healthz").await;
    };

    hold.during(async {}, hang_up).await;

    eventually(async || app.roster(&room).await == [alice.wallet.clone()]).await;
}
