//! Do they qualify? An attester turns questions into signed verdicts.
//!
//! It answers every question or for none, and never reports a failed read as "not met".

mod answer;
mod evidence;
mod insumer;
mod local;

use async_trait::async_trait;

pub use self::{
    answer::ensure_results_answer,
    evidence::{EvidenceError, check_proof},
    insumer::{Insumer, InsumerSettings},
    local::{Local, Sighting, Unmet},
};
use crate::{
    condition::{Condition, Question},
    primitives::Invalid,
    receipt::Verdict,
};

#[derive(Debug, Clone, thiserror::Error)]
pub enum AttestError {
    /// The conditions are at fault.
    #[error(transparent)]
    Rejected(Invalid),
    /// A contract that a condition names answers for nobody. In a new room that is a mistake in
    /// the condition; in one that has been running, it is an outage.
    #[error(transparent)]
    Unreadable(Invalid),
    /// Says, in words fit for the caller, what did not answer. Details are in the log.
    #[error("{0}")]
    NoVerdict(String),
}

#[async_trait]
pub trait Attester: Send + Sync {
    /// Refuses what it can tell, without asking anyone, that it will not be able to answer.
    fn validate(&self, conditions: &[Condition]) -> Result<(), Invalid>;

    /// One verdict for each question, in order.
    async fn attest(&self, questions: Vec<Question>) -> Result<Vec<Verdict>, AttestError>;

    /// Where the keys that verify its receipts are published.
    fn jwks_url(&self) -> &str;

    /// Only the local attester can follow blocks.
    fn as_local(&self) -> Option<&Local> {
        None
    }
}
