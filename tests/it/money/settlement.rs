//! Between the verdict and the answer: a settlement that is slow, fails, or is not known.

use super::x402::paid_declare;
use crate::support::*;

/// A live room for two, whose joiners pay for themselves, and bob's paid join.
async fn bobs_join(
    store: StoreKind,
) -> (ScriptedFacilitator, TestApp, Room, [Agent; 2], PaidRequest) {
    let (facilitator, app) = ScriptedFacilitator::with_app(store, &[]).await;
    let (alice, bob) = (app.payer_with_credits(1).await, app.payer().await);
    let room = alice.opens(live(json!({ "capacity": 2 }))).await;
    let request = app.quoted(&bob, "join", bob.join_body(&room).await).await;
    (facilitator, app, room, [alice, bob], request)
}

async fn let_it_lapse(app: &TestApp) {
    app.chain.request::<Value>("evm_increaseTime", [400]).await.unwrap();
    app.chain.request::<Value>("evm_mine", json!([])).await.unwrap();
}

#[apply(on_both_stores!)]
async fn a_result_stays_unseen_until_its_payment_settles(store: StoreKind) {
    let (facilitator, app, room, [alice, bob], request) = bobs_join(store).await;
    let while_joining = async {
        app.assert_roster(&room, &[&alice]).await;
        assert_eq!(app.status(&room).await.ok()["agentsJoined"], 1);
        app.payer().await.joins(&room).await.refused(409, "room_full");
        request.send().await.pending();
        bob.joins(&room).await.pending();
    };
    facilitator.hold_next_settlement().during(request.send(), while_joining).await.ok();

    app.sell_all(&bob).await;
    let reverify = app.quoted(&alice, "session", alice.reverify_body(&room).await).await;
    let before = app.session(&room).await.text;
    let while_ejecting = async { assert_eq!(app.session(&room).await.text, before) };
    facilitator
        .hold_next_settlement()
        .during(reverify.send(), while_ejecting)
        .await
        .ejects(&[&bob]);
    assert_eq!(app.takings().await, 45);
}

#[apply(on_both_stores!)]
async fn staged_work_delays_no_kick_and_does_not_undo_it(store: StoreKind) {
    let (facilitator, app, room, [alice, bob], request) = bobs_join(store).await;
    request.send().await.ok();
    let reverify = app.quoted(&bob, "session", bob.reverify_body(&room).await).await;
    let kick = async { alice.kicks(&room, &bob).await.ok() };

    facilitator.hold_next_settlement().during(reverify.send(), kick).await.ejects(&[]);

    app.assert_roster(&room, &[&alice]).await;
}

#[apply(on_both_stores!)]
async fn a_refused_settlement_delivers_nothing_and_frees_seat_and_payment(store: StoreKind) {
    let (facilitator, app, room, [alice, bob], request) = bobs_join(store).await;
    facilitator.fails_to_settle(200, "insufficient_funds");

    let reply = request.send().await;

    let settlement = reply.x402_header("payment-response").unwrap();
    assert_eq!(
        (&settlement["success"], &settlement["errorReason"]),
        (&json!(false), &json!("insufficient_funds"))
    );
    assert!(!reply.text.contains("attestation"));
    reply.quote();
    app.assert_roster(&room, &[&alice]).await;

    facilitator.behaves();
    request.send().await.ok();
    app.assert_roster(&room, &[&alice, &bob]).await;
    assert_eq!(app.audit().await.paid_over_x402, 150_000);
}

#[apply(on_both_stores!)]
async fn a_payer_who_backs_out_after_the_verification_gets_nothing_and_not_often(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let (alice, mallory) = (app.payer().await, app.payer().await);
    let by_mallory = async || {
        app.quoted(&mallory, "declare", alice.signed("declare", live(json!({}))).await).await
    };

    for round in 0..5 {
        let request = by_mallory().await;
        let back_out = async {
            if round == 0 {
                app.sell_all(&mallory).await
            } else {
                request.payment.cancel(&app.chain).await
            }
        };
        app.chain.hold_next("eth_estimateGas").during(request.send(), back_out).await.quote();
        app.buy(&mallory, 1).await;
    }

    by_mallory().await.send().await.refused(429, "rate_limited");
    let store = app.store.open(app.clock.clone()).await.unwrap();
    assert_eq!(
        (store.engine().scan("room:", "head").await.unwrap(), app.takings().await),
        (vec![], 0)
    );
    assert_eq!(app.audit().await.entries, 0);
}

