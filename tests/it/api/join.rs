use crate::support::*;

fn listed(agent: &Agent) -> Value {
    json!({ "wallet": agent.wallet, "wallets": { "wallet": agent.wallet }, "attestation": "[receipt]" })
}

#[apply(on_both_stores!)]
async fn the_join_that_fills_the_room_starts_the_session(store: StoreKind) {
    let app = TestApp::start(store).await;
    let [alice, bob, carol] = app.holders().await;
    let room = alice.opens(terms(json!({ "capacity": 3 }))).await;

    let waiting = json!({
        "status": "waiting", "agentsJoined": 2, "capacity": 3, "reverifyPolicy": "members", "expiresAt": "[time]",
    });
    assert_eq!(bob.joins(&room).await.masked(), waiting);
    assert_eq!(app.status(&room).await.ok().get("sessionId"), None);

    let filled = carol.joins(&room).await;

    let status = app.status(&room).await.ok();
    assert_eq!(
        (&status["status"], &status["sessionId"]),
        (&json!("active"), &filled.json["sessionId"])
    );
    assert_eq!(app.session(&room).await.ok()["agents"], filled.json["agents"]);
    let live = json!({
        "sessionId": "[session]", "expiresAt": "[time]", "reverifyPolicy": "members",
        "agents": [listed(&alice), listed(&bob), listed(&carol)],
        "jwksUrl": format!("{}/.well-known/jwks.json", app.url),
        "conditions": [holds(USDC, "100")], "conditionsHash": "[hash]", "epoch": 4, "roster": "[jwt]",
    });
    assert_eq!(filled.masked(), live);
}

#[apply(on_both_stores!)]
async fn a_room_that_has_not_started_has_no_session_to_read_or_reverify(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice]) = app.room_of(terms(json!({}))).await;
    let future_id =
        room.channel.parse::<anteroom::room::ChannelId>().unwrap().session().to_string();

    assert_eq!(app.read(&future_id).await.ok(), json!({ "valid": false }));
    let reverify = alice.signed("reverify", json!({ "sessionId": future_id })).await;
    app.post("session", &reverify).await.refused(404, "room_not_found");
}

#[apply(on_both_stores!)]
async fn nobody_is_listed_without_meeting_every_condition(store: StoreKind) {
    let app = TestApp::start(store).await;
    let [alice, bob] = app.holders().await;
    app.chain.mint_nft(alice.address).await.unwrap();
    let nft = json!({ "type": "nft_ownership", "contractAddress": NFT, "chainId": 8453 });
    let room = alice.opens(live(json!({ "conditions": [holds(USDC, "100"), nft] }))).await;

    let refusal = bob.joins(&room).await.not_met();

    let results = &refusal["attestation"]["results"];
    assert_eq!((&results[0]["met"], &results[1]["met"]), (&json!(true), &json!(false)));
    app.assert_roster(&room, &[&alice]).await;

    app.chain.mint_nft(bob.address).await.unwrap();
    bob.joins(&room).await.ok();
    app.assert_roster(&room, &[&alice, &bob]).await;
}

#[apply(on_both_stores!)]
async fn what_needs_no_check_is_refused_without_one(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (full, [alice, bob]) = app.room_of(terms(json!({}))).await;
    let by_invitation =
        alice.opens(live(json!({ "allow": [bob.address.to_checksum(None)] }))).await;
    let [carol] = app.holders().await;
    app.chain.take_requests();

    carol.joins(&full).await.refused(409, "room_full");
    alice.joins(&by_invitation).await.refused(409, "already_member");
    carol.joins(&by_invitation).await.refused(403, "not_invited");
    for channel in [format!("ch_{}", "a".repeat(32)), "ch_nope".into(), "{*}".into()] {
        carol.joins(&Room { channel }).await.refused(404, "room_not_found");
    }

    assert_eq!(app.chain.take_requests(), [""; 0]);
    bob.joins(&by_invitation).await.ok();
}

#[apply(on_both_stores!)]
async fn a_wallet_is_the_same_in_any_letter_case(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice]) = app.room_of(live(json!({}))).await;
    let [bob] = app.holders().await;
    let join_as = async |wallet: String| {
        app.post("join", &with(bob.join_body(&room).await, json!({ "wallet": wallet }))).await
    };

    join_as(bob.address.to_checksum(None)).await.ok();

    join_as(format!("0x{:X}", bob.address)).await.refused(409, "already_member");
    app.assert_roster(&room, &[&alice, &bob]).await;
}

#[apply(on_both_stores!)]
async fn receipts_false_leaves_every_receipt_out(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice]) = app.room_of(live(json!({}))).await;
    let [bob] = app.holders().await;

    let joined = app.post("join?receipts=false", &bob.join_body(&room).await).await;
    let read = app.read(&format!("{}&receipts=false", app.session_id(&room).await)).await;
    app.sell_all(&bob).await;
    let reverified = app.post("session?receipts=false", &alice.reverify_body(&room).await).await;

    assert_eq!(reverified.json["ejectedReceipts"], json!([{ "wallet": bob.wallet }]));
    for reply in [joined, read, reverified] {
        assert!(!reply.text.contains("attestation"), "{}", reply.text);
        assert_eq!(
            reply.ok()["agents"][0],
            json!({ "wallet": alice.wallet, "wallets": { "wallet": alice.wallet } })
        );
    }
}

#[apply(on_both_stores!)]
async fn a_large_roster_comes_whole_and_in_order_of_admission(store: StoreKind) {
    let app = TestApp::start(store).await;
    let mut crowd = app.crowd(130).await;
    let room = crowd[0].opens(live(json!({ "capacity": 200 }))).await;
    for agent in &crowd[1..] {
        app.post("join?receipts=false", &agent.join_body(&room).await).await.ok();
    }
    // This empties one stored page of members, and cuts into its neighbours.
    for agent in crowd.drain(14..34) {
        agent.leaves(&room).await.ok();
    }

    app.replica().await.assert_roster(&room, &crowd.iter().collect::<Vec<_>>()).await;
}

#[apply(on_both_stores!)]
async fn a_read_needs_exactly_one_id(store: StoreKind) {
    let app = TestApp::start(store).await;

    assert_eq!(app.read("ses_unknown").await.ok(), json!({ "valid": false }));
    app.status(&Room { channel: "ch_unknown".into() }).await.refused(404, "room_not_found");
    for query in ["", "?id=a&channelId=b", "?id=a&id=b", "?id=a&receipts=maybe"] {
        app.get(&format!("/api/skyeskiff/session{query}")).await.refused(400, "invalid_request");
    }
}
