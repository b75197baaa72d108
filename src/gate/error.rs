use std::time::Duration;

use crate::{
    attest::AttestError,
    billing::{BillingError, Credits},
    identity::IdentityError,
    primitives::Invalid,
    room::RoomError,
    store::StoreError,
};

/// Why a call gave no answer.
#[derive(Debug, thiserror::Error)]
pub enum GateError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Identity(#[from] IdentityError),
    #[error("too many {what} in one minute")]
    RateLimited { what: &'static str, retry_after: Duration },
    #[error("the service has all the calls that it can take")]
    Overloaded,
    #[error("too many listeners")]
    TooManyListeners { retry_after: Duration },
    #[error(transparent)]
    Room(#[from] RoomError),
    #[error("{0}")]
    NoVerdict(String),
    #[error(transparent)]
    Billing(BillingError),
    #[error("this request is still being carried out, or its payment is still settling")]
    Pending,
    #[error(
        "this payment has paid for this very request. To have its answer again, add any Idempotency-Key"
    )]
    AlreadyAnswered,
    #[error("the call stalled, and was given up")]
    TakenOver,
    #[error("the result could no longer be published, so its price has come back as {credits}")]
    Refunded { credits: Credits, cause: Option<RoomError> },
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl GateError {
    /// Whether it is certain that nothing was charged and nothing changed.
    pub(super) fn took_nothing(&self) -> bool {
        !matches!(self, Self::Pending | Self::Refunded { .. } | Self::Store(_))
    }
}

impl From<BillingError> for GateError {
    fn from(error: BillingError) -> Self {
        match error {
            BillingError::Store(error) => Self::Store(error),
            other => Self::Billing(other),
        }
    }
}

impl From<AttestError> for GateError {
    fn from(error: AttestError) -> Self {
        match error {
            AttestError::Rejected(fault) => Self::Invalid(fault),
            AttestError::Unreadable(fault) => Self::NoVerdict(fault.to_string()),
            AttestError::NoVerdict(cause) => Self::NoVerdict(cause),
        }
    }
}
