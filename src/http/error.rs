//! Every error's status, code and message, in one place.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension, Json,
    http::{
        StatusCode,
        header::{RETRY_AFTER, WWW_AUTHENTICATE},
    },
    response::{IntoResponse, Response},
};

use crate::{
    billing::{BillingError, Unpaid},
    gate::{GateError, Refused},
    identity::IdentityError,
    primitives::Invalid,
    room::RoomError,
    store::StoreError,
    wire::{ErrorDetail, Refusal},
};

#[derive(Debug)]
pub struct ApiError {
    status: StatusCode,
    code: Code,
    detail: Box<ErrorDetail>,
    retry_after: Option<Duration>,
    /// For the x402 layer, which writes the quote.
    unpaid: Option<Arc<Unpaid>>,
}

/// An error's code, left on its response for the log and the metrics.
#[derive(Debug, Clone, Copy)]
pub struct Code(pub &'static str);

const SOON: Duration = Duration::from_secs(2);

impl ApiError {
    pub fn new(status: StatusCode, code: &'static str, message: impl ToString) -> Self {
        let detail = ErrorDetail { code: code.into(), message: message.to_string(), field: None };
        Self { status, code: Code(code), detail: Box::new(detail), retry_after: None, unpaid: None }
    }

    fn in_field(status: StatusCode, code: &'static str, fault: Invalid) -> Self {
        let mut error = Self::new(status, code, &fault);
        error.detail.field = fault.field;
        error
    }

    fn too_many(code: &'static str, reason: impl std::fmt::Display, wait: Duration) -> Self {
        let message = format!("{reason}: try again in {} s", whole_seconds(wait));
        Self { retry_after: Some(wait), ..Self::new(StatusCode::TOO_MANY_REQUESTS, code, message) }
    }

    fn not_yet(code: &'static str, message: impl ToString) -> Self {
        Self {
            retry_after: Some(SOON),
            ..Self::new(StatusCode::SERVICE_UNAVAILABLE, code, message)
        }
    }

    pub fn overloaded() -> Self {
        Self::not_yet(
            "overloaded",
            format!("{}. Nothing was used up: try again", GateError::Overloaded),
        )
    }

    fn pending(reason: impl std::fmt::Display) -> Self {
        Self::not_yet(
            "settlement_pending",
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
        let error = Self::new(StatusCode::PAYMENT_REQUIRED, "payment_required", message);
        Self { unpaid: Some(Arc::new(unpaid)), ..error }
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
            GateError::RateLimited { retry_after, .. }
            | GateError::TooManyListeners { retry_after } => {
                Self::too_many("rate_limited", error, retry_after)
            }
            GateError::Room(error) => error.into(),
            GateError::NoVerdict(cause) => Self::no_verdict(cause),
            GateError::Billing(error) => error.into(),
            GateError::Overloaded => Self::overloaded(),
            GateError::Pending => Self::pending(error),
            GateError::AlreadyAnswered => Self::new(StatusCode::CONFLICT, "payment_used", error),
            GateError::TakenOver => Self::no_verdict(error),
            GateError::Refunded { cause, .. } => {
                let cause = cause.map(|cause| format!(" ({cause})")).unwrap_or_default();
                Self::new(StatusCode::CONFLICT, "refunded", format!("{error}{cause}"))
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
            PaymentUsed => Self::new(StatusCode::CONFLICT, "payment_used", error),
            TooManyFailures { retry_after } => Self::too_many("rate_limited", error, retry_after),
            FacilitatorUnavailable | Chain(_) => {
                let message = format!("{error}. Nothing was taken or used up: try again later");
                Self::new(StatusCode::SERVICE_UNAVAILABLE, "upstream_unavailable", message)
            }
            Invalid(fault) => fault.into(),
            UnknownTransaction => Self::new(StatusCode::NOT_FOUND, "transaction_not_found", error),
            TooShallow { .. } => Self::not_yet("confirmations_pending", error),
            AlreadyClaimed => Self::new(StatusCode::CONFLICT, "already_claimed", error),
            Store(error) => error.into(),
        }
    }
}

impl From<Refused> for ApiError {
    fn from(refused: Refused) -> Self {
        let (status, code) = match refused {
            Refused::BadPass(_) => (StatusCode::UNAUTHORIZED, "invalid_pass"),
            Refused::NotMember => (StatusCode::FORBIDDEN, "not_member"),
            Refused::ReceiptExpired => (StatusCode::FORBIDDEN, "receipt_expired"),
            Refused::WatchPaused(_) => (StatusCode::FORBIDDEN, "watch_paused"),
            Refused::Store(error) => return error.into(),
        };
        Self::new(status, code, refused)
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
            UnknownLinkChallenge => ("invalid_challenge", "challengeId"),
            UnprovenWallet(family) => {
                let fault =
                    Invalid::field(family.field(), error.to_string()).within("walletProofs");
                return Self::in_field(StatusCode::UNAUTHORIZED, "invalid_wallet_proof", fault);
            }
            ZkLogin => return Invalid::field("signature", error.to_string()).into(),
            MalformedSignature(_) | WrongSignature => ("invalid_signature", "signature"),
            UnknownChallenge | ChallengeForAnother(_) => ("invalid_challenge", "nonce"),
            Repeated => return Self::pending(error),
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
            LinkedWalletTaken(_) => (StatusCode::CONFLICT, "linked_wallet_taken"),
            SlimIdentityTaken => (StatusCode::CONFLICT, "slim_identity_taken"),
            PrincipalNotAccepted => (StatusCode::FORBIDDEN, "principal_not_accepted"),
            NotInvited => (StatusCode::FORBIDDEN, "not_invited"),
            Kicked => (StatusCode::FORBIDDEN, "kicked"),
            NotMember => (StatusCode::FORBIDDEN, "not_member"),
            NotCreator => (StatusCode::FORBIDDEN, "not_creator"),
            TooSoon { retry_after } => {
                return Self::too_many("reverify_window", error, retry_after);
            }
            EntryPending => return Self::pending(error),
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
        let scheme = (self.detail.code == "invalid_pass").then_some([(WWW_AUTHENTICATE, "Bearer")]);
        let body = Refusal { ok: false, error: *self.detail, retry_after_sec };
        (self.status, header, scheme, Extension(self.code), self.unpaid.map(Extension), Json(body))
            .into_response()
    }
}

/// Rounded up, so that a caller who waits this long is not refused again.
fn whole_seconds(wait: Duration) -> u64 {
    (wait.as_millis().div_ceil(1000) as u64).max(1)
}