#[apply(on_both_stores!)]
async fn whatever_the_facilitator_says_money_that_has_landed_is_delivered_on(store: StoreKind) {
    let (facilitator, app) = ScriptedFacilitator::with_app(store, &[]).await;
    let alice = app.payer().await;
    let failed = |reason| json!({ "success": false, "errorReason": reason, "transaction": "" });
    let answers = [
        (502, json!("Bad gateway")),
        (500, failed("settlement_pending")),
        (200, failed("invalid_exact_evm_nonce_already_used")),
        (200, failed("insufficient_funds")),
    ];

    for answer in answers {
        facilitator.script().settle_says = Some(answer);
        let reply = paid_declare(&app, &alice).await.send().await;
        assert_eq!(reply.x402_header("payment-response").unwrap()["success"], true);
        reply.ok();
    }
    assert_eq!((app.takings().await, app.audit().await.paid_over_x402), (200, 2_000_000));
}

#[apply(on_both_stores!)]
async fn a_payment_that_somebody_else_submits_first_still_pays(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let request = paid_declare(&app, &app.payer().await).await;

    let front_run = request.payment.submit(&app.chain);
    app.chain.hold_next("eth_estimateGas").during(request.send(), front_run).await.ok();

    assert_eq!((app.takings().await, app.audit().await.paid_over_x402), (50, 500_000));
}

#[apply(on_both_stores!)]
async fn an_unknown_settlement_that_lands_later_is_delivered_once_and_never_paid_twice(
    store: StoreKind,
) {
    let (facilitator, app, room, [alice, bob], request) = bobs_join(store).await;
    // What the official facilitator says when the node's reply to its broadcast is lost.
    facilitator.fails_to_settle(200, "invalid_exact_evm_transaction_failed");

    request.send().await.pending();

    request.send().await.pending();
    bob.joins(&room).await.pending();
    app.post("join", &request.body).await.refused(401, "invalid_challenge");
    // No timer gives it up, and long after the challenge has expired it is still known.
    app.clock.advance_secs(200);
    request.send().await.pending();
    app.assert_roster(&room, &[&alice]).await;

    let transaction = request.payment.submit(&app.chain).await;
    app.audit().await;

    app.assert_roster(&room, &[&alice, &bob]).await;
    let delivered = request.send().await;
    assert_eq!(
        delivered.x402_header("payment-response").unwrap()["transaction"],
        json!(transaction)
    );
    assert_eq!(delivered.ok()["agents"][1]["wallet"], bob.wallet);
    request.send().await.refused(409, "payment_used");
    assert_eq!(app.takings().await, 15);
}

#[apply(on_both_stores!)]
async fn a_bare_200_is_no_payment_and_the_call_ends_when_the_authorization_lapses(
    store: StoreKind,
) {
    let (facilitator, app, room, [alice, _], request) = bobs_join(store).await;
    facilitator.script().submits_nothing = true;
    facilitator.script().settle_says = Some((200, json!({ "isValid": true })));
    request.send().await.pending();

    let_it_lapse(&app).await;

    assert_eq!(app.audit().await.paid_over_x402, 0);
    app.assert_roster(&room, &[&alice]).await;
    app.grant(&alice, 1).await;
    app.payer().await.joins(&room).await.ok();
}

#[apply(on_both_stores!)]
async fn a_nonce_that_was_spent_on_something_else_is_no_payment(store: StoreKind) {
    let (facilitator, app, room, [alice, bob], request) = bobs_join(store).await;
    facilitator.fails_to_settle(500, "unexpected_error");
    let mut elsewhere = request.payment.clone();
    elsewhere.authorization()["to"] = json!(MARKET);
    let elsewhere = elsewhere.signed_by(&bob);

    facilitator
        .hold_next_settlement()
        .during(request.send(), elsewhere.submit(&app.chain))
        .await
        .quote();

    app.assert_roster(&room, &[&alice]).await;
    assert_eq!(app.audit().await.paid_over_x402, 0);
}

#[apply(on_both_stores!)]
async fn money_taken_for_a_room_that_has_closed_comes_back_as_credits(store: StoreKind) {
    let (facilitator, app, room, [alice, bob], request) = bobs_join(store).await;
    let close = async { alice.leaves(&room).await.ok() };

    let reply = facilitator.hold_next_settlement().during(request.send(), close).await;

    assert_eq!(reply.x402_header("payment-response").unwrap()["success"], true);
    reply.refused(409, "refunded").says("3 credits");
    app.status(&room).await.refused(404, "room_not_found");
    assert_eq!((app.credits(&bob).await, app.audit().await.refunded), (3, 3));
}

#[apply(on_both_stores!)]
async fn a_staged_seat_lapses_and_a_payment_that_lands_after_that_is_refunded(store: StoreKind) {
    let (facilitator, app, room, [alice, bob], request) = bobs_join(store).await;
    facilitator.fails_to_settle(500, "settlement_pending");
    request.send().await.pending();
    facilitator.behaves();
    app.clock.advance_secs(60);
    let carol = app.payer().await;
    app.quoted(&carol, "join", carol.join_body(&room).await).await.send().await.ok();

    request.payment.submit(&app.chain).await;

    assert_eq!((app.audit().await.refunded, app.credits(&bob).await), (3, 3));
    app.assert_roster(&room, &[&alice, &carol]).await;
    request.send().await.refused(409, "refunded");
}

