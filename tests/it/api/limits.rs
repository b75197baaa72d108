use crate::support::*;

const DEFAULT_CHALLENGES: (&str, &str) = ("LIMITS__CHALLENGES_PER_MINUTE", "");
const DEFAULT_CALLS: (&str, &str) = ("LIMITS__PAID_CALLS_PER_MINUTE", "");

async fn challenge_from(api: &Api, forwarded_for: &str) -> u16 {
    let body = json!({ "wallet": random_address(), "action": "join" });
    Reply::to(api.request("challenge").header("X-Forwarded-For", forwarded_for).json(&body))
        .await
        .status
}

#[apply(on_both_stores!)]
async fn a_requester_gets_thirty_challenges_from_its_first_one_on(store: StoreKind) {
    let app = TestApp::start_with(store, &[DEFAULT_CHALLENGES]).await;
    app.stranger().challenge("join").await.ok();
    app.clock.advance_secs(30);
    for hop in 1..30 {
        assert_eq!(challenge_from(&app, &format!("10.0.0.{hop}")).await, 200);
    }

    let refusal = app.stranger().challenge("join").await.refused(429, "rate_limited");

    let wait = refusal.json["retryAfterSec"].as_u64().unwrap();
    assert!((20..=30).contains(&wait), "{wait}");
    assert_eq!(refusal.headers["retry-after"], wait.to_string());
    app.clock.advance_secs(wait);
    app.stranger().challenge("join").await.ok();
}

#[apply(on_both_stores!)]
async fn only_what_a_trusted_proxy_says_of_the_client_is_believed(store: StoreKind) {
    let settings =
        [("LIMITS__CHALLENGES_PER_MINUTE", "1"), ("TRUSTED_PROXIES", "127.0.0.1, 10.0.0.0/8")];
    let app = TestApp::start_with(store, &settings).await;
    let cases = [
        ("192.0.2.1", 200),
        ("192.0.2.2", 200),
        ("192.0.2.99, 192.0.2.1", 429),
        ("192.0.2.1:5000, 10.1.2.3", 429),
        ("2001:db8::1", 200),
        ("2001:db8::2", 429),
        ("2001:db8:0:1::1", 200),
    ];
    for (forwarded_for, status) in cases {
        assert_eq!(challenge_from(&app, forwarded_for).await, status, "{forwarded_for}");
    }
}

#[apply(on_both_stores!)]
async fn a_wallet_gets_thirty_paid_calls_and_only_its_own_count(store: StoreKind) {
    let app = TestApp::start_with(store, &[DEFAULT_CALLS]).await;
    let (room, [alice, bob, carol]) = app.room_of(live(json!({}))).await;
    for _ in 0..35 {
        let forged = with(
            bob.sign(&alice.challenge("declare").await.ok()),
            json!({ "wallet": alice.wallet }),
        );
        app.post("declare", &terms(forged)).await.refused(401, "invalid_signature");
    }
    for _ in 1..30 {
        alice.joins(&room).await.refused(409, "already_member");
    }

    let body = alice.reverify_body(&room).await;
    app.post("session", &body).await.refused(429, "rate_limited");

    bob.reverifies(&room).await.ok();
    alice.kicks(&room, &carol).await.ok();
    app.clock.advance_secs(60);
    app.post("session", &body).await.ok();
}

#[apply(on_both_stores!)]
async fn wrong_signatures_cannot_keep_the_node_busy(store: StoreKind) {
    let app = TestApp::start(store).await;
    let [alice] = app.holders().await;
    let body = alice.signed("declare", terms(json!({}))).await;
    let wrong = with(body.clone(), json!({ "signature": "0x00" }));
    for _ in 0..10 {
        app.post("declare", &wrong).await.refused(401, "invalid_signature");
    }
    app.chain.take_requests();

    app.post("declare", &wrong).await.refused(429, "rate_limited");

    assert_eq!(app.chain.take_requests(), [""; 0]);
    app.post("declare", &body).await.ok();
    let another =
        with(alice.signed("declare", terms(json!({}))).await, json!({ "signature": "0x00" }));
    app.post("declare", &another).await.refused(401, "invalid_signature");
}
