//! Quotes, and which payments are taken.

use alloy::primitives::Bytes;
use anteroom::primitives::Clock;
use futures_util::future::join_all;

use crate::support::*;

pub async fn paid_declare(app: &TestApp, agent: &Agent) -> PaidRequest {
    app.quoted(agent, "declare", agent.signed("declare", live(json!({}))).await).await
}

#[tokio::test]
async fn a_quote_offers_each_listed_x402_chain_with_base_first() {
    let unused = "http://127.0.0.1:1";
    let chains =
        ["CHAINS__1__RPC", "CHAINS__137__RPC", "CHAINS__42161__RPC"].map(|key| (key, unused));
    let app = TestApp::charging_with(StoreKind::Embedded, &chains).await;

    let reply = app.stranger().declares(terms(json!({}))).await;

    let header_bytes: usize =
        reply.headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 4).sum();
    assert!(header_bytes < 4096, "{header_bytes}");
    assert_eq!(reply.headers["cache-control"], "no-store");
    let offer = |network, asset| {
        json!({
            "scheme": "exact", "network": network, "amount": "500000", "asset": asset, "payTo": PAY_TO,
            "maxTimeoutSeconds": 300, "extra": { "name": "USD Coin", "version": "2" },
        })
    };
    let quote = reply.says("pay $0.50 over x402").quote();
    let offers = [
        offer("eip155:8453", "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913"),
        offer("eip155:137", "0x3c499c542cEF5E3811e1192ce70d8cC03d5c3359"),
        offer("eip155:42161", "0xaf88d065e77c8cC2239327C5EDb3A432268e5831"),
    ];
    assert_eq!((&quote["x402Version"], &quote["accepts"]), (&json!(2), &json!(offers)));
    assert_eq!(quote["resource"]["url"], format!("{}/api/skyeskiff/declare", app.url));
}

#[apply(on_both_stores!)]
async fn a_signed_not_met_is_charged_and_the_payer_need_not_be_the_agent(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let (patron, pauper) = (app.payer().await, app.stranger());

    let reply = app
        .quoted(&patron, "declare", pauper.signed("declare", terms(json!({}))).await)
        .await
        .send()
        .await;

    let settlement = reply.x402_header("payment-response").unwrap();
    let mined: Value =
        app.chain.request("eth_getTransactionReceipt", [&settlement["transaction"]]).await.unwrap();
    let expected = json!({
        "success": true, "transaction": mined["transactionHash"], "network": "eip155:8453",
        "payer": patron.address.to_checksum(None),
    });
    assert_eq!(
        (settlement, &reply.headers["cache-control"]),
        (expected, &"no-store".parse().unwrap())
    );
    reply.not_met();
    assert_eq!((app.takings().await, app.audit().await.paid_over_x402), (50, 500_000));
}

#[apply(on_both_stores!)]
async fn one_payment_sent_twenty_times_at_once_counts_once(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let alice = app.payer().await;
    let replicas = [alice.clone(), alice.via(&app.replica().await)];

    // On one request.
    let request = paid_declare(&app, &alice).await;
    let replies = join_all((0..20).map(|_| request.send())).await;
    assert_eq!(tally(&replies)[0], (200, 1));
    assert!(
        replies.iter().all(|reply| [200, 409, 503].contains(&reply.status)),
        "{:?}",
        tally(&replies)
    );

    // On twenty, each with a challenge of its own.
    let payment = paid_declare(&app, &alice).await.payment;
    let requests =
        join_all(replicas.iter().cycle().take(20).map(|caller| paid_declare(&app, caller))).await;
    let requests: Vec<_> =
        requests.into_iter().map(|it| PaidRequest { payment: payment.clone(), ..it }).collect();
    app.chain.take_requests();
    let replies = join_all(requests.iter().map(PaidRequest::send)).await;
    assert_eq!(tally(&replies), [(200, 1), (409, 19)]);

    assert_eq!(
        app.chain.take_requests().iter().filter(|it| *it == "eth_sendRawTransaction").count(),
        1
    );
    assert_eq!((app.takings().await, app.audit().await.paid_over_x402), (100, 1_000_000));
}

