//! Work that one replica does for all, and that another takes over.

use futures_util::future::join_all;

use crate::support::*;

async fn watched_rooms(api: &Api) -> bool {
    api.get("/metrics").await.text.contains("anteroom_watched_rooms 1")
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_replica_watches_and_another_takes_over_when_it_dies() {
    let (chain, store) = (TestNode::base().await, TestStore::new(StoreKind::Redis));
    let settings = store.variables(&chain.url, &[("PUBLIC_URL", "http://127.0.0.1:1")]);
    let serve = async || {
        let address = format!("127.0.0.1:{}", spare_port());
        let mut replica = Running::start(
            anteroom(&["serve"]).envs(settings.clone()).env("ANTEROOM_LISTEN", &address),
        )
        .await;
        replica.api = Api::new(format!("http://{address}"));
        replica
    };
    let mut first = serve().await;
    let [alice, bob] = [(); 2].map(|()| first.api.stranger());
    for agent in [&alice, &bob] {
        chain.mint_usdc(agent.address, usdc(100)).await.unwrap();
    }
    let room = alice.opens(live(json!({ "watch": true }))).await;
    bob.joins(&room).await.ok();
    let second = serve().await;
    second.api.await_watch(&room, "active").await;
    assert!(watched_rooms(&first.api).await && !watched_rooms(&second.api).await);
    let (pass, mut events) = (alice.pass(&room).await, second.api.listen(&room).await);

    first.signal("KILL").await;
    chain.transfer_usdc(bob.address, MARKET, usdc(100)).await.unwrap();
    second.api.await_watch(&room, "unattended").await;
    second.api.door(&room, &pass).await.ok();
    events.hears_ejection_of(&bob).await;
    second.api.await_watch(&room, "active").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn replicas_that_share_a_facilitator_key_never_reuse_its_nonce() {
    let app = TestApp::charging(StoreKind::Redis).await;
    let (replicas, mut requests) =
        ([app.api.clone(), app.replica().await, app.replica().await], Vec::new());
    for api in replicas.iter().cycle().take(12) {
        let payer = app.payer().await.via(api);
        requests.push(
            app.quoted(&payer, "declare", payer.signed("declare", terms(json!({}))).await).await,
        );
    }
    app.chain.take_requests();

    assert_eq!(tally(&join_all(requests.iter().map(PaidRequest::send)).await), [(200, 12)]);

    let broadcasts =
        app.chain.take_requests().into_iter().filter(|it| it == "eth_sendRawTransaction");
    assert_eq!((broadcasts.count(), app.takings().await), (12, 600));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn sigterm_finishes_a_paid_call_and_then_exits() {
    let (facilitator, app) = ScriptedFacilitator::with_app(StoreKind::Embedded, &[]).await;
    let settings = [TAKES_MONEY, ("BILLING__FACILITATOR", &facilitator.url)];
    let mut service = Running::serve(app.store.variables(&app.chain.url, &settings)).await;
    let payer = app.payer().await.via(&service.api);
    let request =
        app.quoted(&payer, "declare", payer.signed("declare", terms(json!({}))).await).await;

    let stop = async {
        signal("TERM", &service.id());
        eventually(async || http_client().get(&service.api.url).send().await.is_err()).await;
    };
    let room =
        Room::of(&facilitator.hold_next_settlement().during(request.send(), stop).await.ok());

    assert!(service.exit().await.success());
    app.status(&room).await.ok();
    assert_eq!(app.audit().await.paid_over_x402, 500_000);
}
