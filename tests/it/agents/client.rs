//! The Rust client, behind a proxy that loses or alters the service's answers.

use std::sync::Arc;

use anteroom::{
    billing::Usdc,
    client::{Client, ClientError, Reader, Reverified},
    room::EventKind,
    wire::{ErrorCode, JoinAnswer},
};
use axum::{
    body::Body,
    extract::Request,
    http::{StatusCode, header::CONTENT_LENGTH},
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;

use crate::support::*;

/// It gets the path, and the answer's status and JSON, and may change both.
type Meddler = Box<dyn FnMut(&str, &mut StatusCode, &mut Value) + Send>;

struct Stage {
    app: TestApp,
    url: String,
    meddler: Arc<Mutex<Meddler>>,
    /// A quote, with which every signed call is answered.
    demand: Arc<Mutex<Option<String>>>,
}

impl Stage {
    async fn start() -> Self {
        let app = TestApp::charging(StoreKind::Embedded).await;
        let (target, meddler) = (
            Arc::new(Mutex::new(app.api.clone())),
            Arc::new(Mutex::new(Box::new(|_: &str, _: &mut _, _: &mut _| ()) as Meddler)),
        );
        let demand = Arc::<Mutex<Option<String>>>::default();
        let state = (target.clone(), meddler.clone(), demand.clone());
        let forward = async move |request: Request| {
            let ((parts, body), api) = (request.into_parts(), state.0.lock().clone());
            if let Some(quote) =
                state.2.lock().clone().filter(|_| !parts.uri.path().ends_with("challenge"))
            {
                return (StatusCode::PAYMENT_REQUIRED, [("payment-required", quote)])
                    .into_response();
            }
            let request = api
                .http
                .request(parts.method, format!("{}{}", api.url, parts.uri))
                .headers(parts.headers);
            let mut answer = request
                .body(axum::body::to_bytes(body, usize::MAX).await.unwrap())
                .send()
                .await
                .unwrap();
            if parts.uri.path().ends_with("events") {
                // Each stream is cut after its first event.
                let mut sent = String::new();
                while !(sent.contains("data:") && sent.ends_with("\n\n")) {
                    sent += str::from_utf8(&answer.chunk().await.unwrap().unwrap()).unwrap();
                }
                let end = sent.find("data:").unwrap();
                return Response::new(Body::from(
                    sent[..end + sent[end..].find("\n\n").unwrap() + 2].to_owned(),
                ));
            }
            let (mut status, mut headers) = (answer.status(), answer.headers().clone());
            let mut json = answer.json().await.unwrap();
            state.1.lock()(parts.uri.path(), &mut status, &mut json);
            headers.remove(CONTENT_LENGTH);
            (status, headers, json.to_string()).into_response()
        };
        let url = serve(axum::Router::new().fallback(forward)).await;
        *target.lock() = app.replica_with(&[("PUBLIC_URL", &url)]).await;
        Self { app, url, meddler, demand }
    }

    fn meddle(&self, meddler: impl FnMut(&str, &mut StatusCode, &mut Value) + Send + 'static) {
        *self.meddler.lock() = Box::new(meddler);
    }

    async fn client(&self, dollars: &str) -> (Client, Agent) {
        let agent = self.app.agent_holding(200).await;
        let client =
            Client::new(Reader::new(self.url.parse().unwrap()).unwrap(), agent.signer.clone());
        (client.spending_up_to(dollars.parse().unwrap()), agent)
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn it_pays_nothing_by_default_and_never_more_than_its_limit_in_all() {
    let stage = Stage::start().await;
    let (client, agent) = stage.client("1.20").await;
    let unlimited = Client::new(client.reader.clone(), agent.signer);
    let refusal = unlimited.declare(terms(json!({}))).await.unwrap_err();
    assert!(matches!(refusal, ClientError::OverLimit { left: Usdc(0), .. }), "{refusal}");

    let tries = futures_util::future::join_all(
        (0..5).map(async |_| client.clone().declare(terms(json!({}))).await),
    )
    .await;

    assert_eq!(tries.iter().filter(|it| it.is_ok()).count(), 2);
    assert_eq!((stage.app.takings().await, client.left_to_spend()), (100, Usdc::cents(20)));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_lost_answer_is_asked_for_again_and_paid_for_once() {
    let stage = Stage::start().await;
    let ((alice, _), (bob, _)) = (stage.client("5").await, stage.client("5").await);
    let mut is_lost = false;
    stage.meddle(move |path, status, json| {
        is_lost ^= path.starts_with("/api") && !path.ends_with("challenge") && *status == 200;
        if is_lost {
            (*status, *json) = (StatusCode::BAD_GATEWAY, json!("the proxy's own page"));
        }
    });

    let room = alice.declare(live(json!({}))).await.unwrap().channel_id;
    assert!(
        matches!(bob.join(room).await.unwrap().answer, JoinAnswer::Live(it) if it.agents.len() == 2)
    );
    assert_eq!(bob.leave(room).await.unwrap().remaining_agents, Some(1));
    assert_eq!(stage.app.takings().await, 65);
    assert_eq!(bob.leave(room).await.unwrap_err().code(), Some(ErrorCode::NotMember));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn it_signs_no_challenge_but_the_one_that_it_asked_for() {
    let stage = Stage::start().await;
    let (alice, agent) = stage.client("5").await;
    let room = alice.declare(live(json!({}))).await.unwrap().channel_id;
    let changes = [
        ("127.0.0.1".to_owned(), "bank.example".to_owned()),
        ("Action: leave".into(), "Action: kick".into()),
        (agent.address.to_string(), random_address().to_string()),
        (room.to_string(), format!("ch_{}", "0".repeat(32))),
        ("Version: 1".into(), "Version: 1\nI hand over my funds".into()),
    ];
    for (old, new) in changes {
        stage.meddle(move |path, _, json| {
            assert!(path.ends_with("challenge"), "it has signed");
            json["message"] = json["message"].as_str().unwrap().replace(&old, &new).into();
        });
        assert!(matches!(alice.leave(room).await, Err(ClientError::BadChallenge(_))));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_answer_that_its_signatures_do_not_bear_out_is_refused() {
    let stage = Stage::start().await;
    let ((alice, _), (bob, _)) = (stage.client("5").await, stage.client("5").await);
    let room = alice.declare(live(json!({}))).await.unwrap().channel_id;
    bob.join(room).await.unwrap();
    let other = alice.declare(live(json!({}))).await.unwrap().session_id.unwrap();
    let other_roster = alice.reader.session(other).await.unwrap().answer.roster.roster;
    type Change = Box<dyn Fn(&mut Value) + Send>;
    let changes: [(&str, Change); 6] = [
        ("not on its roster", Box::new(|it| it["agents"][1]["wallet"] = json!(random_address()))),
        ("not on its roster", Box::new(|it| it["agents"][1] = it["agents"][0].clone())),
        (
            "another wallet",
            Box::new(|it| it["agents"][1]["attestation"] = it["agents"][0]["attestation"].clone()),
        ),
        (
            "signature",
            Box::new(|it| it["agents"][1]["attestation"]["attestation"]["id"] = json!("ATST-0")),
        ),
        ("other conditions", Box::new(|it| it["conditions"][0]["threshold"] = json!("1000000"))),
        ("another room", Box::new(move |it| it["roster"] = json!(other_roster))),
    ];
    for (words, change) in changes {
        stage.meddle(move |path, _, json| {
            if path.ends_with("session") {
                change(json)
            }
        });
        let refusal = alice.reader.session(room.session()).await.unwrap_err();
        assert!(
            matches!(&refusal, ClientError::Unverified { reason, .. } if reason.contains(words)),
            "{words}: {refusal}"
        );
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn events_go_on_without_gap_or_repeat_when_the_stream_breaks() {
    let stage = Stage::start().await;
    let (alice, agent) = stage.client("5").await;
    let room = alice.declare(live(json!({}))).await.unwrap().channel_id;
    let mut events = alice.reader.events(room, Some(0)).await.unwrap();
    stage.app.chain.transfer_usdc(agent.address, MARKET, usdc(150)).await.unwrap();
    assert!(matches!(alice.reverify(room).await.unwrap().answer, Reverified::Emptied(_)));

    let mut heard = Vec::new();
    while let Some(event) = events.next().await.unwrap() {
        assert_eq!(event.receipts.len(), usize::from(event.answer.kind == EventKind::Ejected));
        heard.push((event.answer.epoch, event.answer.kind));
    }
    assert!(heard.iter().map(|it| it.0).eq(1..=heard.len() as u64), "{heard:?}");
    assert!(
        heard.contains(&(3, EventKind::Ejected)) && heard.last().unwrap().1 == EventKind::Closed,
        "{heard:?}"
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_declare_that_ends_in_doubt_names_its_room() {
    let stage = Stage::start().await;
    let (alice, _) = stage.client("5").await;
    let mut statuses = [StatusCode::BAD_GATEWAY, StatusCode::TOO_MANY_REQUESTS].into_iter();
    stage.meddle(move |path, status, json| {
        if path.ends_with("declare") && *status == 200 {
            (*status, *json) = (statuses.next().unwrap(), json!("the proxy's own page"));
        }
    });

    let Err(ClientError::InDoubt { room: Some(room), .. }) = alice.declare(terms(json!({}))).await
    else {
        panic!()
    };
    assert_eq!(alice.reader.status(room).await.unwrap().agents_joined, 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn nobody_is_turned_away_without_a_receipt_that_says_so() {
    let stage = Stage::start().await;
    let ((alice, _), (bob, poor)) = (stage.client("5").await, stage.client("5").await);
    let room = alice.declare(live(json!({}))).await.unwrap().channel_id;
    let passing =
        json!(alice.reader.session(room.session()).await.unwrap().answer.agents[0].attestation);
    stage.app.chain.transfer_usdc(poor.address, MARKET, usdc(150)).await.unwrap();
    let Err(ClientError::NotMet(refusal)) = bob.join(room).await else { panic!() };
    let bobs: Value = serde_json::from_slice(&refusal.json).unwrap();

    for (words, receipt) in
        [("qualifies", passing), ("another wallet", bobs["attestation"].clone())]
    {
        let forged = with(bobs.clone(), json!({ "attestation": receipt }));
        stage.meddle(move |path, status, json| {
            if path.ends_with("declare") {
                (*status, *json) = (StatusCode::FORBIDDEN, forged.clone());
            }
        });
        assert!(alice.declare(terms(json!({}))).await.unwrap_err().to_string().contains(words));
    }
    stage.meddle(|_, _, json| {
        json.get_mut("ejected").into_iter().for_each(|it| *it = json!([random_address()]))
    });
    assert!(
        alice.reverify(room).await.unwrap_err().to_string().contains("an ejection has no receipt")
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_free_action_and_another_token_are_never_paid_for() {
    let stage = Stage::start().await;
    let (alice, agent) = stage.client("5").await;
    let quote = agent.declares(terms(json!({}))).await.quote();
    let mut foreign = quote.clone();
    foreign["accepts"][0]["asset"] = json!(NFT);
    for (quote, is_declare) in [(quote, false), (foreign, true)] {
        let header = anteroom::billing::x402::encode_header(&quote);
        *stage.demand.lock() = Some(header);
        let refusal = if is_declare {
            alice.declare(terms(json!({}))).await.err()
        } else {
            alice.credits().await.err()
        };
        assert!(refusal.is_some() && alice.left_to_spend() == Usdc::cents(500));
    }
}
