use reqwest::StatusCode;

use super::Verified;
use crate::{
    billing::Usdc,
    outbound::OutboundError,
    room::ChannelId,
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
    #[error("the quote has no offer in USDC on the chain to pay on. It has: {}", .0.join(", "))]
    NoPayableOffer(Vec<String>),
    #[error("the challenge was not signed, because {0}")]
    BadChallenge(String),
    #[error(
        "the call has been answered, and may have been paid for, but the answer does not verify: {reason}"
    )]
    Unverified { reason: String, json: Vec<u8> },
    #[error(
        "the call may or may not have gone through, and a repeat could pay again. Read {} first. The cause: {cause}",
        room.map_or("the room or the balance".into(), |it| it.to_string())
    )]
    InDoubt {
        cause: Box<ClientError>,
        /// For a declare, the room that it would have opened.
        room: Option<ChannelId>,
    },
    #[error("the answer, with status {0}, is not one of Anteroom's")]
    Unreadable(StatusCode),
    #[error("no answer from the service: {0}")]
    Transport(OutboundError),
    #[error(transparent)]
    Signer(#[from] alloy::signers::Error),
}

impl From<OutboundError> for ClientError {
    fn from(fault: OutboundError) -> Self {
        Self::Transport(fault)
    }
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
