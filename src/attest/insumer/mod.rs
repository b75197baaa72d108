//! The attester that asks InsumerAPI, and believes nothing that it cannot verify.

mod keys;

use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::{StatusCode, header::HeaderValue};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use url::Url;

use self::keys::UpstreamKeys;
use super::{AttestError, Attester, answer};
use crate::{
    condition::{Condition, Question},
    outbound,
    primitives::{Clock, Invalid, Secret, Timestamp, json},
    receipt::{self, Policy, PostQuantum, Receipt, Report, Verdict},
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// For all the requests of one call, which must end well within a receipt's lifetime.
const CALL_DEADLINE: Duration = Duration::from_secs(120);
/// A large room gets more at once, so that it too can finish by the deadline.
const CONCURRENT_PER_CALL: RangeInclusive<usize> = 16..=128;
const MOST_ROUNDS_PER_CALL: usize = 40;
const CONCURRENT_IN_ALL: usize = 256;
const MAX_QUOTED_CHARS: usize = 300;

#[derive(Debug, Clone)]
pub struct InsumerSettings {
    /// The base URL, to which `/v1/attest` is added.
    pub url: Secret<Url>,
    pub jwks_url: Url,
    pub api_key: Secret<HeaderValue>,
}

pub struct Insumer {
    http: reqwest::Client,
    attest_url: Secret<String>,
    api_key: Secret<HeaderValue>,
    keys: UpstreamKeys,
    permits: Semaphore,
    clock: Arc<dyn Clock>,
}

#[derive(Deserialize)]
struct Envelope {
    data: Receipt,
}

/// Why an answer is of no use. This goes to the log, not to the caller.
type Fault = String;

impl Insumer {
    pub fn new(settings: InsumerSettings, http: reqwest::Client, clock: Arc<dyn Clock>) -> Self {
        let base = settings.url.expose().as_str().trim_end_matches('/');
        Self {
            attest_url: Secret::new(format!("{base}/v1/attest")),
            api_key: settings.api_key,
            keys: UpstreamKeys::new(settings.jwks_url, http.clone(), clock.clone()),
            permits: Semaphore::new(CONCURRENT_IN_ALL),
            http,
            clock,
        }
    }

    async fn attest_one(&self, question: Question) -> Result<Verdict, AttestError> {
        let _permit = self.permits.acquire().await.map_err(no_verdict)?;
        let asked_at = self.clock.now();
        let request = self
            .http
            .post(self.attest_url.expose())
            .header("X-API-Key", self.api_key.expose())
            .json(&request_for(&question));
        let answer = outbound::send(request, REQUEST_TIMEOUT).await.map_err(no_verdict)?;
        match answer.status {
            StatusCode::OK => {
                self.verdict(&answer.body, &question, asked_at).await.map_err(no_verdict)
            }
            StatusCode::BAD_REQUEST => Err(AttestError::Rejected(self.rejection(&answer.body))),
            status => Err(no_verdict(format!("HTTP status {status}"))),
        }
    }

    async fn verdict(
        &self,
        body: &[u8],
        question: &Question,
        asked_at: Timestamp,
    ) -> Result<Verdict, Fault> {
        let Envelope { data: receipt } =
            serde_json::from_slice(body).map_err(|_| "the answer holds no receipt")?;
        let document = json::parse(receipt.bytes()).map_err(|_| "the receipt is ambiguous JSON")?;
        let policy = Policy::at(self.clock.now());
        let check = |keys: &_| {
            let report = receipt::verify(&document, keys, policy).map_err(|it| it.to_string())?;
            ensure_genuine(&report).map(|()| report.statement)
        };
        let statement = self.keys.verify_with(check).await?;
        answer::ensure_answers(&statement, question, asked_at)?;
        Ok(Verdict::new(
            question.wallets.wallet,
            &statement.results,
            statement.attested_at,
            receipt,
        ))
    }

    /// Passes on the upstream's reason for a 400, which the caller needs and nobody else can give.
    fn rejection(&self, body: &[u8]) -> Invalid {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let said = body["error"]["message"].as_str().or(body["error"].as_str());
        let key = String::from_utf8_lossy(self.api_key.expose().as_bytes());
        let said = said.unwrap_or("no reason given").replace(key.as_ref(), "[secret]");
        let said: String = said.chars().take(MAX_QUOTED_CHARS).collect();
        Invalid::field("conditions", format!("the attester refused them: {said}"))
    }
}

#[async_trait]
impl Attester for Insumer {
    /// Which conditions exist is the upstream's to say.
    fn validate(&self, _: &[Condition]) -> Result<(), Invalid> {
        Ok(())
    }

    async fn attest(&self, questions: Vec<Question>) -> Result<Vec<Verdict>, AttestError> {
        let (least, most) = CONCURRENT_PER_CALL.into_inner();
        let at_once = questions.len().div_ceil(MOST_ROUNDS_PER_CALL).clamp(least, most);
        let verdicts = stream::iter(questions)
            .map(|question| self.attest_one(question))
            .buffered(at_once)
            .try_collect();
        tokio::time::timeout(CALL_DEADLINE, verdicts).await.map_err(no_verdict)?
    }

    fn jwks_url(&self) -> &str {
        self.keys.url().as_str()
    }
}

/// A linked wallet goes upstream only if a condition is about it.
fn request_for(question: &Question) -> Value {
    let mut request = json!({ "wallet": question.wallets.wallet, "conditions": question.conditions, "format": "jwt" });
    for linked in
        question.conditions.iter().filter_map(|it| question.wallets.of(it.chain()?.family()?))
    {
        request[linked.family().field()] = linked.to_string().into();
    }
    if question.with_proofs {
        request["proof"] = "merkle".into();
    }
    if question.hide_limits {
        request["declaredLimits"] = "omit".into();
    }
    request
}

/// Stricter than the public verifier: a post-quantum signature that is present has to verify.
fn ensure_genuine(report: &Report) -> Result<(), Fault> {
    if let Some(failure) = report.first_failure() {
        return Err(failure);
    }
    if report.post_quantum_status.max(report.jwt_post_quantum_status) > PostQuantum::Verified {
        return Err("the key set lacks the ML-DSA-65 key".into());
    }
    Ok(())
}

fn no_verdict(cause: impl std::fmt::Display) -> AttestError {
    tracing::warn!(%cause, "InsumerAPI gave no usable answer");
    AttestError::NoVerdict("the attester gave no answer that could be verified".into())
}
