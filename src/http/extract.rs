//! Reading a request: its body, its query, and who sent it.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use alloy::primitives::{B256, keccak256};
use axum::{
    body::HttpBody,
    extract::{ConnectInfo, FromRequest, FromRequestParts, Request, rejection::QueryRejection},
    http::{Method, request::Parts},
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::time::timeout;
use utoipa::IntoParams;

use super::{App, budget::PATIENCE, error::ApiError};
use crate::{
    gate::{Caller, Held, Requester, Tender},
    identity::Proof,
    primitives::{Invalid, Wallet, json},
    wire::{ErrorCode, IDEMPOTENCY_KEY, request_hash},
};

const MAX_BODY_BYTES: usize = 256 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

/// A POST. Its body is a JSON object whatever the `Content-Type`, since `curl -d` names a form.
pub struct Post {
    pub body: json::Object,
    pub origin: Origin,
}

pub struct Origin {
    pub requester: Requester,
    request: B256,
    idempotency_key: Option<B256>,
    tender: Option<Arc<Tender>>,
    share: Option<Arc<dyn Held>>,
}

impl Post {
    pub fn decode<T: DeserializeOwned>(self) -> Result<(T, Origin), Invalid> {
        Ok((json::decode(self.body)?, self.origin))
    }
}

impl Origin {
    pub fn signed(
        self,
        wallet: Wallet,
        nonce: Option<String>,
        signature: Option<String>,
    ) -> Caller {
        let Self { request, idempotency_key, tender, share: memory, .. } = self;
        Caller {
            proof: Proof { wallet, nonce, signature },
            request,
            idempotency_key,
            tender,
            memory,
        }
    }
}

impl FromRequest<App> for Post {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &App) -> Result<Self, ApiError> {
        let (mut parts, body) = request.into_parts();
        let requester = Requester::from_request_parts(&mut parts, app).await?;
        // A body of unknown length could be of the greatest.
        let length =
            body.size_hint().upper().map_or(MAX_BODY_BYTES, |it| MAX_BODY_BYTES.min(it as usize));
        let share = timeout(PATIENCE, app.request_budget.take(requester, length))
            .await
            .map_err(|_| ApiError::overloaded())?;
        let read = timeout(BODY_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await;
        let too_slow = |_| ApiError::new(ErrorCode::BodyTooSlow, "the body took over 10 s");
        let bytes = read.map_err(too_slow)?.map_err(|error| {
            if error.is::<LengthLimitError>() {
                let message = "the body is larger than 256 KiB";
                ApiError::new(ErrorCode::BodyTooLarge, message)
            } else {
                Invalid::whole("the body was cut off").into()
            }
        })?;
        let bytes = bytes.to_bytes();
        if bytes.trim_ascii().is_empty() {
            return Err(Invalid::whole("the body is empty: send a JSON object").into());
        }
        let parsed = json::parse(&bytes);
        let Value::Object(body) =
            parsed.map_err(|it| Invalid::whole(format!("the body is {it}")))?
        else {
            return Err(Invalid::whole("the body must be a JSON object").into());
        };
        let origin = Origin {
            requester,
            request: request_hash(parts.uri.path(), &body),
            idempotency_key: parts.headers.get(IDEMPOTENCY_KEY).map(keccak256),
            tender: parts.extensions.get().cloned(),
            share: (!app.request_budget.is_free(bytes.len())).then(|| Arc::new(share) as _),
        };
        Ok(Self { body, origin })
    }
}

impl FromRequestParts<App> for Requester {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, ApiError> {
        let peer = parts.extensions.get::<ConnectInfo<SocketAddr>>();
        let ConnectInfo(peer) = peer.expect("the router is served with connection info");
        Ok(app.proxies.client_behind(peer.ip(), &parts.headers).into())
    }
}

/// axum's `Query`, with our error shape.
pub struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<App> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self, ApiError> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        let fault = |error: QueryRejection| {
            let text = error.body_text();
            // After the library's preamble comes the parameter, if one is at fault, and then the reason.
            match text.splitn(3, ": ").collect::<Vec<_>>()[..] {
                [_, parameter, reason] => Invalid::field(parameter, reason),
                [_, reason] => Invalid::whole(format!("the query is not valid: {reason}")),
                _ => Invalid::whole(&text),
            }
        };
        Ok(Self(query.map_err(fault)?.0))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DetailQuery {
    /// `false` leaves out each agent's `attestation`, which is about 12 KB.
    receipts: Option<bool>,
}

/// How much of a roster to send, and to whom.
#[derive(Clone, Copy)]
pub struct Detail {
    pub has_receipts: bool,
    pub requester: Requester,
    /// Otherwise the call has changed something, and its answer is owed.
    pub is_read: bool,
}

impl FromRequestParts<App> for Detail {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, ApiError> {
        let Query(DetailQuery { receipts }) = Query::from_request_parts(parts, app).await?;
        Ok(Self {
            is_read: parts.method != Method::POST,
            has_receipts: receipts.unwrap_or(true),
            requester: Requester::from_request_parts(parts, app).await?,
        })
    }
}
