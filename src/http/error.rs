//! Every error's code and message, in one place.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension, Json,
    http::header::{RETRY_AFTER, WWW_AUTHENTICATE},
    response::{IntoResponse, Response},
};

use crate::{
    billing::{BillingError, Unpaid},
    gate::{GateError, Refused},
    identity::IdentityError,
    primitives::Invalid,
    room::RoomError,
    store::StoreError,
    wire::{ErrorCode, ErrorDetail, Refusal},
};

#[derive(Debug)]
pub struct ApiError {
    detail: Box<ErrorDetail>,
    retry_after: Option<Duration>,
    /// For the x402 layer, which writes the quote.
    unpaid: Option<Arc<Unpaid>>,
}

const SOON: Duration = Duration::from_secs(2);

impl ApiError {
    pub fn new(code: ErrorCode, message: impl ToString) -> Self {
        let detail = ErrorDetail { code, message: message.to_string(), field: None };
        Self { detail: Box::new(detail), retry_after: None, unpaid: None }
    }

    fn in_field(code: ErrorCode, fault: Invalid) -> Self {
        let mut error = Self::new(code, &fault);
        error.detail.field = fault.field;
        error
    }

    fn too_many(code: ErrorCode, reason: impl std::fmt::Display, wait: Duration) -> Self {
        let message = format!("{reason}: try again in {} s", whole_seconds(wait));
        Self { retry_after: Some(wait), ..Self::new(code, message) }
    }

    fn not_yet(code: ErrorCode, message: impl ToString) -> Self {
        Self { retry_after: Some(SOON), ..Self::new(code, message) }
    }

    pub fn overloaded() -> Self {
        Self::not_yet(
            ErrorCode::Overloaded,
            format!("{}. Nothing was used up: try again", GateError::Overloaded),
        )
    }

    fn pending(reason: impl std::fmt::Display) -> Self {
        Self::not_yet(
            ErrorCode::SettlementPending,
            format!("{reason}: do not pay again, but repeat the same request"),
        )
    }

    fn unpaid(unpaid: Unpaid) -> Self {
        let Unpaid { price, sponsor, .. } = unpaid;
        let lack = if unpaid.is_entry {
            format!(
                "this entry costs {}, and the creator's credits or entry budget are used up",
                price.credits
            )
        } else {
            format!(
                "this call costs {}, which {sponsor} lacks (/llms.txt says how to buy them)",
                price.credits
            )
        };
        let message = match (&unpaid.refusal, unpaid.quote.is_empty()) {
            (Some(reason), _) => {
                format!("the payment was refused ({reason}), and nothing was taken")
            }
            (None, true) => lack,
            (None, false) => {
                format!("{lack}. Or pay ${} over x402: see the PAYMENT-REQUIRED header", price.usdc)
            }
        };
        let error = Self::new(ErrorCode::PaymentRequired, message);
        Self { unpaid: Some(Arc::new(unpaid)), ..error }
    }

    fn no_verdict(cause: impl std::fmt::Display) -> Self {
        let message = format!("no verdict, because {cause}. Nothing changed: try again later");
        Self::new(ErrorCode::UpstreamUnavailable, message)
    }
}

impl From<GateError> for ApiError {
    fn from(error: GateError) -> Self {
        match error {
            GateError::Invalid(fault) => fault.into(),
            GateError::Identity(error) => error.into(),
            GateError::RateLimited { retry_after, .. }
            | GateError::TooManyListeners { retry_after } => {
                Self::too_many(ErrorCode::RateLimited, error, retry_after)
            }
            GateError::Room(error) => error.into(),
            GateError::NoVerdict(cause) => Self::no_verdict(cause),
            GateError::Billing(error) => error.into(),
            GateError::Overloaded => Self::overloaded(),
            GateError::Pending => Self::pending(error),
            GateError::AlreadyAnswered => Self::new(ErrorCode::PaymentUsed, error),
            GateError::TakenOver => Self::no_verdict(error),
            GateError::Refunded { cause, .. } => {
                let cause = cause.map(|cause| format!(" ({cause})")).unwrap_or_default();
                Self::new(ErrorCode::Refunded, format!("{error}{cause}"))
            }
            GateError::Store(error) => error.into(),
        }
    }
}

