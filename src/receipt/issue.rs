//! Signing a receipt. Keys are written in the order that InsumerAPI writes them, because
//! on-chain consumers read a JWT's payload by position.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Receipt, SigningKeys,
    keys::Algorithm,
    scheme::{self, PQ_KID, Scheme, Signed, V2_KID},
    token,
};
use crate::primitives::{Timestamp, json};

/// All four, in base64, with the fields around them.
const SIGNATURES_BYTES: usize = 9500;

/// What one condition came to for one wallet.
pub struct ConditionResult<'a> {
    pub label: &'a str,
    /// The `evaluatedCondition`, whose `type` is the result's too.
    pub evaluated: Value,
    pub chain: crate::condition::ChainId,
    pub met: bool,
    /// The fields that follow `conditionHash`, the block among them.
    pub details: json::Object,
}

impl ConditionResult<'_> {
    pub fn into_json(self, index: usize) -> Value {
        let hash = scheme::condition_hash(&self.evaluated);
        let mut result = json::Object::from_iter([
            ("condition".into(), index.into()),
            ("label".into(), self.label.into()),
            ("type".into(), self.evaluated["type"].clone()),
            ("chainId".into(), json!(self.chain)),
            ("met".into(), self.met.into()),
            ("evaluatedCondition".into(), self.evaluated),
            ("conditionHash".into(), hash.into()),
        ]);
        result.extend(self.details);
        result.into()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Attestation<'a> {
    id: &'a str,
    pass: bool,
    results: &'a [Value],
    pass_count: usize,
    fail_count: usize,
    attested_at: &'a str,
    expires_at: Timestamp,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Claims<'a> {
    pass: bool,
    condition_hash: Vec<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    block_number: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    block_timestamp: Option<&'a Value>,
    results: &'a [Value],
    iss: &'a str,
    sub: &'a str,
    jti: &'a str,
    iat: u64,
    exp: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    attestation: Attestation<'a>,
    sig: String,
    kid: &'a str,
    jwt: String,
    pq_sig: String,
    pq_kid: &'a str,
    pq_jwt: String,
}

pub struct Issuer {
    /// The JWTs' `iss`.
    pub url: String,
    pub keys: SigningKeys,
}

impl Issuer {
    pub fn issue(&self, subject: &str, results: &[Value], now: Timestamp) -> Receipt {
        let id = format!("ATST-{:016X}", rand::random::<u64>());
        let pass_count = results.iter().filter(|result| result["met"] == true).count();
        let pass = pass_count == results.len();
        let (attested_at, expires_at) = (now.to_string(), now + scheme::lifetime(results));

        let classical =
            Scheme::V2.preimage(&Signed { id: &id, pass, results, attested_at: &attested_at });
        let of_first = |field| results.first().and_then(|result| result.get(field));
        let payload = token::encode_claims(&Claims {
            pass,
            condition_hash: results.iter().map(|result| &result["conditionHash"]).collect(),
            block_number: of_first("blockNumber"),
            block_timestamp: of_first("blockTimestamp"),
            results,
            iss: &self.url,
            sub: subject,
            jti: &id,
            iat: now.secs(),
            exp: expires_at.secs(),
        });
        let sign = |algorithm, message| BASE64_STANDARD.encode(self.keys.sign(algorithm, message));
        let jwt = |algorithm, kid| {
            token::sign(algorithm, "JWT", kid, &payload, |it| self.keys.sign(algorithm, it))
        };

        let document = Document {
            attestation: Attestation {
                id: &id,
                pass,
                results,
                pass_count,
                fail_count: results.len() - pass_count,
                attested_at: &attested_at,
                expires_at,
            },
            sig: sign(Algorithm::Es256, &classical),
            kid: V2_KID,
            jwt: jwt(Algorithm::Es256, V2_KID),
            pq_sig: sign(Algorithm::MlDsa65, &scheme::post_quantum_preimage(&classical)),
            pq_kid: PQ_KID,
            pq_jwt: jwt(Algorithm::MlDsa65, PQ_KID),
        };
        let mut text = Vec::with_capacity(SIGNATURES_BYTES + 3 * payload.len());
        json::write(&mut text, &document);
        Receipt::from_json(text)
    }
}
