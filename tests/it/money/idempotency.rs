use futures_util::future::join_all;

use super::x402::paid_declare;
use crate::support::*;

async fn keyed(api: &Api, key: &str, path: &str, body: &Value) -> Reply {
    Reply::to(api.request(path).header("Idempotency-Key", key).json(body)).await
}

#[apply(on_both_stores!)]
async fn a_completed_call_is_answered_again_free_with_todays_roster(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let (alice, bob, carol) =
        (app.payer_with_credits(10).await, app.payer().await, app.payer().await);
    let declare = alice.signed("declare", live(json!({ "expiresIn": 200_000 }))).await;
    let declared = keyed(&app, "k", "declare", &declare).await.ok();
    let room = Room::of(&declared);
    let (join, refused_join) = (bob.join_body(&room).await, app.stranger().join_body(&room).await);
    keyed(&app, "k", "join", &join).await.ok();
    let refusal = keyed(&app, "k", "join", &refused_join).await.not_met();
    carol.joins(&room).await.ok();
    app.clock.advance_secs(23 * 3600);
    let replica = app.replica().await;

    assert_eq!(keyed(&replica, "k", "declare", &declare).await.ok(), declared);
    assert_eq!(
        keyed(&replica, "k", "join", &join).await.ok()["agents"].as_array().unwrap().len(),
        3
    );
    assert_eq!(keyed(&replica, "k", "join", &refused_join).await.not_met(), refusal);
    assert_eq!(app.credits(&alice).await, 6);

    keyed(&app, "another key", "join", &join).await.refused(401, "invalid_challenge");
    app.post("join", &join).await.refused(401, "invalid_challenge");
    keyed(&app, "k", "join", &with(join.clone(), json!({ "more": 1 })))
        .await
        .refused(401, "invalid_challenge");
    app.clock.advance_secs(3600);
    keyed(&app, "k", "join", &join).await.refused(401, "invalid_challenge");
}

#[apply(on_both_stores!)]
async fn a_repeat_does_nothing_a_second_time_where_nothing_is_charged(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob, carol]) = app.room_of(terms(json!({ "capacity": 3 }))).await;
    app.sell_all(&carol).await;
    let (reverify, leave) = (
        alice.reverify_body(&room).await,
        bob.signed("leave", json!({ "action": "leave", "channelId": room.channel })).await,
    );
    let balance = bob.signed("credits", json!({})).await;

    for _ in 0..2 {
        keyed(&app, "k", "session", &reverify).await.ejects(&[&carol]);
        keyed(&app, "k", "credits", &balance).await.ok();
    }
    keyed(&app, "k", "session", &leave).await.ok();
    bob.joins(&room).await.ok();
    assert_eq!(keyed(&app, "k", "session", &leave).await.ok()["left"], bob.wallet);

    app.assert_roster(&room, &[&alice, &bob]).await;
}

#[apply(on_both_stores!)]
async fn a_repeat_of_a_call_that_is_under_way_is_told_to_wait(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let alice = app.payer_with_credits(5).await;
    let body = alice.signed("declare", terms(json!({}))).await;
    let send = || keyed(&app, "k", "declare", &body);

    let first =
        app.chain.hold_next("eth_call").during(send(), async { send().await.pending() }).await;
    assert_eq!(send().await.ok(), first.ok());

    let body = alice.signed("declare", terms(json!({}))).await;
    let replies = join_all((0..20).map(|_| keyed(&app, "k", "declare", &body))).await;
    assert!(
        replies.iter().all(|reply| [200, 503].contains(&reply.status)),
        "{:?}",
        tally(&replies)
    );
    assert_eq!(app.credits(&alice).await, 3);
}

#[apply(on_both_stores!)]
async fn a_402_or_503_is_not_remembered_and_a_settled_payment_is_not_taken_again(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let request = paid_declare(&app, &app.payer().await).await;
    let send = || Reply::to(request.build().header("Idempotency-Key", "k"));
    keyed(&app, "k", "declare", &request.body).await.quote();
    app.chain.fail(Fault::Status(500));
    send().await.no_verdict();
    app.chain.recover();

    let (first, second) = (send().await, send().await);

    assert_eq!(
        first.x402_header("payment-response").unwrap(),
        second.x402_header("payment-response").unwrap()
    );
    assert_eq!(first.json, second.ok());
    // A client that starts over sends no payment at first, and is not asked for one.
    assert_eq!(keyed(&app, "k", "declare", &request.body).await.ok(), first.ok());
    assert_eq!(app.takings().await, 50);
}

#[apply(on_both_stores!)]
async fn a_repeat_may_overtake_a_try_that_has_stalled_and_only_one_of_them_counts(
    store: StoreKind,
) {
    for is_charged in [true, false] {
        let app =
            if is_charged { TestApp::charging(store).await } else { TestApp::start(store).await };
        let (alice, bob) = (app.payer_with_credits(10).await, app.payer().await);
        let room = alice.opens(live(json!({}))).await;
        bob.joins(&room).await.ok();
        app.sell_all(&bob).await;
        let body = alice.reverify_body(&room).await;
        let send = || keyed(&app, "k", "session", &body);
        let overtake = async {
            app.clock.advance_secs(15);
            send().await.ejects(&[&bob]);
        };

        app.chain.hold_next("eth_call").during(send(), overtake).await.pending();

        send().await.ejects(&[&bob]);
        assert_eq!(app.audit().await.spent, if is_charged { 4 } else { 0 });
    }
}
