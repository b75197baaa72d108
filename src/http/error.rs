//! Every error's status, code and message, in one place.

use std::time::Duration;

use axum::{
    Json,
    http::{StatusCode, header::RETRY_AFTER},
    response::{IntoResponse, Response},
};

use crate::{
    gate::GateError,
    identity::IdentityError,
    primitives::Invalid,
    room::RoomError,
    store::StoreError,
    wire::{ErrorDetail, Refusal},
};

#[derive(Debug)]
pub struct ApiError {
    status: StatusCode,
    detail: ErrorDetail,
    retry_after: Option<Duration>,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &str, message: impl ToString) -> Self {
        let detail = ErrorDetail { code: code.into(), message: message.to_string(), field: None };
        Self { status, detail, retry_after: None }
    }

    fn in_field(status: StatusCode, code: &str, fault: Invalid) -> Self {
        let mut error = Self::new(status, code, &fault);
        error.detail.field = fault.field;
        error
    }

    fn too_many(code: &str, reason: impl std::fmt::Display, wait: Duration) -> Self {
        let message = format!("{reason}: try again in {} s", whole_seconds(wait));
        Self { retry_after: Some(wait), ..Self::new(StatusCode::TOO_MANY_REQUESTS, code, message) }
    }

    fn no_verdict(cause: impl std::fmt::Display) -> Self {
        let message = format!("no verdict, because {cause}. Nothing changed: try again later");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "upstream_unavailable", message)
    }
}

impl From<GateError> for ApiError {
    fn from(error: GateError) -> Self {
        match error {
            GateError::Invalid(fault) => fault.into(),
            GateError::Identity(error) => error.into(),
            GateError::RateLimited { retry_after, .. } => {
                Self::too_many("rate_limited", error, retry_after)
            }
            GateError::Room(error) => error.into(),
            GateError::NoVerdict(cause) => Self::no_verdict(cause),
            GateError::Store(error) => error.into(),
        }
    }
}

impl From<Invalid> for ApiError {
    fn from(fault: Invalid) -> Self {
        Self::in_field(StatusCode::BAD_REQUEST, "invalid_request", fault)
    }
}

impl From<IdentityError> for ApiError {
    fn from(error: IdentityError) -> Self {
        use IdentityError::*;
        let (code, field) = match error {
            Missing(field) => ("signature_required", field),
            MalformedSignature(_) | WrongSignature => ("invalid_signature", "signature"),
            UnknownChallenge | ChallengeForAnother(_) => ("invalid_challenge", "nonce"),
            BaseNotServed | Chain(_) => return Self::no_verdict(error),
            Store(error) => return error.into(),
        };
        Self::in_field(StatusCode::UNAUTHORIZED, code, Invalid::field(field, error.to_string()))
    }
}

impl From<RoomError> for ApiError {
    fn from(error: RoomError) -> Self {
        use RoomError::*;
        let (status, code) = match error {
            NotFound => (StatusCode::NOT_FOUND, "room_not_found"),
            NobodyToKick => (StatusCode::NOT_FOUND, "member_not_found"),
            Full => (StatusCode::CONFLICT, "room_full"),
            AlreadyMember => (StatusCode::CONFLICT, "already_member"),
            NotInvited => (StatusCode::FORBIDDEN, "not_invited"),
            Kicked => (StatusCode::FORBIDDEN, "kicked"),
            NotMember => (StatusCode::FORBIDDEN, "not_member"),
            NotCreator => (StatusCode::FORBIDDEN, "not_creator"),
            TooSoon { retry_after } => {
                return Self::too_many("reverify_window", error, retry_after);
            }
            StaleVerdict => return Self::no_verdict(error),
        };
        Self::new(status, code, error)
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        tracing::error!(%error, "the store did not answer");
        let message = "the service cannot reach its store: read the room before you try again";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "store_unavailable", message)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let retry_after_sec = self.retry_after.map(whole_seconds);
        let header = retry_after_sec.map(|seconds| [(RETRY_AFTER, seconds)]);
        let body = Refusal { ok: false, error: self.detail, retry_after_sec };
        (self.status, header, Json(body)).into_response()
    }
}

/// Rounded up, so that a caller who waits this long is not refused again.
fn whole_seconds(wait: Duration) -> u64 {
    (wait.as_millis().div_ceil(1000) as u64).max(1)
}
