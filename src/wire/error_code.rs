//! Every error's code, and the status that it goes with.

use reqwest::StatusCode;
use serde::{Deserialize, Serialize};

macro_rules! error_codes {
    ($($status:literal $variant:ident $name:literal)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
        pub enum ErrorCode {
            $(#[serde(rename = $name)] $variant,)*
            /// Of a later service. This one never sends it.
            #[serde(other)]
            Unknown,
        }

        impl ErrorCode {
            pub const NAMES: &[&str] = &[$($name),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Unknown => "unknown",
                }
            }

            pub fn status(self) -> StatusCode {
                let status = match self {
                    $(Self::$variant => $status,)*
                    Self::Unknown => 500,
                };
                StatusCode::from_u16(status).expect("these are statuses")
            }
        }
    };
}

error_codes! {
    400 InvalidRequest "invalid_request"
    401 SignatureRequired "signature_required"
    401 InvalidSignature "invalid_signature"
    401 InvalidChallenge "invalid_challenge"
    401 InvalidWalletProof "invalid_wallet_proof"
    401 InvalidPass "invalid_pass"
    402 PaymentRequired "payment_required"
    403 NotInvited "not_invited"
    403 Kicked "kicked"
    403 NotMember "not_member"
    403 NotCreator "not_creator"
    403 PrincipalNotAccepted "principal_not_accepted"
    403 ReceiptExpired "receipt_expired"
    403 WatchPaused "watch_paused"
    404 RoomNotFound "room_not_found"
    404 MemberNotFound "member_not_found"
    404 TransactionNotFound "transaction_not_found"
    404 NotFound "not_found"
    405 MethodNotAllowed "method_not_allowed"
    408 BodyTooSlow "body_too_slow"
    409 RoomFull "room_full"
    409 AlreadyMember "already_member"
    409 LinkedWalletTaken "linked_wallet_taken"
    409 SlimIdentityTaken "slim_identity_taken"
    409 PaymentUsed "payment_used"
    409 AlreadyClaimed "already_claimed"
    409 Refunded "refunded"
    413 BodyTooLarge "body_too_large"
    429 RateLimited "rate_limited"
    429 ReverifyWindow "reverify_window"
    500 InternalError "internal_error"
    503 UpstreamUnavailable "upstream_unavailable"
    503 StoreUnavailable "store_unavailable"
    503 SettlementPending "settlement_pending"
    503 ConfirmationsPending "confirmations_pending"
    503 Overloaded "overloaded"
}