#[apply(on_both_stores!)]
async fn a_used_payment_is_a_409_from_our_own_record_after_a_restart_too(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let alice = app.payer().await;
    let request = paid_declare(&app, &alice).await;
    request.send().await.ok();
    let restarted = PaidRequest { api: app.replica().await, ..request };
    let another = alice.via(&restarted.api).signed("declare", terms(json!({}))).await;
    app.chain.fail(Fault::Status(500));

    restarted.send().await.refused(409, "payment_used");
    Reply::to(restarted.build().header("Idempotency-Key", "any")).await.ok();
    restarted.for_body("declare", another).send().await.refused(409, "payment_used");

    assert_eq!(app.takings().await, 50);
}

#[apply(on_both_stores!)]
async fn a_payment_that_took_nothing_may_serve_another_request(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let alice = app.payer().await;
    let mistaken =
        alice.signed("declare", json!({ "conditions": [holds(random_address(), "1")] })).await;
    let request = app.quoted(&alice, "declare", mistaken).await;
    request.send().await.invalid("conditions[0]");

    request.for_body("declare", alice.signed("declare", terms(json!({}))).await).send().await.ok();

    assert_eq!((app.takings().await, app.audit().await.paid_over_x402), (50, 500_000));
}

#[apply(on_both_stores!)]
async fn a_payment_that_is_not_what_we_offered_gets_a_fresh_quote(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let (alice, mallory) = (app.payer().await, app.stranger());
    let request = paid_declare(&app, &alice).await;
    let now = app.clock.now().secs();
    let edited = |offer: Value, authorization: Value| {
        let mut payment = request.payment.clone();
        payment.0["accepted"] = with(payment.0["accepted"].clone(), offer);
        *payment.authorization() = with(payment.authorization().clone(), authorization);
        payment.signed_by(&alice)
    };
    let nothing = || json!({});
    let cases = [
        (edited(json!({ "amount": "1" }), json!({ "value": "1" })), "invalid_payment_requirements"),
        (
            edited(json!({ "payTo": MARKET }), json!({ "to": MARKET })),
            "invalid_payment_requirements",
        ),
        (edited(json!({ "asset": NFT }), nothing()), "invalid_payment_requirements"),
        (edited(json!({ "scheme": "upto" }), nothing()), "invalid_payment_requirements"),
        (edited(json!({ "network": "eip155:137" }), nothing()), "invalid_network"),
        (edited(nothing(), json!({ "value": "499999" })), "value_mismatch"),
        (edited(nothing(), json!({ "value": "500001" })), "value_mismatch"),
        (edited(nothing(), json!({ "to": MARKET })), "recipient_mismatch"),
        (edited(nothing(), json!({ "validBefore": (now + 20).to_string() })), "valid_before"),
        (edited(nothing(), json!({ "validBefore": (now + 86_400).to_string() })), "valid_before"),
        (edited(nothing(), json!({ "validAfter": (now + 100).to_string() })), "valid_after"),
        (request.payment.clone().signed_by(&mallory), "signature"),
        (
            edited(nothing(), json!({ "from": mallory.wallet })).signed_by(&mallory),
            "insufficient_funds",
        ),
    ];

    for (payment, reason) in cases {
        let quote = PaidRequest { payment, ..request.clone() }.send().await.quote();
        assert!(quote["error"].as_str().unwrap().ends_with(reason), "{reason}: {quote}");
        assert_eq!(quote["accepts"][0], request.payment.0["accepted"]);
    }

    assert_eq!(app.takings().await, 0);
    let with_more_in_extra =
        edited(json!({ "extra": { "name": "USD Coin", "version": "2", "note": 1 } }), nothing());
    PaidRequest { payment: with_more_in_extra, ..request }.send().await.ok();
}

