//! JSON-RPC over HTTP, to one endpoint.
//!
//! This is not alloy's transport because that one puts the URL in its errors and reads an answer
//! of any size. A node's own error text is kept out of logs too: providers echo the API key in it.

use std::time::Duration;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{json, value::RawValue};
use url::Url;

use crate::{
    outbound::{self, OutboundError},
    primitives::Secret,
};

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, thiserror::Error)]
pub enum RpcError {
    #[error(transparent)]
    Transport(#[from] OutboundError),
    #[error("HTTP status {0}")]
    Status(u16),
    #[error("JSON-RPC error {code}")]
    Refused { code: i64, message: Secret<String> },
    #[error("a malformed answer")]
    Malformed,
    #[error("it serves chain {0}")]
    WrongChain(String),
    #[error("its newest block is {} s old", .0.as_secs())]
    StaleHead(Duration),
}

#[derive(Clone)]
pub struct Rpc {
    http: reqwest::Client,
    url: Secret<Url>,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    error: Option<ErrorObject>,
    jsonrpc: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct ErrorObject {
    code: i64,
    #[serde(default)]
    message: String,
}

impl Rpc {
    pub fn new(http: reqwest::Client, url: Secret<Url>) -> Self {
        Self { http, url }
    }

    /// A `null` result is an answer only where `T` is an `Option`.
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<T, RpcError> {
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let request = self.http.post(self.url.expose().clone()).json(&request);
        let answer = outbound::send(request, TIMEOUT).await?;
        if !answer.status.is_success() {
            return Err(RpcError::Status(answer.status.as_u16()));
        }
        match serde_json::from_slice(&answer.body).map_err(|_| RpcError::Malformed)? {
            Envelope { error: Some(ErrorObject { code, message }), .. } => {
                Err(RpcError::Refused { code, message: Secret::new(message) })
            }
            Envelope { result: None, jsonrpc: None, .. } => Err(RpcError::Malformed),
            Envelope { result, .. } => serde_json::from_str(result.map_or("null", RawValue::get))
                .map_err(|_| RpcError::Malformed),
        }
    }
}
