//! A facilitator that somebody else runs.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use url::Url;

use super::{CdpKey, Facilitator, Payment, Settlement, VERSION, Verification, protocol::SCHEME};
use crate::{
    billing::usdc::UsdcToken,
    outbound::{self, OutboundError},
    primitives::Secret,
};

const VERIFY_TIMEOUT: Duration = Duration::from_secs(10);
const SETTLE_TIMEOUT: Duration = Duration::from_secs(25);

/// Reasons are an open set, and only one with any of these in it is known to be found before a
/// broadcast. A used nonce is also what a settlement in flight looks like, and "transaction failed"
/// is what the official facilitator says when it loses the node's reply.
const BEFORE_BROADCAST: [&str; 11] = [
    "insufficient",
    "signature",
    "valid_before",
    "valid_after",
    "mismatch",
    "invalid_payment_",
    "invalid_payload",
    "invalid_format",
    "invalid_network",
    "_scheme",
    "x402_version",
];
/// With a transaction's hash, these say that it was mined, and reverted.
const REVERTED: [&str; 2] = ["invalid_transaction_state", "invalid_exact_evm_transaction_failed"];

const MAX_REASON_LEN: usize = 100;

pub struct RemoteFacilitator {
    http: reqwest::Client,
    url: Secret<Url>,
    cdp_key: Option<CdpKey>,
}

impl RemoteFacilitator {
    pub fn new(http: reqwest::Client, url: Secret<Url>, cdp_key: Option<CdpKey>) -> Self {
        Self { http, url, cdp_key }
    }

    /// Refusals come under several statuses, so the body is read whatever the status.
    async fn ask(
        &self,
        path: &str,
        payment: Option<&Payment>,
        timeout: Duration,
    ) -> Result<(StatusCode, Value), OutboundError> {
        let mut url = self.url.expose().clone();
        url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));
        let method = if payment.is_some() { Method::POST } else { Method::GET };
        let token = self.cdp_key.as_ref().map(|key| key.token_for(&method, &url));
        let mut request = self.http.request(method, url);
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        if let Some(payment) = payment {
            // `accepted` has been found equal to our own offer.
            request = request.json(&json!({
                "x402Version": VERSION,
                "paymentPayload": payment,
                "paymentRequirements": payment.accepted,
            }));
        }
        let answer = outbound::send(request, timeout).await;
        let answer =
            answer.inspect_err(|error| tracing::warn!(%error, path, "the facilitator failed"))?;
        Ok((answer.status, serde_json::from_slice(&answer.body).unwrap_or_default()))
    }
}

#[async_trait]
impl Facilitator for RemoteFacilitator {
    async fn verify(&self, _: &UsdcToken, payment: &Payment) -> Verification {
        let Ok((status, body)) = self.ask("verify", Some(payment), VERIFY_TIMEOUT).await else {
            return Verification::Unavailable;
        };
        match body["isValid"].as_bool() {
            Some(true) if status.is_success() => Verification::Valid,
            Some(false)
                if body["invalidReason"]
                    .as_str()
                    .is_none_or(|it| !it.starts_with("unexpected")) =>
            {
                Verification::Invalid(reason(&body["invalidReason"], "invalid_payload"))
            }
            _ => {
                tracing::warn!(%status, "the facilitator's answer to verify cannot be read");
                Verification::Unavailable
            }
        }
    }

    async fn settle(&self, _: &UsdcToken, payment: &Payment) -> Settlement {
        match self.ask("settle", Some(payment), SETTLE_TIMEOUT).await {
            Ok((status, body)) => settlement_in(status, &body),
            Err(OutboundError::Unreachable) => Settlement::NotSent,
            Err(_) => Settlement::Unknown,
        }
    }

    async fn serves(&self, token: &UsdcToken) -> bool {
        let network = token.network();
        let answer = self.ask("supported", None, VERIFY_TIMEOUT).await;
        let Some(kinds) = answer.as_ref().ok().and_then(|(_, body)| body["kinds"].as_array())
        else {
            tracing::warn!(network, "the facilitator did not say what it supports");
            return true;
        };
        kinds.iter().any(|kind| {
            let is_network = kind["network"] == network || kind["network"] == "eip155:*";
            is_network && kind["x402Version"] == VERSION && kind["scheme"] == SCHEME
        })
    }
}

fn settlement_in(status: StatusCode, body: &Value) -> Settlement {
    let transaction = body["transaction"].as_str().and_then(|hash| hash.parse().ok());
    let reason = reason(&body["errorReason"], "unexpected_settle_error");
    let is_early =
        !status.is_server_error() && BEFORE_BROADCAST.iter().any(|word| reason.contains(word));
    match (body["success"].as_bool(), transaction) {
        (Some(true), Some(hash)) if status.is_success() => Settlement::Paid(hash),
        (Some(false), Some(hash)) if REVERTED.contains(&reason.as_str()) => {
            Settlement::Reverted(hash)
        }
        (Some(false), None) if is_early => Settlement::Refused(reason),
        // Turned away at the gate, before anything looked at the payment.
        (None, None) if matches!(status.as_u16(), 401 | 403 | 429) => Settlement::NotSent,
        _ => Settlement::Unknown,
    }
}

/// A reason is passed on to the caller, so only a plain code is taken, and no free text.
fn reason(given: &Value, otherwise: &str) -> String {
    let is_code = |text: &&str| {
        (1..=MAX_REASON_LEN).contains(&text.len())
            && text
                .bytes()
                .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_')
    };
    given.as_str().filter(is_code).unwrap_or(otherwise).to_owned()
}

#[cfg(test)]
mod tests {
    use alloy::primitives::B256;

    use super::*;

    #[test]
    fn only_a_clear_answer_is_believed() {
        let hash = B256::repeat_byte(1);
        let failed = |reason: &str, transaction: Value| json!({ "success": false, "errorReason": reason, "transaction": transaction });
        let refused = |reason: &str| Settlement::Refused(reason.into());
        let cases = [
            (200, json!({ "success": true, "transaction": hash }), Settlement::Paid(hash)),
            (200, failed("insufficient_funds", json!("")), refused("insufficient_funds")),
            (400, failed("invalid_signature", json!("")), refused("invalid_signature")),
            (200, failed(REVERTED[1], json!(hash)), Settlement::Reverted(hash)),
            (401, json!({ "errorType": "unauthorized" }), Settlement::NotSent),
            (200, failed(REVERTED[1], json!("")), Settlement::Unknown),
            (200, failed("a_new_reason", json!("")), Settlement::Unknown),
            (200, json!({ "success": true, "transaction": "" }), Settlement::Unknown),
            (200, json!({ "success": "true", "transaction": hash }), Settlement::Unknown),
            (200, Value::Null, Settlement::Unknown),
            (200, failed("settlement_pending", json!(hash)), Settlement::Unknown),
            (500, failed("settlement_pending", json!(hash)), Settlement::Unknown),
            (500, failed("insufficient_funds", json!("")), Settlement::Unknown),
            (200, failed("a_new_reason", json!(hash)), Settlement::Unknown),
            (200, failed("unexpected_error", json!("")), Settlement::Unknown),
            (200, failed("invalid_exact_evm_nonce_already_used", json!("")), Settlement::Unknown),
            (200, failed("Socket hang up at https://key", json!("")), Settlement::Unknown),
        ];
        for (status, body, expected) in cases {
            assert_eq!(
                settlement_in(StatusCode::from_u16(status).unwrap(), &body),
                expected,
                "{body}"
            );
        }
    }
}
