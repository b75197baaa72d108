//! Sending one request until it has a definite answer.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use reqwest::{RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout};

use super::ClientError;
use crate::{
    outbound::{self, Answer, OutboundError},
    wire::{ErrorCode, NotMet, PAYMENT_REQUIRED},
};

/// A re-verify of a large room may take two minutes.
const TIMEOUT: Duration = Duration::from_secs(150);
/// The receipts of 10,000 members.
const MAX_ANSWER_BYTES: usize = 256 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const TIME_TO_BE_MINED: Duration = Duration::from_secs(15);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

/// How long to go on repeating a request.
#[derive(Clone, Copy)]
pub enum Patience {
    /// It changes nothing.
    Read,
    /// Longer than a replica needs to take a call over, or a purchase to be deep enough.
    Call,
    /// Until the payment has lapsed, after which the service knows its fate.
    Payment,
}

impl Patience {
    fn deadline(self) -> Instant {
        let secs = match self {
            Self::Read => 5,
            Self::Call => 110,
            Self::Payment => 330,
        };
        Instant::now() + Duration::from_secs(secs)
    }

    /// Whether this ending says what became of an earlier try.
    fn is_settled_by(self, error: &ClientError) -> bool {
        use ErrorCode::*;
        match (self, error.code()) {
            (Self::Read, _) => true,
            // The service looks a payment up before it looks at the challenge.
            (Self::Payment, Some(InvalidChallenge)) => true,
            (
                _,
                None
                | Some(InvalidChallenge | RateLimited | Overloaded | BodyTooSlow | AlreadyClaimed),
            ) => false,
            _ => !error.leaves_doubt(),
        }
    }
}

/// Gives a 200, a signed "not met", or a quote. `request` must be safe to repeat.
pub async fn send(request: RequestBuilder, patience: Patience) -> Result<Answer, ClientError> {
    let pauses = ExponentialBuilder::new()
        .with_min_delay(FIRST_PAUSE)
        .with_max_delay(LONGEST_PAUSE)
        .without_max_times();
    let (began, deadline, mut is_in_doubt) = (Instant::now(), patience.deadline(), false);
    let is_worth_repeating = |error: &ClientError| {
        use ErrorCode::{BodyTooSlow, ConfirmationsPending, Overloaded, TransactionNotFound};
        is_in_doubt |= error.leaves_doubt();
        let may_change = match (error, error.code()) {
            (ClientError::Transport(OutboundError::TooLarge), _) => false,
            // A service that was never there is not waited for. One that has just died is.
            (ClientError::Transport(OutboundError::Unreachable), _) => is_in_doubt,
            (_, Some(TransactionNotFound)) => began.elapsed() < TIME_TO_BE_MINED,
            (_, Some(Overloaded | BodyTooSlow | ConfirmationsPending)) => true,
            _ => error.leaves_doubt(),
        };
        may_change && Instant::now() < deadline
    };
    let answer = (|| send_once(request.try_clone().expect("its body is in memory")))
        .retry(pauses)
        .when(is_worth_repeating)
        .notify(|error, _| tracing::info!("{}. Trying again…", error.to_string().escape_debug()))
        .await;
    answer.map_err(|error| {
        if is_in_doubt && !patience.is_settled_by(&error) {
            ClientError::InDoubt { cause: Box::new(error), room: None }
        } else {
            error
        }
    })
}

pub fn decode<T: DeserializeOwned>(answer: &Answer) -> Result<T, ClientError> {
    serde_json::from_slice(&answer.body).map_err(|_| ClientError::Unreadable(answer.status))
}

pub fn refusal(answer: &Answer) -> ClientError {
    decode(answer).map_or_else(|unreadable| unreadable, ClientError::Refused)
}

async fn send_once(request: RequestBuilder) -> Result<Answer, ClientError> {
    let (began, mut sending) =
        (Instant::now(), Box::pin(outbound::send_taking(MAX_ANSWER_BYTES, request, TIMEOUT)));
    let answer = loop {
        match timeout(PROGRESS_INTERVAL, &mut sending).await {
            Ok(answer) => break answer?,
            Err(_) => tracing::info!("Waiting for the service: {} s…", began.elapsed().as_secs()),
        }
    };
    let is_definite = match answer.status {
        StatusCode::OK => true,
        StatusCode::PAYMENT_REQUIRED => answer.headers.contains_key(PAYMENT_REQUIRED),
        StatusCode::FORBIDDEN => decode::<NotMet>(&answer).is_ok(),
        _ => false,
    };
    if is_definite { Ok(answer) } else { Err(refusal(&answer)) }
}
