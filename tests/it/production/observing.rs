//! Logs, request ids and metrics.

use crate::support::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_request_can_be_found_in_the_log_and_counted_and_no_secret_can() {
    let (chain, store, metrics) = (
        TestNode::base().await,
        TestStore::new(StoreKind::Embedded),
        format!("127.0.0.1:{}", spare_port()),
    );
    let settings =
        [("LOG_FORMAT", "json"), ("TRUSTED_PROXIES", "127.0.0.1"), ("METRICS_LISTEN", &metrics)];
    let service = Running::serve(store.variables(&chain.url, &settings)).await;
    let alice = service.api.stranger();
    chain.mint_usdc(alice.address, usdc(100)).await.unwrap();
    let room = alice.opens(live(json!({}))).await;
    let session = service.api.session_id(&room).await;

    chain.fail(Fault::RateLimited);
    let request = service.api.request("session").header("X-Request-Id", "from-the-proxy");
    let reply = Reply::to(request.json(&alice.reverify_body(&room).await)).await.no_verdict();
    assert_eq!(reply.headers["x-request-id"], "from-the-proxy");
    let forged =
        Reply::to(service.api.request("join").header("X-Request-Id", "a\" status=200")).await;
    assert_eq!(forged.headers["x-request-id"].len(), 16);

    let log = service.output();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        (&lines[0]["store"], &lines[0]["chains"], &lines[0]["facilitator"]),
        (&json!("embedded"), &json!("8453"), &json!("none"))
    );
    let its_own: Vec<_> =
        lines.iter().filter(|line| line["span"]["id"] == "from-the-proxy").collect();
    assert_eq!(
        (&its_own[0]["message"], &its_own[1]["code"]),
        (&json!("an endpoint failed"), &json!("upstream_unavailable"))
    );

    service.api.get("/metrics").await.refused(404, "not_found");
    let scraped = Api::new(format!("http://{metrics}")).get("/metrics").await.text;
    let failed = r#"anteroom_requests_total{status="503",code="upstream_unavailable",method="POST",route="/api/skyeskiff/session"} 1"#;
    assert!(scraped.contains(failed) && scraped.contains("anteroom_checks 0"), "{scraped}");
    for secret in [RPC_KEY, &room.channel, &session] {
        assert!(!log.contains(secret) && !scraped.contains(secret), "{secret}");
    }
}

#[tokio::test]
async fn metrics_are_on_the_main_port_only_of_a_service_that_is_not_public() {
    let app = TestApp::start(StoreKind::Embedded).await;
    assert!(app.get("/metrics").await.text.contains("anteroom_connections 1"));
    assert_eq!(app.get("/readyz").await.status, 200);
    let public = [
        ("PUBLIC_URL", "https://door.example"),
        ("TRUSTED_PROXIES", "127.0.0.1"),
        ("BILLING__FREE", "true"),
    ];
    app.replica_with(&public).await.get("/metrics").await.refused(404, "not_found");
}
