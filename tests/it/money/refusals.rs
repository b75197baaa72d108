//! What gives no signed answer costs nothing, by either way of paying.

use anteroom::primitives::Clock;
use futures_util::future::join_all;

use crate::support::*;

/// Every call carries a good payment. With `credits`, those are what would be taken.
async fn nothing_is_charged(store: StoreKind, credits: u64) {
    let app = TestApp::charging(store).await;
    let token = app.chain.install("AwkwardToken").await;
    let (alice, bob, carol) =
        (app.payer_with_credits(6).await, app.payer().await, app.payer().await);
    let full = alice.opens(terms(json!({}))).await;
    bob.joins(&full).await.ok();
    alice.reverifies(&full).await.ok();
    let invited = alice.opens(live(json!({ "allow": [bob.wallet] }))).await;
    let unreadable = alice.opens(live(json!({ "conditions": [holds(token, "1")] }))).await;
    app.chain.set_code(token, &[0xfe]).await.unwrap();
    let offer = alice.declares(terms(json!({}))).await.quote()["accepts"][0].clone();
    if credits > 0 {
        app.grant(&alice, credits).await;
    }
    let limited = alice.via(&app.replica_with(&[("LIMITS__PAID_CALLS_PER_MINUTE", "1")]).await);
    limited.joins(&full).await;
    let declare = async |more| alice.signed("declare", terms(more)).await;
    let cases = [
        (400, &alice, "declare", declare(json!({ "capacity": 1 })).await, "500000"),
        (
            400,
            &alice,
            "declare",
            declare(json!({ "conditions": [holds(NFT, "1")] })).await,
            "500000",
        ),
        (401, &alice, "declare", declare(json!({ "signature": "0x00" })).await, "500000"),
        (403, &carol, "join", carol.join_body(&invited).await, "150000"),
        (404, &carol, "join", carol.join_body(&Room { channel: "ch_gone".into() }).await, "150000"),
        (409, &carol, "join", carol.join_body(&full).await, "150000"),
        (409, &alice, "join", alice.join_body(&invited).await, "150000"),
        (429, &alice, "session", alice.reverify_body(&full).await, "300000"),
        (429, &limited, "declare", limited.signed("declare", terms(json!({}))).await, "500000"),
        (503, &carol, "join", carol.join_body(&unreadable).await, "150000"),
        (503, &alice, "session", alice.reverify_body(&unreadable).await, "150000"),
    ];

    for (status, caller, path, body, amount) in cases {
        let offer = with(offer.clone(), json!({ "amount": amount }));
        let payment =
            Payment::draft(&offer, caller.address, app.clock.now().secs()).signed_by(caller);
        let reply = PaidRequest { api: caller.api.clone(), path, body, payment }.send().await;
        assert_eq!(
            (reply.status, reply.x402_header("payment-response")),
            (status, None),
            "{}",
            reply.text
        );
    }

    assert_eq!((app.credits(&alice).await, app.takings().await), (credits, 0));
    let audit = app.audit().await;
    assert_eq!((audit.spent, audit.refunded), (6, 0));
}

#[apply(on_both_stores!)]
async fn a_refusal_takes_no_credits(store: StoreKind) {
    nothing_is_charged(store, 10).await;
}

#[apply(on_both_stores!)]
async fn a_refusal_settles_no_payment(store: StoreKind) {
    nothing_is_charged(store, 0).await;
}

#[apply(on_both_stores!)]
async fn those_who_lose_the_race_for_the_last_seat_pay_nothing(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let crowd = app.crowd_on_two_replicas(20).await;

    let sponsor = app.payer_with_credits(100).await;
    let room = sponsor.opens(terms(json!({ "entryBudget": 100 }))).await;
    let replies = join_all(crowd.iter().map(|agent| agent.joins(&room))).await;
    assert_eq!((tally(&replies), app.credits(&sponsor).await), (vec![(200, 1), (409, 19)], 98));

    let room = sponsor.opens(terms(json!({ "entryBudget": 0 }))).await;
    let requests = join_all(
        crowd
            .iter()
            .map(async |agent| app.quoted(agent, "join", agent.join_body(&room).await).await),
    )
    .await;
    let replies = join_all(requests.iter().map(PaidRequest::send)).await;
    assert_eq!((tally(&replies), app.takings().await), (vec![(200, 1), (409, 19)], 15));

    assert_eq!(app.audit().await.refunded, 0);
}
