//! A stand-in for InsumerAPI, which cannot be reached from a test. It can err, and it can lie.
//!
//! It signs with code of its own, so that it shares no mistake with the verifier under test.

use std::{collections::HashSet, sync::Arc, time::Duration};

use alloy::primitives::Address;
use anteroom::primitives::{Clock, Timestamp};
use aws_lc_rs::{
    rand::SystemRandom,
    signature::{
        ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair, ML_DSA_65_SIGNING, PqdsaKeyPair,
    },
};
use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{StoreKind, TestApp, TestClock, serve, with};

pub const API_KEY: &str = "insr_live_5ecret";

#[derive(Clone, Copy)]
pub enum Behaviour {
    Honest,
    Fails(u16, &'static str),
    /// Changes `{ attestation, sub }`, and then signs it properly.
    Lies(fn(&mut Value)),
    /// Changes the receipt after it is signed.
    Tampers(fn(&mut Value)),
}

pub struct World {
    pub behaviour: Behaviour,
    /// If set, every other wallet gets an honest answer.
    pub only_for: Option<String>,
    pub uses_v1: bool,
    /// The wallets that meet no condition. All others meet them all.
    pub poor: HashSet<String>,
    pub delay: Duration,
    /// For load: it keeps no record, sends compact JSON, and names the wallet as it was sent.
    pub is_plain: bool,
    pub requests: Vec<Value>,
    /// The `data` of each answer, as it was sent.
    pub receipts: Vec<String>,
    pub jwks_fetches: usize,
    pub jwks_is_down: bool,
    pub most_at_once: usize,
    at_once: usize,
    published: Value,
    keys: Keys,
    clock: Arc<TestClock>,
}

#[derive(Clone)]
pub struct Upstream {
    pub url: String,
    world: Arc<Mutex<World>>,
}

impl Upstream {
    pub async fn start() -> Self {
        let keys = Keys::generate();
        let world = Arc::new(Mutex::new(World {
            behaviour: Behaviour::Honest,
            only_for: None,
            uses_v1: false,
            poor: HashSet::new(),
            delay: Duration::ZERO,
            is_plain: false,
            requests: Vec::new(),
            receipts: Vec::new(),
            jwks_fetches: 0,
            jwks_is_down: false,
            most_at_once: 0,
            at_once: 0,
            published: keys.jwks(),
            keys,
            clock: Arc::default(),
        }));
        let routes = Router::new().route("/v1/attest", post(attest)).route("/jwks.json", get(jwks));
        Self { url: serve(routes.with_state(world.clone())).await, world }
    }

    pub async fn with_app(store: StoreKind) -> (Self, TestApp) {
        let upstream = Self::start().await;
        let jwks_url = format!("{}/jwks.json", upstream.url);
        let app = TestApp::start_with(store, &upstream.settings(&jwks_url)).await;
        upstream.world().clock = app.clock.clone();
        (upstream, app)
    }

    pub fn settings<'a>(&'a self, jwks_url: &'a str) -> [(&'a str, &'a str); 4] {
        [
            ("ATTESTER__KIND", "insumer"),
            ("ATTESTER__URL", &self.url),
            ("ATTESTER__JWKS_URL", jwks_url),
            ("ATTESTER__API_KEY", API_KEY),
        ]
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock()
    }

    /// Signs with new keys from now on, under the same kids.
    pub fn change_keys(&self, publish: bool) {
        let mut world = self.world();
        world.keys = Keys::generate();
        if publish {
            world.published = world.keys.jwks();
        }
    }
}

async fn jwks(State(world): State<Arc<Mutex<World>>>) -> Response {
    let mut world = world.lock();
    world.jwks_fetches += 1;
    if world.jwks_is_down {
        return StatusCode::BAD_GATEWAY.into_response();
    }
    Json(world.published.clone()).into_response()
}

