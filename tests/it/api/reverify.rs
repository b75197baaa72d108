use crate::support::*;

#[apply(on_both_stores!)]
async fn a_seller_is_ejected_with_a_receipt_and_the_others_get_fresh_ones(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob]) = app.room_of(terms(json!({}))).await;
    let before = app.session(&room).await.ok();
    app.chain.transfer_usdc(bob.address, MARKET, alloy::primitives::U256::ONE).await.unwrap();

    let reply = alice.reverifies(&room).await;

    let after = app.session(&room).await.ok();
    assert_eq!(after["agents"], reply.json["agents"]);
    assert_ne!(after["agents"][0]["attestation"]["sig"], before["agents"][0]["attestation"]["sig"]);
    assert_eq!(reply.json["ejectedReceipts"][0]["attestation"]["attestation"]["pass"], false);
    let expected = json!({
        "valid": true,
        "agents": [{ "wallet": alice.wallet, "wallets": { "wallet": alice.wallet }, "attestation": "[receipt]" }],
        "ejected": [bob.wallet],
        "ejectedReceipts": [{ "wallet": bob.wallet, "attestation": "[receipt]" }],
        "conditions": [holds(USDC, "100")], "conditionsHash": "[hash]", "capacity": 2,
        "reverifyPolicy": "members", "issuedAt": "[time]", "expiresAt": "[time]",
        "jwksUrl": format!("{}/.well-known/jwks.json", app.url),
        "epoch": 5, "roster": "[jwt]",
    });
    assert_eq!(reply.masked(), expected);
}

#[apply(on_both_stores!)]
async fn an_ejected_wallet_may_try_again_for_the_freed_seat(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob]) = app.room_of(terms(json!({}))).await;
    let session = app.session_id(&room).await;
    app.sell_all(&bob).await;
    alice.reverifies(&room).await.ejects(&[&bob]);

    bob.joins(&room).await.not_met();
    app.buy(&bob, 100).await;

    assert_eq!(bob.joins(&room).await.ok()["sessionId"], session);
}

#[apply(on_both_stores!)]
async fn the_action_defaults_to_reverify(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice]) = app.room_of(live(json!({}))).await;
    let with_action = async |action: Value| {
        app.post("session", &with(alice.reverify_body(&room).await, json!({ "action": action })))
            .await
    };

    with_action(Value::Null).await.ejects(&[]);
    with_action(json!("promote")).await.invalid("action");
    let leave_without_action = alice.signed("leave", json!({ "channelId": room.channel })).await;
    app.post("session", &leave_without_action).await.invalid("action");
}

#[apply(on_both_stores!)]
async fn under_members_any_member_asks_once_a_minute(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob]) = app.room_of(terms(json!({}))).await;
    app.stranger().reverifies(&room).await.refused(403, "not_member");

    bob.reverifies(&room).await.ok();

    app.clock.advance_secs(30);
    let refusal = alice.reverifies(&room).await.refused(429, "reverify_window");
    let wait = refusal.json["retryAfterSec"].as_u64().unwrap();
    assert!((20..=30).contains(&wait), "{wait}");
    assert_eq!(refusal.headers["retry-after"], wait.to_string());
    app.clock.advance_secs(wait);
    alice.reverifies(&room).await.ok();
}

#[apply(on_both_stores!)]
async fn under_creator_only_the_creator_asks_and_as_often_as_it_likes(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob]) = app.room_of(terms(json!({ "reverifyPolicy": "creator" }))).await;

    bob.reverifies(&room).await.refused(403, "not_creator");
    alice.reverifies(&room).await.ok();
    alice.reverifies(&room).await.ok();
}

#[apply(on_both_stores!)]
async fn under_requester_any_member_asks_as_often_as_it_likes(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [_, bob]) = app.room_of(terms(json!({ "reverifyPolicy": "requester" }))).await;

    app.stranger().reverifies(&room).await.refused(403, "not_member");
    bob.reverifies(&room).await.ok();
    bob.reverifies(&room).await.ok();
}

#[apply(on_both_stores!)]
async fn an_ejected_creator_still_owns_the_room(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob, carol]) = app.room_of(live(json!({}))).await;
    app.sell_all(&alice).await;
    bob.reverifies(&room).await.ejects(&[&alice]);

    alice.reverifies(&room).await.ejects(&[]);
    alice.kicks(&room, &carol).await.ok();
    app.assert_roster(&room, &[&bob]).await;

    assert_eq!(
        alice.leaves(&room).await.ok(),
        json!({ "left": alice.wallet, "channelClosed": true })
    );
    app.status(&room).await.refused(404, "room_not_found");
}

#[apply(on_both_stores!)]
async fn a_room_with_nobody_left_closes(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob]) = app.room_of(live(json!({}))).await;
    let session = app.session_id(&room).await;
    app.sell_all(&alice).await;
    app.sell_all(&bob).await;

    let answer = bob.reverifies(&room).await.ejects(&[&alice, &bob]);

    assert_eq!((&answer["valid"], answer.get("agents")), (&json!(false), None));
    assert_eq!(answer["ejectedReceipts"].as_array().unwrap().len(), 2);
    assert_eq!(app.read(&session).await.ok(), json!({ "valid": false }));
    app.agent_holding(100).await.joins(&room).await.refused(404, "room_not_found");
}

#[apply(on_both_stores!)]
async fn one_holding_passed_from_hand_to_hand_cannot_keep_two_seats(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob]) = app.room_of(live(json!({}))).await;
    let carol = app.stranger();
    app.chain.transfer_usdc(bob.address, carol.address, usdc(100)).await.unwrap();
    carol.joins(&room).await.ok();

    // The holding goes back after the block has been chosen, and before the balances are read.
    let hand_back = app.chain.transfer_usdc(carol.address, bob.address, usdc(100));
    let reply = app
        .chain
        .hold_next("eth_getBlockByNumber")
        .during(alice.reverifies(&room), hand_back)
        .await;

    reply.ejects(&[&bob]);
}
