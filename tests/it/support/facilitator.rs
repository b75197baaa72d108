//! A facilitator that settles on the test's real chain, and answers as it is told to.

use std::sync::{Arc, OnceLock};

use anteroom::sandbox::DevChain;
use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use super::{
    Payment, StoreKind, TAKES_MONEY, TestApp, TestStore,
    node::{Held, Hold, Stall},
    serve,
};

#[derive(Default)]
pub struct Script {
    /// A status and a body to give instead of the true answer.
    pub verify_says: Option<(u16, Value)>,
    pub settle_says: Option<(u16, Value)>,
    /// Leaves the money where it is.
    pub submits_nothing: bool,
    /// The path, the `Authorization` header and the body of each request.
    pub requests: Vec<(String, Option<String>, Value)>,
    hold: Option<Held>,
    stall: Stall,
}

#[derive(Clone)]
pub struct ScriptedFacilitator {
    pub url: String,
    script: Arc<Mutex<Script>>,
    chain: Arc<OnceLock<DevChain>>,
}

impl ScriptedFacilitator {
    pub async fn with_app(store: StoreKind, more: &[(&str, &str)]) -> (Self, TestApp) {
        Self::on(TestStore::new(store), more).await
    }

    pub async fn on(store: TestStore, more: &[(&str, &str)]) -> (Self, TestApp) {
        let mut facilitator =
            Self { url: String::new(), script: Arc::default(), chain: Arc::default() };
        facilitator.url =
            serve(Router::new().fallback(answer).with_state(facilitator.clone())).await + "/x402/";
        let settings = [&[TAKES_MONEY, ("BILLING__FACILITATOR", &facilitator.url)], more].concat();
        let app = TestApp::start_on(store, &settings).await;
        facilitator.chain.get_or_init(|| DevChain::clone(&app.chain));
        (facilitator, app)
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock()
    }

    /// Settlements get this answer, and move no money.
    pub fn fails_to_settle(&self, status: u16, reason: &str) {
        let mut script = self.script();
        script.settle_says =
            Some((status, json!({ "success": false, "errorReason": reason, "transaction": "" })));
        script.submits_nothing = true;
    }

    pub fn behaves(&self) {
        *self.script() = Script::default();
    }

    pub fn stall(&self, time: std::time::Duration) {
        self.script().stall = Stall::of(time);
    }

    /// Before the money moves.
    pub fn hold_next_settlement(&self) -> Hold {
        let (hold, held) = Hold::new();
        self.script().hold = Some(held);
        hold
    }
}

async fn answer(
    State(it): State<ScriptedFacilitator>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response {
    let body: Value = serde_json::from_str(&body).unwrap_or_default();
    let authorization = headers.get("authorization").map(|it| it.to_str().unwrap().to_owned());
    it.script().requests.push((uri.path().into(), authorization, body.clone()));
    let stall = it.script().stall;
    stall.wait().await;
    let (status, answer) = match uri.path() {
        "/x402/supported" => (
            200,
            json!({ "kinds": [{ "x402Version": 2, "scheme": "exact", "network": "eip155:8453" }] }),
        ),
        "/x402/verify" => {
            it.script().verify_says.clone().unwrap_or((200, json!({ "isValid": true })))
        }
        "/x402/settle" => {
            let hold = it.script().hold.take();
            if let Some(held) = hold {
                held.wait().await;
            }
            let mut transaction = Default::default();
            if !it.script().submits_nothing {
                transaction =
                    Payment(body["paymentPayload"].clone()).submit(it.chain.get().unwrap()).await;
            }
            let truth = (
                200,
                json!({ "success": true, "transaction": transaction, "network": "eip155:8453" }),
            );
            it.script().settle_says.clone().unwrap_or(truth)
        }
        _ => (404, Value::Null),
    };
    (StatusCode::from_u16(status).unwrap(), Json(answer)).into_response()
}