impl From<BillingError> for ApiError {
    fn from(error: BillingError) -> Self {
        use BillingError::*;
        match error {
            Unpaid(unpaid) => Self::unpaid(*unpaid),
            PaymentUsed => Self::new(ErrorCode::PaymentUsed, error),
            TooManyFailures { retry_after } => {
                Self::too_many(ErrorCode::RateLimited, error, retry_after)
            }
            FacilitatorUnavailable | Chain(_) => {
                let message = format!("{error}. Nothing was taken or used up: try again later");
                Self::new(ErrorCode::UpstreamUnavailable, message)
            }
            Invalid(fault) => fault.into(),
            UnknownTransaction => Self::new(ErrorCode::TransactionNotFound, error),
            TooShallow { .. } => Self::not_yet(ErrorCode::ConfirmationsPending, error),
            AlreadyClaimed => Self::new(ErrorCode::AlreadyClaimed, error),
            Store(error) => error.into(),
        }
    }
}

impl From<Refused> for ApiError {
    fn from(refused: Refused) -> Self {
        let code = match refused {
            Refused::BadPass(_) => ErrorCode::InvalidPass,
            Refused::NotMember => ErrorCode::NotMember,
            Refused::ReceiptExpired => ErrorCode::ReceiptExpired,
            Refused::WatchPaused(_) => ErrorCode::WatchPaused,
            Refused::Store(error) => return error.into(),
        };
        Self::new(code, refused)
    }
}

impl From<Invalid> for ApiError {
    fn from(fault: Invalid) -> Self {
        Self::in_field(ErrorCode::InvalidRequest, fault)
    }
}

impl From<IdentityError> for ApiError {
    fn from(error: IdentityError) -> Self {
        use IdentityError::*;
        let (code, field) = match error {
            Missing(field) => (ErrorCode::SignatureRequired, field),
            UnknownLinkChallenge => (ErrorCode::InvalidChallenge, "challengeId"),
            UnprovenWallet(family) => {
                let fault =
                    Invalid::field(family.field(), error.to_string()).within("walletProofs");
                return Self::in_field(ErrorCode::InvalidWalletProof, fault);
            }
            ZkLogin => return Invalid::field("signature", error.to_string()).into(),
            MalformedSignature(_) | WrongSignature => (ErrorCode::InvalidSignature, "signature"),
            UnknownChallenge | ChallengeForAnother(_) => (ErrorCode::InvalidChallenge, "nonce"),
            Repeated => return Self::pending(error),
            BaseNotServed | Chain(_) => return Self::no_verdict(error),
            Store(error) => return error.into(),
        };
        Self::in_field(code, Invalid::field(field, error.to_string()))
    }
}

impl From<RoomError> for ApiError {
    fn from(error: RoomError) -> Self {
        use RoomError::*;
        let code = match error {
            NotFound => ErrorCode::RoomNotFound,
            NobodyToKick => ErrorCode::MemberNotFound,
            Full => ErrorCode::RoomFull,
            AlreadyMember => ErrorCode::AlreadyMember,
            LinkedWalletTaken(_) => ErrorCode::LinkedWalletTaken,
            SlimIdentityTaken => ErrorCode::SlimIdentityTaken,
            PrincipalNotAccepted => ErrorCode::PrincipalNotAccepted,
            NotInvited => ErrorCode::NotInvited,
            Kicked => ErrorCode::Kicked,
            NotMember => ErrorCode::NotMember,
            NotCreator => ErrorCode::NotCreator,
            TooSoon { retry_after } => {
                return Self::too_many(ErrorCode::ReverifyWindow, error, retry_after);
            }
            EntryPending => return Self::pending(error),
            StaleVerdict => return Self::no_verdict(error),
        };
        Self::new(code, error)
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        tracing::error!(%error, "the store did not answer");
        let message =
            "the service cannot use its store just now: read the room before you try again";
        Self::new(ErrorCode::StoreUnavailable, message)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let retry_after_sec = self.retry_after.map(whole_seconds);
        let header = retry_after_sec.map(|seconds| [(RETRY_AFTER, seconds)]);
        let scheme =
            (self.detail.code == ErrorCode::InvalidPass).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        // The code is left on the response for the log and the metrics.
        let code = self.detail.code;
        let body = Refusal { ok: false, error: *self.detail, retry_after_sec };
        (code.status(), header, scheme, Extension(code), self.unpaid.map(Extension), Json(body))
            .into_response()
    }
}

/// Rounded up, so that a caller who waits this long is not refused again.
fn whole_seconds(wait: Duration) -> u64 {
    (wait.as_millis().div_ceil(1000) as u64).max(1)
}