async fn attest(
    State(world): State<Arc<Mutex<World>>>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    if headers.get("x-api-key").is_none_or(|key| key != API_KEY) {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let delay = {
        let mut world = world.lock();
        world.at_once += 1;
        world.most_at_once = world.most_at_once.max(world.at_once);
        world.delay
    };
    tokio::time::sleep(delay).await;

    let mut world = world.lock();
    world.at_once -= 1;
    if !world.is_plain {
        world.requests.push(request.clone());
    }
    let applies = world.only_for.as_ref().is_none_or(|wallet| request["wallet"] == **wallet);
    let behaviour = if applies { world.behaviour } else { Behaviour::Honest };
    let mut draft = world.draft(&request);
    match behaviour {
        Behaviour::Fails(status, body) => {
            return (StatusCode::from_u16(status).unwrap(), body).into_response();
        }
        Behaviour::Lies(edit) => edit(&mut draft),
        Behaviour::Honest | Behaviour::Tampers(_) => {}
    }
    let mut receipt = world.sign(draft);
    if let Behaviour::Tampers(edit) = behaviour {
        edit(&mut receipt);
    }
    // Indented, to show whether the bytes are kept.
    let receipt = if world.is_plain { receipt.to_string() } else { format!("{receipt:#}") };
    if !world.is_plain {
        world.receipts.push(receipt.clone());
    }
    format!(r#"{{"ok":true,"data":{receipt},"meta":{{"version":"1.0","creditsCharged":1}}}}"#)
        .into_response()
}

impl World {
    fn draft(&self, request: &Value) -> Value {
        let wallet = request["wallet"].as_str().unwrap();
        let (met, now) = (!self.poor.contains(wallet), self.clock.now());
        let checksummed = wallet.parse::<Address>().unwrap().to_checksum(None);
        let subject = if self.is_plain { wallet } else { &checksummed };
        let minutes = if request.to_string().contains("erc7710_delegation") { 5 } else { 30 };
        let result = |(index, asked): (usize, &Value)| {
            let mut evaluated = with(asked.clone(), json!({ "operator": "gte" }));
            evaluated.as_object_mut().unwrap().shift_remove("label");
            if let Some(threshold) = asked["threshold"].as_str().filter(|_| self.uses_v1) {
                evaluated["threshold"] = serde_json::from_str(threshold).unwrap();
                evaluated["decimals"] = 6.into();
            }
            if asked["type"] == "erc7710_delegation" {
                let shown = evaluated.as_object_mut().unwrap().shift_remove("delegation").unwrap();
                let hash = serde_json::from_value::<anteroom::condition::Delegation>(shown)
                    .unwrap()
                    .hash();
                evaluated = with(
                    evaluated,
                    json!({ "operator": "authorized_by_principal", "delegationHash": hash, "wallet": wallet }),
                );
            }
            // Under other keys than the local attester's, since the real ones are not published.
            if asked["type"] == "erc8004_agent" {
                evaluated =
                    json!({ "type": asked["type"], "id": asked["agentId"], "holder": wallet });
            }
            json!({
                "condition": index, "label": "", "type": asked["type"], "chainId": asked["chainId"],
                "met": met, "evaluatedCondition": evaluated, "conditionHash": null,
                "blockNumber": format!("{:#x}", now.secs()), "blockTimestamp": now,
            })
        };
        let results: Vec<_> =
            request["conditions"].as_array().unwrap().iter().enumerate().map(result).collect();
        json!({
            "sub": request.get("solanaWallet").unwrap_or(&subject.into()),
            "attestation": {
                "id": format!("ATST-{:016X}", rand::random::<u64>()), "pass": met, "results": results,
                "attestedAt": now, "expiresAt": now + Duration::from_mins(minutes),
            },
        })
    }

    fn sign(&self, mut draft: Value) -> Value {
        let canonical = |value: &Value| serde_json_canonicalizer::to_string(value).unwrap();
        for result in draft["attestation"]["results"].as_array_mut().unwrap() {
            let hash = Sha256::digest(canonical(&result["evaluatedCondition"]));
            result["conditionHash"] = format!("0x{hash:x}").into();
        }
        let it = &draft["attestation"];
        let signed = json!({ "id": it["id"], "pass": it["pass"], "results": it["results"], "attestedAt": it["attestedAt"] });
        let (kid, preimage) = if self.uses_v1 {
            ("insumer-attest-v1", signed.to_string())
        } else {
            let tagged = canonical(&with(signed, json!({ "v": 2 })));
            ("insumer-attest-v2", format!("insumer.attestation.v2\n{tagged}"))
        };
        let seconds =
            |field: &str| it[field].as_str().unwrap().parse::<Timestamp>().unwrap().secs();
        let claims = json!({
            "pass": it["pass"], "results": it["results"], "iss": "https://api.insumermodel.com",
            "sub": draft["sub"], "jti": it["id"], "iat": seconds("attestedAt"), "exp": seconds("expiresAt"),
        });
        let token = |alg: &str, kid: &str| {
            let parts = [&json!({ "alg": alg, "typ": "JWT", "kid": kid }), &claims];
            let input = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
            format!("{input}.{}", BASE64_URL_SAFE_NO_PAD.encode(self.keys.sign(alg, &input)))
        };
        json!({
            "attestation": it,
            "sig": BASE64_STANDARD.encode(self.keys.sign("ES256", &preimage)),
            "kid": kid,
            "jwt": token("ES256", kid),
            "pqSig": BASE64_STANDARD.encode(self.keys.sign("ML-DSA-65", &format!("insumer.attestation.pq1\n{preimage}"))),
            "pqKid": "insumer-attest-pq1",
            "pqJwt": token("ML-DSA-65", "insumer-attest-pq1"),
        })
    }
}

struct Keys(EcdsaKeyPair, PqdsaKeyPair);

impl Keys {
    fn generate() -> Self {
        Self(
            EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap(),
            PqdsaKeyPair::generate(&ML_DSA_65_SIGNING).unwrap(),
        )
    }

    fn sign(&self, algorithm: &str, text: &str) -> Vec<u8> {
        if algorithm == "ES256" {
            return self.0.sign(&SystemRandom::new(), text.as_bytes()).unwrap().as_ref().to_vec();
        }
        let mut signature = vec![0; ML_DSA_65_SIGNING.signature_len()];
        self.1.sign(text.as_bytes(), &mut signature).unwrap();
        signature
    }

    fn jwks(&self) -> Value {
        let encode = |bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes);
        let (x, y) = self.0.public_key().as_ref()[1..].split_at(32);
        let classical = |kid| json!({ "kty": "EC", "crv": "P-256", "x": encode(x), "y": encode(y), "kid": kid });
        let post_quantum = json!({
            "kty": "AKP", "alg": "ML-DSA-65", "kid": "insumer-attest-pq1", "pub": encode(self.1.public_key().as_ref()),
        });
        json!({ "keys": [classical("insumer-attest-v1"), classical("insumer-attest-v2"), post_quantum] })
    }
}
