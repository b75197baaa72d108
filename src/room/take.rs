//! What a step does to a room that has been found ready for it.

use std::sync::Arc;

use super::{
    Admission, Applicant, Change, Ejected, Event, EventKind, Member, Outcome, Past, Reason, Room,
    Step,
};
use crate::{
    primitives::{Timestamp, Wallet},
    receipt::Verdict,
};

struct Taking<'a> {
    room: &'a mut Room,
    now: Timestamp,
    changes: Vec<Change>,
}

impl Room {
    pub fn take(&mut self, step: &Step, past: &Past, now: Timestamp) -> (Outcome, Vec<Change>) {
        let was_open = !self.is_closed();
        let mut taking = Taking { room: self, now, changes: Vec::new() };
        let outcome = taking.take(step, past);
        if was_open && taking.room.is_closed() {
            let creator_left = matches!(outcome, Outcome::Closed);
            let reason = if creator_left { Reason::CreatorLeft } else { Reason::NobodyLeft };
            taking.tell(EventKind::Closed, |event| event.because(reason));
        }
        taking.room.progress.remembers_nobody &=
            !taking.changes.iter().any(|it| matches!(it, Change::Remembered(..)));
        (outcome, taking.changes)
    }
}

impl Taking<'_> {
    fn take(&mut self, step: &Step, past: &Past) -> Outcome {
        match step {
            Step::Open { agent, verdict, .. } | Step::Admit { agent, verdict, .. } => {
                self.admit(agent, verdict, past)
            }
            Step::Recheck { verdicts } => {
                let ejected = self.merge(verdicts.iter().map(|(admission, it)| (*admission, it)));
                self.room.progress.reverified_at = Some(self.now);
                self.tell(EventKind::Reverified, |event| event.because(Reason::Requested));
                Outcome::Rechecked(ejected)
            }
            Step::Watch { findings } => {
                let ejected = self.merge(findings.iter().map(|it| (it.admission, &it.verdict)));
                if ejected.len() < findings.len() {
                    self.tell(EventKind::Reverified, |event| event.because(Reason::Renewal));
                }
                // Nobody waits to be told: the events have the receipts.
                Outcome::Removed
            }
            Step::Leave { wallet } => {
                self.remove(*wallet, EventKind::Left, Reason::OwnChoice);
                if *wallet != self.room.terms.creator {
                    return Outcome::Removed;
                }
                let members = self.room.members.drain(..);
                self.changes.extend(members.map(|member| Change::Unseated(member.admission)));
                Outcome::Closed
            }
            Step::Kick { wallet, .. } => {
                self.remove(*wallet, EventKind::Kicked, Reason::KickedByCreator);
                Outcome::Removed
            }
        }
    }

    fn admit(&mut self, agent: &Arc<Applicant>, verdict: &Verdict, past: &Past) -> Outcome {
        let terms = self.room.terms.clone();
        if !terms.are_satisfied_by(verdict) {
            // A room that never opens has nothing to remember.
            if !self.room.is_closed() && !verdict.anchor.is_behind(&past.anchor) {
                let past = Past { anchor: verdict.anchor.clone(), ..past.clone() };
                self.changes.push(Change::Remembered(verdict.wallet, past));
            }
            return Outcome::NotMet(verdict.receipt.clone());
        }
        let member = self.seat(self.room.progress.next_admission, agent.clone(), verdict);
        self.room.progress.next_admission.0 += 1;
        self.room.members.push(member);
        self.tell(EventKind::Joined, |event| event.about(verdict.wallet));

        let is_full = self.room.members.len() == terms.capacity;
        if self.room.session().is_none() && (terms.auto_start || is_full) {
            self.room.progress.started_at = Some(self.now);
            let session_id = self.room.session();
            self.tell(EventKind::Started, |event| Event { session_id, ..event });
        }
        Outcome::Admitted
    }

    /// Member by member: whoever has gone stays gone, and whoever has come is left alone.
    fn merge<'v>(
        &mut self,
        verdicts: impl Iterator<Item = (Admission, &'v Verdict)>,
    ) -> Vec<Ejected> {
        let (mut ejected, mut unseated) = (Vec::new(), Vec::new());
        for (admission, verdict) in verdicts {
            let Some(at) = self.room.position(admission) else { continue };
            let member = self.room.members[at].clone();
            if verdict.anchor.is_behind(&member.anchor) {
                continue;
            }
            if self.room.terms.are_satisfied_by(verdict) {
                self.room.members[at] = self.seat(admission, member.agent.clone(), verdict);
                continue;
            }
            let (wallet, receipt) = (verdict.wallet, &verdict.receipt);
            self.unseat(&Member { anchor: verdict.anchor.clone(), ..(*member).clone() }, false);
            self.tell(EventKind::Ejected, |event| Event {
                attestation: Some(receipt.clone()),
                ..event.about(wallet).because(Reason::ConditionsNotMet)
            });
            unseated.push(admission);
            ejected.push(Ejected { wallet, receipt: receipt.clone() });
        }
        unseated.sort_unstable();
        self.room.members.retain(|member| unseated.binary_search(&member.admission).is_err());
        ejected
    }

    fn remove(&mut self, wallet: Wallet, exit: EventKind, reason: Reason) {
        if let Some(at) = self.room.members.iter().position(|member| member.wallet() == wallet) {
            let member = self.room.members.remove(at);
            self.unseat(&member, exit == EventKind::Kicked);
            self.tell(exit, |event| event.about(wallet).because(reason));
        }
    }

    fn seat(
        &mut self,
        admission: Admission,
        agent: Arc<Applicant>,
        verdict: &Verdict,
    ) -> Arc<Member> {
        self.changes.push(Change::Seated(admission, verdict.receipt.clone()));
        Arc::new(Member {
            admission,
            agent,
            anchor: verdict.anchor.clone(),
            checked_at: self.now,
            receipt_expires_at: verdict.expires_at,
        })
    }

    fn unseat(&mut self, member: &Member, kicked: bool) {
        let past =
            Past { kicked, last_admission: Some(member.admission), anchor: member.anchor.clone() };
        self.changes.push(Change::Unseated(member.admission));
        self.changes.push(Change::Remembered(member.wallet(), past));
        self.changes.extend(member.agent.wallets.linked().filter(|_| kicked).map(Change::Banned));
    }

    fn tell(&mut self, kind: EventKind, fill_in: impl FnOnce(Event) -> Event) {
        self.room.progress.epoch += 1;
        let event = Event::new(kind, self.room.progress.epoch, self.now);
        self.changes.push(Change::Happened(fill_in(event)));
    }
}
