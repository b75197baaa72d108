use futures_util::future::join_all;

use crate::support::*;

#[apply(on_both_stores!)]
async fn the_creator_pays_a_credit_for_each_signed_answer(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let (alice, bob) = (app.payer_with_credits(10).await, app.payer_with_credits(10).await);

    let room = alice.opens(terms(json!({ "capacity": 3, "autoStart": true }))).await;
    assert_eq!(app.credits(&alice).await, 9);
    bob.joins(&room).await.ok();
    app.stranger().joins(&room).await.not_met();
    assert_eq!(app.credits(&alice).await, 7);
    bob.reverifies(&room).await.ok();
    alice.kicks(&room, &bob).await.ok();
    alice.declares(json!({ "conditions": [holds(USDC, "1000")] })).await.not_met();

    assert_eq!((app.credits(&alice).await, app.credits(&bob).await), (4, 10));
    assert_eq!((app.audit().await.spent, app.takings().await), (6, 0));
}

#[apply(on_both_stores!)]
async fn who_pays_for_a_reverify_follows_the_policy(store: StoreKind) {
    let app = TestApp::charging(store).await;
    for (policy, creator_asks, left) in
        [("members", false, (6, 10)), ("creator", true, (6, 10)), ("requester", false, (8, 8))]
    {
        let (alice, bob) = (app.payer_with_credits(10).await, app.payer_with_credits(10).await);
        let room = alice.opens(terms(json!({ "reverifyPolicy": policy }))).await;
        bob.joins(&room).await.ok();

        if creator_asks { &alice } else { &bob }.reverifies(&room).await.ok();

        assert_eq!((app.credits(&alice).await, app.credits(&bob).await), left, "{policy}");
    }
}

#[apply(on_both_stores!)]
async fn a_call_is_paid_wholly_in_credits_or_wholly_by_x402(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let (alice, bob) = (app.payer_with_credits(3).await, app.payer().await);
    let room = alice.opens(live(json!({}))).await;
    bob.joins(&room).await.ok();

    let request = app.quoted(&alice, "session", alice.reverify_body(&room).await).await;
    request.send().await.ok();
    assert_eq!((app.credits(&alice).await, app.takings().await), (1, 30));

    // With credits to hand, a payment that comes along is left alone.
    let request = app.quoted(&alice, "session", alice.reverify_body(&room).await).await;
    app.grant(&alice, 1).await;
    let reply = request.send().await;
    assert_eq!((reply.status, reply.x402_header("payment-response")), (200, None));
    assert_eq!((app.credits(&alice).await, app.takings().await), (0, 30));
}

#[apply(on_both_stores!)]
async fn the_entry_budget_keeps_strangers_from_draining_a_creator(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let (alice, bob) = (app.payer_with_credits(100).await, app.payer_with_credits(100).await);
    let room = alice.opens(live(json!({ "capacity": 3, "expiresIn": 200_000 }))).await;
    app.chain.fail(Fault::Status(500));
    app.stranger().joins(&room).await.no_verdict();
    app.chain.recover();
    let strangers: Vec<_> = (0..25).map(|_| app.stranger()).collect();

    let replies = join_all(strangers.iter().map(|stranger| stranger.joins(&room))).await;

    assert_eq!(tally(&replies), [(402, 9), (403, 16)]);
    app.quoted(&bob, "join", bob.join_body(&room).await).await.send().await.ok();
    assert_eq!(
        (app.credits(&alice).await, app.credits(&bob).await, app.takings().await),
        (83, 100, 15)
    );

    app.clock.advance_secs(24 * 3600);
    app.stranger().joins(&room).await.not_met();
    let self_paying = alice.opens(live(json!({ "entryBudget": 0 }))).await;
    bob.joins(&self_paying).await.quote();
    app.audit().await;
}

#[apply(on_both_stores!)]
async fn parallel_calls_never_overdraw_a_balance(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let alice = app.payer_with_credits(7).await;
    let callers = [alice.clone(), alice.via(&app.replica().await)];

    let replies =
        join_all(callers.iter().cycle().take(30).map(|caller| caller.declares(terms(json!({})))))
            .await;

    assert_eq!(tally(&replies), [(200, 7), (402, 23)]);
    assert_eq!((app.credits(&alice).await, app.audit().await.spent), (0, 7));
}

#[apply(on_both_stores!)]
async fn credits_are_held_while_a_check_runs(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let alice = app.payer_with_credits(1).await;
    let meanwhile = async {
        let balance = app.post("credits", &alice.signed("credits", json!({})).await).await.ok();
        assert_eq!(balance, json!({ "wallet": alice.wallet, "credits": 0, "held": 1 }));
        alice.declares(terms(json!({}))).await.quote();
        let audit = app.ledger().await.audit().await.unwrap();
        assert_eq!((audit.held, audit.faults), (1, vec![]));
    };

    app.chain.hold_next("eth_call").during(alice.declares(terms(json!({}))), meanwhile).await.ok();
}

#[apply(on_both_stores!)]
async fn a_balance_is_shown_only_to_its_wallet(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let alice = app.payer_with_credits(3).await;

    app.post("credits", &json!({ "wallet": alice.wallet }))
        .await
        .refused(401, "signature_required");
    app.post("credits", &alice.signed("join", json!({})).await)
        .await
        .refused(401, "invalid_challenge");
    assert_eq!(app.credits(&app.stranger()).await, 0);
}

#[tokio::test]
async fn an_operator_can_change_prices_tiers_and_depths() {
    let settings = [
        ("BILLING__PRICES__DECLARE", "0.01"),
        ("BILLING__TIERS__1", "7"),
        ("BILLING__TIERS__10", "9"),
        ("CHAINS__8453__CONFIRMATIONS", "1"),
    ];
    let app = TestApp::charging_with(StoreKind::Embedded, &settings).await;
    let alice = app.payer().await;

    assert_eq!(alice.declares(terms(json!({}))).await.quote()["accepts"][0]["amount"], "10000");
    let payment = app.chain.transfer_usdc(alice.address, PAY_TO, usdc(1)).await.unwrap();
    let bought = app
        .post("buy-key", &json!({ "txHash": payment.transaction_hash, "chainId": 8453 }))
        .await
        .ok();
    assert_eq!((&bought["creditsAdded"], &bought["rate"]), (&json!(7), &json!("7 credits/$1")));
    let guide = app.get("/llms.txt").await.text;
    assert!(
        guide.contains("declare $0.01, join $0.15") && guide.contains("7 from $1, 9 from $10"),
        "{guide}"
    );
}

#[tokio::test]
async fn without_a_facilitator_only_credits_are_taken() {
    let app = TestApp::start_with(StoreKind::Embedded, &[TAKES_MONEY]).await;

    let refusal =
        app.payer().await.declares(terms(json!({}))).await.refused(402, "payment_required");

    assert_eq!(refusal.says("1 credit").x402_header("payment-required"), None);
    app.payer_with_credits(1).await.declares(terms(json!({}))).await.ok();
}
