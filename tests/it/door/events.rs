use std::time::Duration;

use futures_util::{StreamExt, future::join_all, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

#[apply(on_both_stores!)]
async fn every_change_is_told_in_order_with_its_reason_on_any_replica(store: StoreKind) {
    let app = TestApp::start(store).await;
    let [alice, bob, carol, dave] = app.holders().await;
    let room = alice.opens(live(json!({ "autoStart": false, "capacity": 4 }))).await;
    let replica = app.replica().await;
    let listeners = [app.listen(&room).await, replica.listen(&room).await];

    app.stranger().joins(&room).await.not_met();
    for agent in [&bob, &carol, &dave] {
        agent.joins(&room).await.ok();
    }
    app.sell_all(&bob).await;
    let reverified = alice.reverifies(&room).await.ejects(&[&bob]);
    let session_id = app.session_id(&room).await;
    alice.via(&replica).kicks(&room, &carol).await.ok();
    dave.leaves(&room).await.ok();
    alice.leaves(&room).await.ok();

    for mut listener in listeners {
        assert_eq!(listener.hears("joined", Some(&bob)).await["epoch"], 2);
        listener.hears("joined", Some(&carol)).await;
        listener.hears("joined", Some(&dave)).await;
        assert_eq!(listener.hears("started", None).await["sessionId"], session_id);
        let ejected = listener.hears("ejected", Some(&bob)).await;
        assert_eq!(ejected["attestation"], reverified["ejectedReceipts"][0]["attestation"]);
        assert_eq!(listener.hears("reverified", None).await["epoch"], reverified["epoch"]);
        assert_eq!(listener.hears("kicked", Some(&carol)).await["reason"], "kicked_by_creator");
        assert_eq!(listener.hears("left", Some(&dave)).await["reason"], "own_choice");
        listener.hears("left", Some(&alice)).await;
        assert_eq!(listener.hears("closed", None).await["reason"], "creator_left");
        assert_eq!(listener.next().await, None);
    }
}

#[apply(on_both_stores!)]
async fn a_listener_resumes_from_any_event_with_no_gap_or_repeat(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [alice, bob]) = app.room_of(live(json!({}))).await;
    for _ in 0..40 {
        bob.leaves(&room).await.ok();
        bob.joins(&room).await.ok();
    }
    let epochs = async |mut listener: Listener| {
        let mut heard = Vec::new();
        while let Some(event) = listener.next().await {
            heard.push(event["epoch"].as_u64().unwrap());
        }
        heard
    };
    let starts = [0, 1, 19, 82, 83];
    let listeners = join_all(starts.map(|after| app.resume(&room, after))).await;
    for id in ["84", "soon"] {
        Reply::to(app.events(&room).header("Last-Event-ID", id))
            .await
            .refused(400, "invalid_request");
    }

    alice.leaves(&room).await.ok();

    for (after, listener) in starts.into_iter().zip(listeners) {
        assert_eq!(epochs(listener).await, Vec::from_iter(after + 1..=85));
    }
    assert_eq!(epochs(app.resume(&room, 3).await).await, Vec::from_iter(4..=85));
    Reply::to(app.events(&room).header("Last-Event-ID", 85)).await.refused(404, "room_not_found");
    Reply::to(app.events(&room)).await.refused(404, "room_not_found");
}

#[tokio::test]
async fn a_room_that_expires_or_empties_says_so() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let (brief, [_]) = app.room_of(live(json!({ "expiresIn": 60 }))).await;
    let (emptied, [bob]) = app.room_of(live(json!({}))).await;
    let (mut of_brief, mut of_emptied) = (app.listen(&brief).await, app.listen(&emptied).await);

    app.sell_all(&bob).await;
    bob.reverifies(&emptied).await.ejects(&[&bob]);
    app.clock.advance_secs(60);

    assert_eq!(of_brief.hears("closed", None).await["reason"], "expired");
    assert_eq!(of_brief.next().await, None);
    of_emptied.hears_ejection_of(&bob).await;
    of_emptied.hears("reverified", None).await;
    assert_eq!(of_emptied.hears("closed", None).await["reason"], "nobody_left");
}

#[apply(on_both_stores!)]
async fn two_thousand_listeners_each_get_every_event(store: StoreKind) {
    let app = TestApp::start(store).await;
    let [alice, bob, carol] = app.holders().await;
    let room = alice.opens(watched()).await;
    let listeners: Vec<_> =
        stream::iter(0..2000).map(|_| app.listen(&room)).buffered(64).collect().await;

    bob.joins(&room).await.ok();
    carol.joins(&room).await.ok();
    app.sell_all(&bob).await;
    eventually(async || app.roster(&room).await.len() == 2).await;
    alice.leaves(&room).await.ok();

    for mut listener in listeners {
        listener.hears("joined", Some(&bob)).await;
        listener.hears("joined", Some(&carol)).await;
        listener.hears_ejection_of(&bob).await;
        listener.hears("left", Some(&alice)).await;
        listener.hears("closed", None).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_listener_that_does_not_read_is_dropped_and_holds_nobody_up() {
    // A requester's share is two.
    let app = TestApp::start_with(StoreKind::Embedded, &[("LIMITS__MAX_LISTENERS", "8")]).await;
    // Ten results make a large receipt, and together they overfill the socket's buffers.
    let conditions = Vec::from_iter((91..=100).map(|it| holds(USDC, &it.to_string())));
    let (room, [alice]) =
        app.room_of(live(json!({ "conditions": conditions, "capacity": 400 }))).await;
    let crowd = app.crowd(300).await;
    for agent in &crowd {
        app.post("join?receipts=false", &agent.join_body(&room).await).await.ok();
    }
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    let mut stalled = socket.connect(app.url["http://".len()..].parse().unwrap()).await.unwrap();
    let request = format!("GET /api/skyeskiff/events?channelId={} HTTP/1.1\r\n\r\n", room.channel);
    stalled.write_all(request.as_bytes()).await.unwrap();
    stalled.read_u8().await.unwrap();
    let mut attentive = app.listen(&room).await;
    Reply::to(app.events(&room)).await.refused(429, "rate_limited");

    for agent in &crowd {
        app.chain.set_usdc_balance(agent.address, usdc(0)).await;
    }
    app.chain.mine(1).await;
    alice.reverifies(&room).await.ok();

    for agent in &crowd {
        attentive.hears_ejection_of(agent).await;
    }
    tokio::time::sleep(Duration::from_secs(5)).await;
    eventually(async || app.events(&room).send().await.unwrap().status() == 200).await;
}