#[tokio::test]
async fn a_payment_that_cannot_be_read_is_a_400() {
    let app = TestApp::charging(StoreKind::Embedded).await;
    let request = paid_declare(&app, &app.payer().await).await;
    let edited = |edit: fn(&mut Value)| {
        let mut payment = request.payment.clone();
        edit(&mut payment.0);
        payment.header()
    };
    let cases = [
        ("not base64!".to_owned(), ""),
        (Payment(json!([])).header(), ""),
        (edited(|it| it["x402Version"] = 1.into()), ".x402Version"),
        (
            edited(|it| it["payload"]["permit2Authorization"] = json!({})),
            ".payload.permit2Authorization",
        ),
        (
            edited(|it| it["payload"]["authorization"]["nonce"] = "0x12".into()),
            ".payload.authorization.nonce",
        ),
    ];

    for (header, field) in cases {
        let reply = Reply::to(
            app.request("declare").header("PAYMENT-SIGNATURE", header).json(&request.body),
        )
        .await;
        reply.invalid(&format!("PAYMENT-SIGNATURE{field}"));
    }

    // Clients echo the resource and any extensions, and smart wallets' signatures are long.
    let mut bulky = request.clone();
    bulky.payment.0["extensions"] = json!({ "echo": "x".repeat(30_000) });
    bulky.send().await.ok();
}

#[apply(on_both_stores!)]
async fn when_the_price_has_changed_since_the_quote_there_is_a_new_quote(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let (alice, bob) = (app.payer_with_credits(2).await, app.payer().await);
    let room =
        alice.opens(terms(json!({ "autoStart": true, "reverifyPolicy": "requester" }))).await;
    bob.joins(&room).await.ok();
    let request = app.quoted(&alice, "session", alice.reverify_body(&room).await).await;

    bob.leaves(&room).await.ok();

    assert_eq!(request.send().await.quote()["accepts"][0]["amount"], "150000");
    app.quoted(&alice, "session", request.body).await.send().await.ok();
    assert_eq!(app.takings().await, 15);
}

#[apply(on_both_stores!)]
async fn a_safe_pays_once_it_exists_and_is_never_deployed_at_our_cost(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let (alice, safe) = (app.payer().await, Safe::planned(&app.chain, 2).await);
    app.chain.mint_usdc(safe.address, usdc(5)).await.unwrap();
    let by_safe = async |wrap: bool| {
        let request = paid_declare(&app, &alice).await;
        let payment =
            Payment::draft(&request.payment.0["accepted"], safe.address, app.clock.now().secs());
        let sign = |digest| {
            if wrap { safe.wrap(safe.sign_digest(digest)) } else { safe.sign_digest(digest) }
        };
        PaidRequest { payment: payment.signed_with(sign), ..request }.send().await
    };

    by_safe(true).await.quote();
    let code: Bytes = app.chain.request("eth_getCode", (safe.address, "latest")).await.unwrap();
    assert!(
        code.is_empty() && !app.chain.take_requests().contains(&"eth_sendRawTransaction".into())
    );

    safe.deploy(&app.chain).await;
    by_safe(false).await.ok();
    by_safe(true).await.ok();
    assert_eq!(app.chain.balance_of(USDC, safe.address).await.unwrap(), usdc(4));
}

#[apply(on_both_stores!)]
async fn settlements_from_one_key_queue_and_do_not_collide(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let alice = app.payer().await;
    let requests = join_all((0..20).map(|_| paid_declare(&app, &alice))).await;
    app.chain.request::<Value>("evm_setAutomine", [false]).await.unwrap();
    app.chain.request::<Value>("evm_setIntervalMining", [1]).await.unwrap();

    let replies = join_all(requests.iter().map(PaidRequest::send)).await;

    assert_eq!(tally(&replies), [(200, 20)]);
    let sent: Value = app
        .chain
        .request("eth_getTransactionCount", (facilitator_address(), "latest"))
        .await
        .unwrap();
    assert_eq!((sent, app.takings().await), (json!("0x14"), 1000));
}

