//! The signed roster, member passes and the door.

use super::*;

#[apply(on_both_stores!)]
async fn the_roster_is_signed_once_for_many_reads_and_anew_after_a_change(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob]) = app.room_of(live(json!({}))).await;
    let first = app.session(&room).await.ok();

    let token = verified(&app, &first["roster"]).await;
    let issued = token["payload"]["iat"].as_u64().unwrap();
    assert_eq!(token["header"]["typ"], "roster+jwt");
    assert_eq!(
        token["payload"],
        json!({
            "iss": app.url, "sessionId": app.session_id(&room).await,
            "conditionsHash": first["conditionsHash"], "epoch": first["epoch"],
            "wallets": [alice.wallet, bob.wallet], "iat": issued, "exp": issued + 60,
        })
    );
    assert_eq!(app.session(&room).await.ok()["roster"], first["roster"]);

    alice.via(&app.replica().await).kicks(&room, &bob).await.ok();
    let second = app.session(&room).await.ok();
    assert_eq!(second["epoch"], first["epoch"].as_u64().unwrap() + 1);
    assert_eq!(
        verified(&app, &second["roster"]).await["payload"]["wallets"],
        json!([alice.wallet])
    );

    app.clock.advance_secs(30);
    assert_ne!(app.session(&room).await.ok()["roster"], second["roster"]);
}

#[apply(on_both_stores!)]
async fn a_removal_bites_on_the_very_next_request_on_any_replica(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob, carol, dave]) = app.room_of(live(json!({}))).await;
    let (replica, mut passes) = (app.replica().await, Vec::new());
    for agent in [&alice, &bob, &carol, &dave] {
        let pass = agent.pass(&room).await;
        let cleared = replica.door(&room, &pass).await;
        assert_eq!(
            (cleared.status, &cleared.headers["x-agent-wallet"]),
            (200, &agent.wallet.parse().unwrap())
        );
        passes.push(pass);
    }
    let is_shut_to = async |index: usize| {
        let refusal = replica.door(&room, &passes[index]).await.refused(403, "not_member");
        assert!(!refusal.headers.contains_key("x-agent-wallet"));
    };

    alice.kicks(&room, &bob).await.ok();
    is_shut_to(1).await;
    carol.leaves(&room).await.ok();
    is_shut_to(2).await;
    app.sell_all(&dave).await;
    alice.reverifies(&room).await.ejects(&[&dave]);
    is_shut_to(3).await;
    dave.asks_for_pass(&room, AUDIENCE).await.refused(403, "not_member");
    alice.leaves(&room).await.ok();
    is_shut_to(0).await;
}

#[tokio::test]
async fn a_pass_serves_one_audience_in_one_room_for_five_minutes_and_nothing_else_is_one() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let (room, [alice]) = app.room_of(live(json!({}))).await;
    let (other_room, session) = (alice.opens(live(json!({}))).await, app.session(&room).await.ok());
    let (elsewhere, pass) =
        (alice.asks_for_pass(&room, "My-Service").await.ok(), alice.pass(&room).await);

    let token = verified(&app, &json!(pass)).await;
    assert_eq!(token["header"]["typ"], "pass+jwt");
    assert_eq!(
        (&token["payload"]["sub"], &token["payload"]["aud"]),
        (&json!(alice.wallet), &json!(AUDIENCE))
    );
    assert!(!token.to_string().contains(&room.channel));

    let signature_of = |token: &str| token.rsplit_once('.').unwrap().1.to_owned();
    let forged =
        pass.replace(&signature_of(&pass), &signature_of(elsewhere["pass"].as_str().unwrap()));
    let receipt = &session["agents"][0]["attestation"]["jwt"];
    let for_other_room = json!(alice.pass(&other_room).await);
    for bad in [
        &elsewhere["pass"],
        &for_other_room,
        &json!(forged),
        &session["roster"],
        receipt,
        &json!(""),
    ] {
        let refusal = app.door(&room, bad.as_str().unwrap()).await.refused(401, "invalid_pass");
        assert_eq!(refusal.headers["www-authenticate"], "Bearer");
    }
    app.clock.advance_secs(295);
    app.door(&room, &pass).await.ok();
    app.clock.advance_secs(5);
    app.door(&room, &pass).await.refused(401, "invalid_pass").says("expired");
}

#[tokio::test]
async fn a_pass_takes_the_members_own_signature_and_is_free() {
    let app = TestApp::start_with(StoreKind::Embedded, &[TAKES_MONEY]).await;
    let [alice, mallory] = app.holders().await;
    app.grant(&alice, 1).await;
    let room = alice.opens(live(json!({}))).await;
    let fields = json!({ "action": "pass", "channelId": room.channel, "audience": AUDIENCE });

    let body = alice.signed("pass", fields.clone()).await;
    app.post("session", &body).await.ok();
    app.post("session", &body).await.refused(401, "invalid_challenge");
    app.post("session", &alice.signed("leave", fields.clone()).await)
        .await
        .refused(401, "invalid_challenge");
    let forged =
        with(mallory.sign(&alice.challenge("pass").await.ok()), json!({ "wallet": alice.wallet }));
    app.post("session", &with(forged, fields)).await.refused(401, "invalid_signature");
    alice.asks_for_pass(&room, " ").await.invalid("audience");
    app.get("/api/skyeskiff/door?channelId=x")
        .await
        .refused(400, "invalid_request")
        .says("audience");
}

#[tokio::test]
async fn the_door_shuts_when_the_receipt_expires_until_it_is_renewed() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let (room, [alice]) = app.room_of(live(json!({}))).await;

    app.clock.advance_secs(1800);
    alice.knocks(&room).await.refused(403, "receipt_expired");

    alice.reverifies(&room).await.ejects(&[]);
    alice.knocks(&room).await.ok();
}
