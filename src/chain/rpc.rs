//! JSON-RPC over HTTP, to one endpoint.
//!
//! This is not alloy's transport because that one puts the URL in its errors and reads an answer
//! of any size. A node's own error text is kept out of logs too: providers echo the API key in it.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use reqwest::header::HeaderMap;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};
use url::Url;

use crate::{
    outbound::{self, OutboundError},
    primitives::{Secret, json::Object},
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
    #[error("no DAS endpoint answered")]
    NoAssetIndex,
}

impl RpcError {
    /// `found` is the endpoint's genesis, in whichever form its family gives it.
    pub(super) fn unless_chain(found: Value, genesis: &str) -> Result<(), Self> {
        if found == genesis {
            Ok(())
        } else {
            Err(Self::WrongChain(format!("{:.70}", found.to_string())))
        }
    }
}

/// The way to one endpoint.
#[async_trait]
pub trait Transport: Send + Sync {
    /// `path` is added to the endpoint's own.
    async fn send(&self, path: &str, request: &Value) -> Result<Vec<u8>, RpcError>;
}

struct Http {
    client: reqwest::Client,
    url: Secret<Url>,
    headers: Secret<HeaderMap>,
}

#[async_trait]
impl Transport for Http {
    async fn send(&self, path: &str, request: &Value) -> Result<Vec<u8>, RpcError> {
        let mut url = self.url.expose().clone();
        if !path.is_empty() {
            url.set_path(&format!("{}{path}", url.path().trim_end_matches('/')));
        }
        let request = self.client.post(url).headers(self.headers.expose().clone()).json(request);
        let answer = outbound::send(request, TIMEOUT).await?;
        if answer.status.is_success() {
            Ok(answer.body)
        } else {
            Err(RpcError::Status(answer.status.as_u16()))
        }
    }
}

#[derive(Clone)]
pub struct Rpc(pub Arc<dyn Transport>);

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
    pub fn new(client: reqwest::Client, url: Secret<Url>) -> Self {
        Self::with_headers(client, url, Secret::new(HeaderMap::new()))
    }

    pub fn with_headers(
        client: reqwest::Client,
        url: Secret<Url>,
        headers: Secret<HeaderMap>,
    ) -> Self {
        Self(Arc::new(Http { client, url, headers }))
    }

    /// For the APIs that are not JSON-RPC.
    pub async fn post(&self, path: &str, request: &Value) -> Result<Object, RpcError> {
        serde_json::from_slice(&self.0.send(path, request).await?).map_err(|_| RpcError::Malformed)
    }

    /// A `null` result is an answer only where `T` is an `Option`.
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<T, RpcError> {
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let body = self.0.send("", &request).await?;
        match serde_json::from_slice(&body).map_err(|_| RpcError::Malformed)? {
            Envelope { error: Some(ErrorObject { code, message }), .. } => {
                Err(RpcError::Refused { code, message: Secret::new(message) })
            }
            Envelope { result: None, jsonrpc: None, .. } => Err(RpcError::Malformed),
            Envelope { result, .. } => serde_json::from_str(result.map_or("null", RawValue::get))
                .map_err(|_| RpcError::Malformed),
        }
    }
}
