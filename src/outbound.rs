//! HTTP calls to other services: bounded in time and size, with errors that never quote a URL,
//! since providers put API keys there.

use std::time::Duration;

use reqwest::{Client, RequestBuilder, Response, StatusCode, header::HeaderMap, redirect};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_ANSWER_BYTES: usize = 8 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum OutboundError {
    #[error("could not connect")]
    Unreachable,
    #[error("timed out")]
    TimedOut,
    #[error("the connection broke")]
    Broken,
    #[error("the answer is too large")]
    TooLarge,
}

impl From<reqwest::Error> for OutboundError {
    fn from(error: reqwest::Error) -> Self {
        if error.is_connect() {
            Self::Unreachable
        } else if error.is_timeout() {
            Self::TimedOut
        } else {
            Self::Broken
        }
    }
}

pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// One client serves the whole process. It follows no redirect, which could carry a key elsewhere.
pub fn client() -> reqwest::Result<Client> {
    Client::builder()
        .user_agent(concat!("anteroom/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(redirect::Policy::none())
        .build()
}

pub async fn send(request: RequestBuilder, timeout: Duration) -> Result<Answer, OutboundError> {
    send_taking(MAX_ANSWER_BYTES, request, timeout).await
}

pub async fn send_taking(
    max_bytes: usize,
    request: RequestBuilder,
    timeout: Duration,
) -> Result<Answer, OutboundError> {
    read_up_to(max_bytes, request.timeout(timeout).send().await?).await
}

pub async fn read(response: Response) -> Result<Answer, OutboundError> {
    read_up_to(MAX_ANSWER_BYTES, response).await
}

async fn read_up_to(max_bytes: usize, mut response: Response) -> Result<Answer, OutboundError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > max_bytes {
            return Err(OutboundError::TooLarge);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Answer { status: response.status(), headers: std::mem::take(response.headers_mut()), body })
}
