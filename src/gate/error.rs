use std::time::Duration;

use crate::{
    attest::AttestError, identity::IdentityError, primitives::Invalid, room::RoomError,
    store::StoreError,
};

/// Why a call gave no answer. None of these costs anything.
#[derive(Debug, thiserror::Error)]
pub enum GateError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Identity(#[from] IdentityError),
    #[error("too many {what} in one minute")]
    RateLimited { what: &'static str, retry_after: Duration },
    #[error(transparent)]
    Room(#[from] RoomError),
    #[error("{0}")]
    NoVerdict(String),
    #[error(transparent)]
    Store(#[from] StoreError),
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
