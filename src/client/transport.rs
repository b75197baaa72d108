//! Sending one request until it has a definite answer.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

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

/// Gives a 200, a signed "not met", or a quote. `request` must be safe to repeat.
pub async fn send(request: RequestBuilder, patience: Patience) -> Result<Answer, ClientError> {
    let total = match patience {
        Patience::Read => Duration::from_secs(5),
        Patience::Call => Duration::from_secs(110),
        Patience::Payment => Duration::from_secs(330),
    };
    let pauses = ExponentialBuilder::new()
        .with_min_delay(FIRST_PAUSE)
        .with_max_delay(LONGEST_PAUSE)
        .without_max_times()
        .with_total_delay(Some(total));
    let was_in_doubt = AtomicBool::new(false);
    let is_worth_repeating = |error: &ClientError| {
        use ErrorCode::{BodyTooSlow, ConfirmationsPending, Overloaded};
        let is_in_doubt =
            was_in_doubt.fetch_or(error.leaves_doubt(), Relaxed) || error.leaves_doubt();
        match error {
            ClientError::Transport(OutboundError::TooLarge) => false,
            // A service that was never there is not waited for. One that has just died is.
            ClientError::Transport(OutboundError::Unreachable) => is_in_doubt,
            _ => {
                error.leaves_doubt()
                    || matches!(error.code(), Some(Overloaded | BodyTooSlow | ConfirmationsPending))
            }
        }
    };
    let answer = (|| send_once(request.try_clone().expect("its body is in memory")))
        .retry(pauses)
        .when(&is_worth_repeating)
        .notify(|error, _| tracing::info!("{}. Trying again…", error.to_string().escape_debug()))
        .await;
    answer.map_err(|error| match patience {
        Patience::Call | Patience::Payment
            if is_worth_repeating(&error) && was_in_doubt.load(Relaxed) =>
        {
            ClientError::InDoubt(Box::new(error))
        }
        _ => error,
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