#[apply(on_both_stores!)]
async fn a_payer_who_hangs_up_is_admitted_and_can_fetch_the_answer(store: StoreKind) {
    let (facilitator, app, room, [alice, bob], request) = bobs_join(store).await;
    let hold = facilitator.hold_next_settlement();
    let call = tokio::spawn(request.build().send());
    let hang_up = async {
        call.abort();
        call.await.unwrap_err();
        // A few round trips, in which the service notices the closed connection.
        app.assert_roster(&room, &[&alice]).await;
    };

    hold.during(async {}, hang_up).await;

    app.audit().await;
    app.assert_roster(&room, &[&alice, &bob]).await;
    request.send().await.ok();
    assert_eq!(app.takings().await, 15);
}

#[apply(on_both_stores!)]
async fn a_reverify_that_is_stuck_settling_does_not_shield_its_payer(store: StoreKind) {
    let (facilitator, app) = ScriptedFacilitator::with_app(store, &[]).await;
    let (alice, bob) = (app.payer_with_credits(2).await, app.payer().await);
    let room = alice.opens(terms(json!({}))).await;
    bob.joins(&room).await.ok();
    let stuck = app.quoted(&bob, "session", bob.reverify_body(&room).await).await;
    let eject = async {
        app.sell_all(&bob).await;
        app.buy(&bob, 1).await;
        app.grant(&alice, 2).await;
        app.clock.advance_secs(5);
        alice.reverifies(&room).await.ejects(&[&bob]);
    };

    facilitator.hold_next_settlement().during(stuck.send(), eject).await.ejects(&[]);

    app.assert_roster(&room, &[&alice]).await;
}

#[tokio::test]
async fn a_facilitator_that_refuses_or_is_down_costs_nothing() {
    let (facilitator, app, _, _, request) = bobs_join(StoreKind::Embedded).await;

    facilitator.script().verify_says =
        Some((400, json!({ "isValid": false, "invalidReason": "kyt_risk_detected" })));
    assert_eq!(request.send().await.quote()["error"], "kyt_risk_detected");
    for answer in [
        (401, json!({ "errorType": "unauthorized" })),
        (200, json!({})),
        (500, json!({ "isValid": true })),
    ] {
        facilitator.script().verify_says = Some(answer);
        request.send().await.no_verdict();
    }

    assert!(facilitator.script().requests.iter().all(|(path, ..)| path != "/x402/settle"));
    facilitator.behaves();
    request.send().await.ok();
    let (_, _, sent) = facilitator.script().requests.pop().unwrap();
    assert_eq!(sent["paymentRequirements"], request.payment.0["accepted"]);
    assert_eq!(app.takings().await, 15);
}

#[tokio::test]
async fn a_network_that_the_facilitator_does_not_serve_is_not_offered() {
    let (_facilitator, app) = ScriptedFacilitator::with_app(
        StoreKind::Embedded,
        &[("CHAINS__137__RPC", "http://127.0.0.1:1")],
    )
    .await;

    let offers = async || {
        app.stranger().declares(terms(json!({}))).await.quote()["accepts"].as_array().unwrap().len()
    };
    eventually(async || offers().await == 1).await;
}

#[tokio::test]
async fn coinbase_gets_a_token_of_its_own_for_each_request() {
    for key in tools::node("peers.js", "cdpKeys", &json!({})).await.as_array().unwrap() {
        let settings = [
            ("BILLING__CDP_API_KEY_ID", "key-1"),
            ("BILLING__CDP_API_KEY_SECRET", key["secret"].as_str().unwrap()),
        ];
        let (facilitator, app) =
            ScriptedFacilitator::with_app(StoreKind::Embedded, &settings).await;
        paid_declare(&app, &app.payer().await).await.send().await.ok();

        let (requests, mut nonces) =
            (facilitator.script().requests.clone(), std::collections::HashSet::new());
        for (path, authorization, body) in &requests {
            let jwt = authorization.as_ref().unwrap().strip_prefix("Bearer ").unwrap();
            let token = tools::node(
                "peers.js",
                "verifyJwt",
                &json!({ "jwk": key["jwk"], "jwt": jwt, "issuer": "cdp" }),
            )
            .await;
            let (claims, method) = (&token["payload"], if body.is_null() { "GET" } else { "POST" });
            let host = facilitator.url.split('/').nth(2).unwrap();
            assert_eq!(claims["uris"], json!([format!("{method} {host}{path}")]));
            assert_eq!(
                (&claims["sub"], &token["header"]["kid"]),
                (&json!("key-1"), &json!("key-1"))
            );
            assert_eq!(claims["exp"].as_u64().unwrap() - claims["nbf"].as_u64().unwrap(), 120);
            nonces.insert(token["header"]["nonce"].as_str().unwrap().to_owned());
        }
        assert_eq!(nonces.len(), 3);
    }
}
