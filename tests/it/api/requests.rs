//! Bodies as people really send them.

use crate::support::*;

#[apply(on_both_stores!)]
async fn a_body_is_json_however_it_was_typed_or_labelled(store: StoreKind) {
    let app = TestApp::start(store).await;
    let [alice] = app.holders().await;
    let clean = alice.declares(terms(json!({ "capacity": 3 }))).await;
    let hash = clean.json["conditionsHash"].clone();
    let clean = clean.masked();
    let retypings: [fn(String) -> String; 4] = [
        |body| format!("\u{feff}{body}"),
        |body| format!("\r\n{}\r\n", body.replace('\n', "\r\n")),
        |body| body.replace("\"capacity\": 3", "\"capacity\": 3.0").replace("8453", "8453.0"),
        |body| body.replacen('{', r#"{"expiresIn": null, "allow": null, "proof": null,"#, 1),
    ];

    for (retype, content_type) in retypings
        .into_iter()
        .zip(["application/x-www-form-urlencoded", "text/plain"].iter().cycle())
    {
        let body =
            retype(format!("{:#}", alice.signed("declare", terms(json!({ "capacity": 3 }))).await));
        let reply =
            Reply::to(app.request("declare").header("Content-Type", *content_type).body(body))
                .await;
        assert_eq!(reply.json["conditionsHash"], hash, "{}", reply.text);
        assert_eq!(reply.masked(), clean);
    }
}

#[apply(on_both_stores!)]
async fn a_body_that_cannot_be_read_one_way_says_why(store: StoreKind) {
    let app = TestApp::start(store).await;
    let cases: [(&[u8], _); 6] = [
        (b"", "is empty"),
        (b"wallet=0x1&action=join", "line 1 column 1"),
        (b"{\"wallet\": \"\xe9\"}", "not valid UTF-8 JSON"),
        (b"[]", "must be a JSON object"),
        (br#"{"conditions":[{"threshold":"100","threshold":"1"}]}"#, "\"threshold\" appears twice"),
        (&[b'['; 5000], "recursion limit"),
    ];
    for (body, cause) in cases {
        Reply::to(app.request("declare").body(body.to_vec()))
            .await
            .refused(400, "invalid_request")
            .says(cause);
    }
}

#[apply(on_both_stores!)]
async fn a_body_may_have_256_kib_and_no_more(store: StoreKind) {
    let app = TestApp::start(store).await;
    let body = json!({ "wallet": random_address(), "action": "join" }).to_string();
    let padded = |length: usize| {
        Reply::to(app.request("challenge").body(body.clone() + &" ".repeat(length - body.len())))
    };

    padded(256 * 1024).await.ok();
    padded(256 * 1024 + 1).await.refused(413, "body_too_large");
}

#[apply(on_both_stores!)]
async fn a_wrong_path_or_method_gets_the_same_error_shape(store: StoreKind) {
    let app = TestApp::start(store).await;

    app.get("/api/skyeskiff/nothing").await.refused(404, "not_found");
    let reply = app.get("/api/skyeskiff/join").await.refused(405, "method_not_allowed");
    assert_eq!(reply.headers["allow"], "POST");
}

#[apply(on_both_stores!)]
async fn no_cache_may_keep_a_roster(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (room, [_]) = app.room_of(live(json!({}))).await;

    let reply = app.session(&room).await;

    assert_eq!(reply.headers["cache-control"], "no-store");
    assert_eq!(reply.headers["content-type"], "application/json");
}

#[tokio::test]
async fn a_bad_query_names_its_parameter() {
    let app = TestApp::start(StoreKind::Embedded).await;
    app.get("/api/skyeskiff/session?id=x&receipts=no").await.invalid("receipts");
    app.get("/api/skyeskiff/door?channelId=x")
        .await
        .refused(400, "invalid_request")
        .says("audience");
}