#[apply(on_both_stores!)]
async fn two_replicas_can_share_one_key(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let alice = app.payer().await;
    let callers = [alice.clone(), alice.via(&app.replica().await)];
    let requests =
        join_all(callers.iter().cycle().take(4).map(|caller| paid_declare(&app, caller))).await;

    let replies = join_all(requests.iter().map(PaidRequest::send)).await;

    assert_eq!((tally(&replies), app.takings().await), (vec![(200, 4)], 200));
}

#[tokio::test]
async fn a_wallet_that_wants_too_much_gas_gets_none() {
    let app = TestApp::charging(StoreKind::Embedded).await;
    let (request, glutton) =
        (paid_declare(&app, &app.payer().await).await, app.chain.install("Glutton").await);
    app.chain.mint_usdc(glutton, usdc(1)).await.unwrap();
    let payment = Payment::draft(&request.payment.0["accepted"], glutton, app.clock.now().secs())
        .signed_with(|_| vec![]);

    PaidRequest { payment: payment.clone(), ..request }.send().await.quote();

    assert!(!app.chain.take_requests().contains(&"eth_sendRawTransaction".into()));
    // With enough gas it would have settled.
    payment.submit(&app.chain).await;
}

#[tokio::test]
async fn a_key_that_is_low_on_gas_is_warned_of_and_an_empty_one_charges_nobody() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let service =
        Running::serve(app.store.variables(&app.chain.url, &[TAKES_MONEY, SETTLES_ITSELF])).await;
    let alice = app.payer().await.via(&service.api);

    eventually(async || service.output().contains("low on gas")).await;
    let request = paid_declare(&app, &alice).await;
    request.send().await.no_verdict();

    app.chain.give_gas_money(facilitator_address()).await.unwrap();
    request.send().await.ok();
    assert!(service.output().contains(&facilitator_address().to_string()));
    assert!(!service.output().contains(&FACILITATOR_KEY[2..]));
}

#[tokio::test]
async fn no_spelling_of_a_path_reaches_a_handler_unpaid() {
    let app = TestApp::charging(StoreKind::Embedded).await;
    let body = app.payer().await.signed("declare", terms(json!({}))).await;

    for path in [
        "declare/",
        "/declare",
        "%64eclare",
        "DECLARE",
        "x%2F..%2Fdeclare",
        "declare%",
        "declare;a",
        "declare?x=%",
    ] {
        let status = app.post(path, &body).await.status;
        assert!([402, 404].contains(&status), "{path}: {status}");
    }
    app.post("declare", &body).await.quote();
}

#[tokio::test]
async fn a_browser_can_read_the_quote_and_send_the_payment() {
    let app = TestApp::charging(StoreKind::Embedded).await;
    let preflight = app
        .http
        .request(reqwest::Method::OPTIONS, format!("{}/api/skyeskiff/join", app.url))
        .header("Origin", "https://page.example")
        .header("Access-Control-Request-Method", "POST");

    let allowed = Reply::to(preflight).await;
    let body = app.stranger().signed("declare", terms(json!({}))).await;
    let quote =
        Reply::to(app.request("declare").header("Origin", "https://page.example").json(&body))
            .await;

    let names = |reply: &Reply, header| reply.headers[header].to_str().unwrap().to_owned();
    assert_eq!((allowed.status, quote.status), (200, 402));
    assert_eq!(
        names(&allowed, "access-control-allow-headers"),
        "content-type,payment-signature,idempotency-key,access-control-expose-headers,authorization,last-event-id"
    );
    assert_eq!(names(&quote, "access-control-allow-origin"), "*");
    assert!(
        names(&quote, "access-control-expose-headers")
            .contains("payment-required,payment-response")
    );
}

#[apply(on_both_stores!)]
async fn a_quote_and_its_payment_count_as_one_call(store: StoreKind) {
    let app = TestApp::charging_with(store, &[("LIMITS__PAID_CALLS_PER_MINUTE", "2")]).await;
    let alice = app.payer().await;

    for _ in 0..2 {
        paid_declare(&app, &alice).await.send().await.ok();
    }

    alice.declares(terms(json!({}))).await.refused(429, "rate_limited");
}
