use reqwest::StatusCode;

use super::Verified;
use crate::{
    billing::Usdc,
    outbound::OutboundError,
    wire::{ErrorCode, NotMet, Refusal},
};

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("the wallet does not meet the room's conditions")]
    NotMet(Box<Verified<NotMet>>),
    #[error("{} ({})", .0.error.message, .0.error.code.name())]
    Refused(Box<Refusal>),
    #[error("the session has ended, or never was")]
    NoSession,
    #[error(
        "no credits pay for this call. It costs ${price}, and the spending limit leaves ${left}"
    )]
    OverLimit { price: Usdc, left: Usdc },
    #[error("the quote has no offer in USDC on a chain that this client pays on")]
    NoPayableOffer,
    #[error("the challenge was not signed, because {0}")]
    BadChallenge(String),
    #[error("the service has answered, but its answer does not verify: {0}")]
    Unverified(String),
    #[error(
        "the call may or may not have gone through, so read the room before you repeat it: {0}"
    )]
    InDoubt(Box<ClientError>),
    #[error("the answer, with status {0}, is not one of Anteroom's")]
    Unreadable(StatusCode),
    #[error("no answer from the service: {0}")]
    Transport(#[from] OutboundError),
    #[error(transparent)]
    Signer(#[from] alloy::signers::Error),
}

impl ClientError {
    pub fn code(&self) -> Option<ErrorCode> {
        if let Self::Refused(refusal) = self { Some(refusal.error.code) } else { None }
    }

    /// Whether the request may have taken effect, or may yet.
    pub(super) fn leaves_doubt(&self) -> bool {
        match self {
            Self::Transport(fault) => *fault != OutboundError::Unreachable,
            // A proxy's own page.
            Self::Unreadable(status) => status.is_server_error(),
            _ => matches!(
                self.code(),
                Some(
                    ErrorCode::SettlementPending
                        | ErrorCode::StoreUnavailable
                        | ErrorCode::InternalError
                )
            ),
        }
    }
}
