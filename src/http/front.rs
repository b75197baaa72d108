//! What surrounds every request, whatever its route. It wraps the whole router once, since a layer
//! inside the router is boxed and cloned for each request.

use std::{convert::Infallible, net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::ConnectInfo,
    http::{HeaderValue, Method, Request, header},
    response::{IntoResponse, Response},
};
use hyper::body::Incoming;
use tower_http::{
    catch_panic::CatchPanic,
    cors::{Any, Cors},
};
use tower_service::Service;
use tracing::Instrument;

use super::{error::ApiError, observe::Observer};
use crate::wire::{
    ErrorCode, IDEMPOTENCY_KEY, LAST_EVENT_ID, PAYMENT_REQUIRED, PAYMENT_RESPONSE,
    PAYMENT_SIGNATURE, REQUEST_ID,
};

type Panic = Box<dyn std::any::Any + Send>;
type OnPanic = fn(Panic) -> Response;

/// Each connection has a clone.
#[derive(Clone)]
pub struct Front {
    service: Cors<CatchPanic<Router, OnPanic>>,
    pub observer: Arc<Observer>,
}

impl Front {
    pub fn new(router: Router, observer: Arc<Observer>) -> Self {
        // The official x402 clients put this response header on their paid retry.
        let misplaced = header::ACCESS_CONTROL_EXPOSE_HEADERS;
        // Any page may call: there are no cookies, so a request has no authority but what it carries.
        let service = Cors::new(CatchPanic::custom(router, internal_error as _))
            .allow_origin(Any)
            .allow_methods([Method::GET, Method::POST])
            .allow_headers([
                header::CONTENT_TYPE,
                PAYMENT_SIGNATURE,
                IDEMPOTENCY_KEY,
                misplaced,
                header::AUTHORIZATION,
                LAST_EVENT_ID,
            ])
            .expose_headers([PAYMENT_REQUIRED, PAYMENT_RESPONSE, REQUEST_ID, header::RETRY_AFTER])
            .max_age(Duration::from_hours(1));
        Self { service, observer }
    }

    pub fn answer(
        &mut self,
        mut request: Request<Incoming>,
        peer: SocketAddr,
    ) -> impl Future<Output = Result<Response, Infallible>> + use<> {
        let visit = self.observer.begin(&request, peer);
        request.extensions_mut().insert(ConnectInfo(peer));
        let answering = self.service.call(request).instrument(visit.span.clone());
        async move {
            let mut response = answering.await?.into_response();
            // A cached roster could show a member who has been removed, and a paid answer is its payer's.
            response
                .headers_mut()
                .entry(header::CACHE_CONTROL)
                .or_insert(HeaderValue::from_static("no-store"));
            visit.end(&mut response);
            Ok(response)
        }
    }
}

fn internal_error(_: Panic) -> Response {
    ApiError::new(ErrorCode::InternalError, "the service failed, and has logged why")
        .into_response()
}
