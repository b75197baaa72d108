//! The steps that change a room.
//!
//! A check takes time, and the room moves on meanwhile. So a step carries what its check knew,
//! and is judged against the room as it stands when the step lands.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Admission, Applicant, Member, Past, Room, RoomError, Terms, ensure};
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
                self.ensure_may_join(&agent.wallets, past, now)?;
                // Otherwise a slow join could undo an ejection or a leave that overtook it.
                let overtaken = *after != past.last_admission;
                ensure(
                    !overtaken && !verdict.anchor.is_behind(&past.anchor),
                    RoomError::StaleVerdict,
                )
            }
            Step::Recheck { verdicts } => {
                self.ensure_outside_window(now)?;
                let is_stale = |(admission, verdict): &(Admission, Verdict)| {
                    let member = self.position(*admission).map(|at| &self.members[at]);
                    member.is_some_and(|member| verdict.anchor.is_behind(&member.anchor))
                };
                ensure(!verdicts.iter().any(is_stale), RoomError::StaleVerdict)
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
            Step::Kick { .. } | Step::Leave { .. } => self.ensure_ready_for(step, past, now),
        }
    }

    /// Takes a step that the room has been found ready for.
    pub fn take(&mut self, step: &Step, past: &Past, now: Timestamp) -> (Outcome, Vec<Change>) {
        let mut changes = Vec::new();
        let outcome = match step {
            Step::Open { agent, verdict, .. } | Step::Admit { agent, verdict, .. } => {
                self.admit(agent, verdict, past, now, &mut changes)
            }
            Step::Recheck { verdicts } => self.recheck(verdicts, now, &mut changes),
            Step::Leave { wallet } if *wallet == self.terms.creator => {
                changes.extend(self.members.drain(..).map(|it| Change::Unseated(it.admission)));
                Outcome::Closed
            }
            Step::Leave { wallet } => self.remove(*wallet, false, &mut changes),
            Step::Kick { wallet, .. } => self.remove(*wallet, true, &mut changes),
        };
        (outcome, changes)
    }

    fn admit(
        &mut self,
        agent: &Arc<Applicant>,
        verdict: &Verdict,
        past: &Past,
        now: Timestamp,
        changes: &mut Vec<Change>,
    ) -> Outcome {
        if !self.terms.are_satisfied_by(verdict) {
            // A room that never opens has nothing to remember.
            if !self.is_closed() && !verdict.anchor.is_behind(&past.anchor) {
                let past = Past { anchor: verdict.anchor.clone(), ..past.clone() };
                changes.push(Change::Remembered(verdict.wallet, past));
            }
            return Outcome::NotMet(verdict.receipt.clone());
        }
        let admission = self.progress.next_admission;
        self.progress.next_admission.0 += 1;
        self.members.push(seat(admission, agent.clone(), verdict, changes));
        if self.terms.auto_start || self.members.len() == self.terms.capacity {
            self.progress.started_at.get_or_insert(now);
        }
        Outcome::Admitted
    }

    /// Merges member by member: whoever has gone stays gone, and whoever has come is left alone.
    fn recheck(
        &mut self,
        verdicts: &[(Admission, Verdict)],
        now: Timestamp,
        changes: &mut Vec<Change>,
    ) -> Outcome {
        let (mut ejected, mut unseated) = (Vec::new(), Vec::new());
        for (admission, verdict) in verdicts {
            let Some(at) = self.position(*admission) else { continue };
            if verdict.anchor.is_behind(&self.members[at].anchor) {
                continue;
            }
            if self.terms.are_satisfied_by(verdict) {
                self.members[at] =
                    seat(*admission, self.members[at].agent.clone(), verdict, changes);
            } else {
                let last_seen =
                    Member { anchor: verdict.anchor.clone(), ..(*self.members[at]).clone() };
                unseat(&last_seen, false, changes);
                unseated.push(*admission);
                ejected.push(Ejected { wallet: verdict.wallet, receipt: verdict.receipt.clone() });
            }
        }
        unseated.sort_unstable();
        self.members.retain(|member| unseated.binary_search(&member.admission).is_err());
        self.progress.reverified_at = Some(now);
        Outcome::Rechecked(ejected)
    }

    fn remove(&mut self, wallet: Wallet, kicked: bool, changes: &mut Vec<Change>) -> Outcome {
        for member in self.members.extract_if(.., |member| member.wallet() == wallet) {
            unseat(&member, kicked, changes);
        }
        Outcome::Removed
    }
}

fn seat(
    admission: Admission,
    agent: Arc<Applicant>,
    verdict: &Verdict,
    changes: &mut Vec<Change>,
) -> Arc<Member> {
    changes.push(Change::Seated(admission, verdict.receipt.clone()));
    Arc::new(Member {
        admission,
        agent,
        anchor: verdict.anchor.clone(),
        receipt_expires_at: verdict.expires_at,
    })
}

fn unseat(member: &Member, kicked: bool, changes: &mut Vec<Change>) {
    let past =
        Past { kicked, last_admission: Some(member.admission), anchor: member.anchor.clone() };
    changes.extend([Change::Unseated(member.admission), Change::Remembered(member.wallet(), past)]);
    changes.extend(member.agent.wallets.linked().filter(|_| kicked).map(Change::Banned));
}
