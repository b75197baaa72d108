//! The steps that change a room.
//!
//! A check takes time, and the room moves on meanwhile. So a step carries what its check knew,
//! and is judged against the room as it stands when the step lands.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Admission, Applicant, Event, Finding, Past, Room, RoomError, Terms, ensure};
use crate::{
    primitives::{LinkedWallet, Timestamp, Wallet, Wallets},
    receipt::{Receipt, Verdict},
};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Step {
    Open {
        terms: Arc<Terms>,
        agent: Arc<Applicant>,
        verdict: Verdict,
    },
    /// `after` is the wallet's last admission when the check began.
    Admit {
        after: Option<Admission>,
        agent: Arc<Applicant>,
        verdict: Verdict,
    },
    Recheck {
        verdicts: Vec<(Admission, Verdict)>,
    },
    /// The watch's ejections and renewals.
    Watch {
        findings: Vec<Finding>,
    },
    Kick {
        by: Wallet,
        wallet: Wallet,
    },
    Leave {
        wallet: Wallet,
    },
}

impl Step {
    /// The wallets whose [`Past`] the step is judged against.
    pub fn applicant(&self) -> Option<&Wallets> {
        match self {
            Self::Admit { agent, .. } => Some(&agent.wallets),
            _ => None,
        }
    }
}

/// What the caller is told.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Admitted,
    NotMet(Receipt),
    Rechecked(Vec<Ejected>),
    Removed,
    /// The creator has left.
    Closed,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ejected {
    pub wallet: Wallet,
    pub receipt: Receipt,
}

/// What has to be stored, besides the room's [`Progress`](super::Progress).
#[derive(Debug, Clone)]
pub enum Change {
    /// A member was admitted, or has a fresh receipt.
    Seated(Admission, Receipt),
    Unseated(Admission),
    Remembered(Wallet, Past),
    /// It backed a member who was kicked.
    Banned(LinkedWallet),
    Happened(Event),
}

impl Room {
    /// Whether the step can be taken now, and in full.
    pub fn ensure_ready_for(
        &self,
        step: &Step,
        past: &Past,
        now: Timestamp,
    ) -> Result<(), RoomError> {
        match step {
            Step::Open { .. } => ensure(self.members.is_empty(), RoomError::AlreadyMember),
            Step::Admit { after, agent, verdict } => {
                self.ensure_may_join(agent, past, now)?;
                // Otherwise a slow join could undo an ejection or a leave that overtook it.
                let overtaken = *after != past.last_admission;
                ensure(
                    !overtaken && !verdict.anchor.is_behind(&past.anchor),
                    RoomError::StaleVerdict,
                )
            }
            Step::Recheck { verdicts } => {
                self.ensure_outside_window(now)?;
                let is_stale =
                    verdicts.iter().any(|(admission, it)| self.is_behind(*admission, it));
                ensure(!is_stale, RoomError::StaleVerdict)
            }
            Step::Watch { findings } => {
                let counts = |it: &Finding| self.accepts(it) && now < it.verdict.expires_at;
                ensure(findings.iter().all(counts), RoomError::StaleVerdict)
            }
            Step::Kick { by, wallet } => {
                ensure(*by == self.terms.creator, RoomError::NotCreator)?;
                ensure(self.member(*wallet).is_some(), RoomError::NobodyToKick)
            }
            Step::Leave { wallet } => {
                let is_inside = *wallet == self.terms.creator || self.member(*wallet).is_some();
                ensure(is_inside, RoomError::NotMember)
            }
        }
    }

    /// Whether a step that was ready when it was staged, and has been paid for since, still stands.
    /// A refusal always does, and a recheck is merged as far as it still applies.
    pub fn ensure_still_ready_for(
        &self,
        step: &Step,
        past: &Past,
        now: Timestamp,
    ) -> Result<(), RoomError> {
        match step {
            Step::Open { verdict, .. } | Step::Admit { verdict, .. } => {
                if !self.terms.are_satisfied_by(verdict) {
                    return Ok(());
                }
                ensure(now < verdict.expires_at, RoomError::StaleVerdict)?;
                self.ensure_ready_for(step, past, now)
            }
            Step::Recheck { verdicts } => {
                ensure(verdicts.iter().all(|(_, it)| now < it.expires_at), RoomError::StaleVerdict)
            }
            Step::Watch { .. } | Step::Kick { .. } | Step::Leave { .. } => {
                self.ensure_ready_for(step, past, now)
            }
        }
    }
}
