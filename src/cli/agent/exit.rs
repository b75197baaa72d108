//! What a failure means to a script or a model.

use serde_json::{Value, json};

use super::table;
use crate::{client::ClientError, primitives::Invalid, wire::ErrorCode};

pub const EXIT_CODES: &str = "Exit codes:
  0  done
  1  any other failure
  2  bad input
  3  a signed \"not met\"
  4  refused: no such room, full, kicked, not a member…
  5  payment is needed, or is over --max-spend
  6  nothing happened: try again later
  7  it may or may not have happened: read the room
  8  the service's challenge or answer does not verify
  9  done, but the receipts could not be saved";

#[derive(Debug, thiserror::Error)]
#[error("the call has gone through, but its receipts are not saved: try `room show --save`")]
pub struct NotSaved;

pub struct Failure {
    pub exit_code: u8,
    pub code: &'static str,
    pub message: String,
}

impl Failure {
    pub fn of(error: &anyhow::Error) -> Self {
        use ClientError::*;
        let mut message = table::plain(&format!("{error:#}"));
        let (exit_code, code) = match error.downcast_ref() {
            _ if error.is::<NotSaved>() => (9, "not_saved"),
            None if error.is::<Invalid>() => (2, ErrorCode::InvalidRequest.name()),
            None | Some(Signer(_) | Unreadable(_)) => (1, "failed"),
            Some(NotMet(refusal)) => {
                message += &format!(
                    ". The check is charged like any other. Not met: {}",
                    table::unmet(&refusal.receipts).join("; ")
                );
                (3, "not_met")
            }
            Some(Refused(refusal)) => {
                let code = refusal.error.code;
                let exit_code = match code.status().as_u16() {
                    _ if code == ErrorCode::TransactionNotFound => 6,
                    _ if code == ErrorCode::NotFound => 2,
                    400 | 413 => 2,
                    402 => 5,
                    408 | 429 | 503 => 6,
                    401..500 => 4,
                    _ => 1,
                };
                (exit_code, code.name())
            }
            Some(NoSession) => (4, ErrorCode::RoomNotFound.name()),
            Some(OverLimit { .. }) => {
                message +=
                    ". Nothing was paid. The wallet's owner sets the limit, with --max-spend";
                (5, "over_spending_limit")
            }
            Some(NoPayableOffer(_)) => (5, ErrorCode::PaymentRequired.name()),
            Some(Transport(_)) => {
                message += ". Is it running at ANTEROOM_URL, or --url?";
                (6, "unreachable")
            }
            Some(InDoubt { .. }) => (7, "in_doubt"),
            Some(BadChallenge(_) | Unverified { .. }) => (8, "unverified"),
        };
        Self { exit_code, code, message }
    }

    pub fn json(&self) -> Value {
        json!({ "ok": false, "error": { "code": self.code, "message": self.message } })
    }
}
