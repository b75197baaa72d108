//! Keeping one watched room: ejecting those whom a follower points out, renewing receipts, and
//! checking on an interval where there are no blocks to follow.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use backon::{ConstantBuilder, Retryable};
use parking_lot::Mutex;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use super::{Health, Lane, PauseReason, ROUND, Report, Watched};
use crate::{
    attest::Sighting,
    billing::BillingError,
    condition::{ChainId, Question},
    gate::{Gate, GateError},
    primitives::Timestamp,
    receipt::Verdict,
    room::{Finding, Member, Room, RoomError, Terms},
};

const RENEW_BEFORE: Duration = Duration::from_secs(60);
/// Receipts that would fall due this much later are renewed in the same call.
const RENEW_ALONG: Duration = Duration::from_secs(30);
/// Keeps each write small, so that an ejection never waits long behind a renewal.
const MEMBERS_PER_CALL: usize = 128;
/// After a failed round, since an upstream may charge even for an answer that we refuse.
const REST: Duration = Duration::from_secs(5);
/// An older block is not signed beside other chains' heads, unless it decides alone: together they
/// could show a state that never was.
const SAME_MOMENT: Duration = Duration::from_secs(3);
const PERSIST: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(250)).with_max_times(3);

pub(super) struct Keeper {
    gate: Arc<Gate>,
    terms: Arc<Terms>,
    watched: Arc<Watched>,
    /// Whether the local attester reads a chain for this room that it cannot follow.
    needs_sweeps: bool,
    /// For each chain, the latest block in which a member lost a condition.
    losses: Mutex<BTreeMap<ChainId, u64>>,
}

impl Keeper {
    /// Shows the room to the followers, and gives the task that keeps it until it ends.
    pub fn of(gate: Arc<Gate>, room: Arc<Room>) -> impl Future<Output = ()> {
        let terms = room.terms.clone();
        // Members differ in their standing, but not in the chains that it is on.
        let question = room.members.first().map(|member| terms.question_about(&member.agent));
        let chains = question.filter(|_| gate.attester.as_local().is_some()).map(|it| it.chains());
        let (followed, others): (Vec<_>, Vec<_>) =
            chains.into_iter().flatten().partition(|chain| matches!(chain, ChainId::Evm(_)));
        let (reports, inbox) = mpsc::unbounded_channel();
        let watched = Arc::new(Watched {
            room: Mutex::new(room),
            health: Mutex::new(Health::following(&followed)),
            followed,
            lane: Mutex::new(Lane::Ordinary),
            attempt: 0.into(),
            reports,
            started: Instant::now(),
        });
        gate.watch.rooms.lock().insert(terms.channel.session(), watched.clone());
        let keeper = Self {
            gate,
            terms,
            watched,
            needs_sweeps: !others.is_empty(),
            losses: Mutex::default(),
        };
        async move {
            let see = |room| *keeper.watched.room.lock() = room;
            tokio::select! {
                () = keeper.gate.track_room(keeper.terms.channel.session(), see) => {}
                () = keeper.take_reports(inbox) => {}
                () = keeper.keep_up() => {}
            }
        }
    }

    async fn take_reports(&self, mut inbox: mpsc::UnboundedReceiver<(u64, Report)>) {
        while let Some((attempt, report)) = inbox.recv().await {
            match report {
                _ if attempt != self.watched.attempt() => {}
                Report::CaughtUp(chain, at) => self.watched.health.lock().note_caught_up(chain, at),
                Report::Suspects(sighting, members) => {
                    if let Err(error) = self.try_suspects(&sighting, members).await {
                        tracing::warn!(creator = %self.terms.creator, %error, "a watch could not act on a block, and starts afresh");
                        self.watched.start_afresh();
                    }
                }
            }
        }
    }

    async fn try_suspects(
        &self,
        sighting: &Sighting,
        members: Vec<Arc<Member>>,
    ) -> Result<(), GateError> {
        self.losses.lock().insert(sighting.chain, sighting.block.number());
        let is_recent = self.gate.clock.now().since(sighting.block.time()) <= SAME_MOMENT;
        let (at_block, mut at_heads): (Vec<_>, Vec<_>) = members.into_iter().partition(|member| {
            let question = self.terms.question_about(&member.agent);
            is_recent || !self.terms.are_met(&sighting.met_at_best(&question))
        });
        let may_pass = |error: &GateError| {
            !matches!(error, GateError::Room(_)) && reason_for(error) != PauseReason::OutOfCredits
        };
        match (|| self.eject(&at_block, Some(sighting))).retry(PERSIST).when(may_pass).await {
            Err(GateError::Room(RoomError::StaleVerdict)) => at_heads.extend(at_block),
            ejected => ejected?,
        }
        self.eject(&at_heads, None).await
    }

    async fn keep_up(&self) {
        let (mut swept_at, mut last) = (None, Ok(()));
        loop {
            let outcome = self.upkeep(&mut swept_at).await.map_err(|error| reason_for(&error));
            if outcome == Err(PauseReason::OutOfCredits) {
                // A paused watch sees nothing, and resumes with the chain as it is then.
                swept_at = None;
                self.watched.start_afresh();
            }
            if let Err(reason) = outcome
                && outcome != last
            {
                tracing::warn!(creator = %self.terms.creator, "a room's watch is paused, because {reason}");
            }
            last = outcome;
            self.watched.health.lock().note_upkeep(outcome, self.gate.clock.now());
            sleep(if outcome == Err(PauseReason::ChainUnreachable) { REST } else { ROUND }).await;
        }
    }

    async fn upkeep(&self, swept_at: &mut Option<Timestamp>) -> Result<(), GateError> {
        self.gate.checks_affordable(&self.terms).await?;
        let (room, now) = (self.watched.room.lock().clone(), self.gate.clock.now());
        let interval = Duration::from_secs(self.gate.watch.settings.interval_sec.get());
        if self.needs_sweeps && swept_at.is_none_or(|at| at + interval <= now) {
            self.eject(&room.members, None).await?;
            *swept_at = Some(now);
        }
        // An upstream charges for every check, so there each one is a renewal.
        let is_upstream = self.gate.attester.as_local().is_none();
        let is_due = |member: &Member, within| {
            member.receipt_expires_at < (now + within).min(self.terms.expires_at)
                || (is_upstream && member.checked_at + interval <= now)
        };
        if room.members.iter().any(|member| is_due(member, RENEW_BEFORE)) {
            let due = room.members.iter().filter(|it| is_due(it, RENEW_BEFORE + RENEW_ALONG));
            self.renew(&due.cloned().collect::<Vec<_>>()).await?;
        }
        Ok(())
    }

    /// Removes those of `members` who fail the rule. The others cost nothing.
    async fn eject(
        &self,
        members: &[Arc<Member>],
        sighting: Option<&Sighting>,
    ) -> Result<(), GateError> {
        for members in members.chunks(MEMBERS_PER_CALL) {
            let (attester, questions) = (&self.gate.attester, self.questions(members));
            let verdicts = match attester.as_local() {
                Some(local) => local.attest_from(sighting, questions).await?,
                None => attester.attest(questions).await?,
            };
            let (passed, failed): (Vec<_>, Vec<_>) = findings(members, verdicts)?
                .into_iter()
                .partition(|finding| self.terms.are_satisfied_by(&finding.verdict));
            self.gate.publish_findings(&self.terms, failed).await?;
            if passed.iter().any(|finding| self.misses_a_loss(&finding.verdict)) {
                return Err(RoomError::StaleVerdict.into());
            }
        }
        Ok(())
    }

    /// A loss is pointed out only once, so a node that has yet to see it must not clear anyone.
    fn misses_a_loss(&self, verdict: &Verdict) -> bool {
        let losses = self.losses.lock();
        losses
            .iter()
            .any(|(chain, block)| verdict.anchor.height_on(*chain).is_some_and(|at| at < *block))
    }

    async fn renew(&self, mut members: &[Arc<Member>]) -> Result<(), GateError> {
        while !members.is_empty() {
            let count = self.gate.checks_affordable(&self.terms).await?.min(MEMBERS_PER_CALL);
            let some;
            (some, members) = members.split_at(count.min(members.len()));
            let verdicts = self.gate.attester.attest(self.questions(some)).await?;
            self.gate.publish_findings(&self.terms, findings(some, verdicts)?).await?;
        }
        Ok(())
    }

    fn questions(&self, members: &[Arc<Member>]) -> Vec<Question> {
        members.iter().map(|member| self.terms.question_about(&member.agent)).collect()
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.gate.watch.rooms.lock().remove(&self.terms.channel.session());
    }
}

/// A lagging node's answer says nothing, whichever way it goes.
fn findings(members: &[Arc<Member>], verdicts: Vec<Verdict>) -> Result<Vec<Finding>, RoomError> {
    let finding = |(member, verdict): (&Arc<Member>, Verdict)| {
        if verdict.anchor.is_behind(&member.anchor) {
            return Err(RoomError::StaleVerdict);
        }
        Ok(Finding { admission: member.admission, replaces: member.checked_at, verdict })
    };
    members.iter().zip(verdicts).map(finding).collect()
}

fn reason_for(error: &GateError) -> PauseReason {
    match error {
        GateError::Billing(BillingError::Unpaid(_)) => PauseReason::OutOfCredits,
        _ => PauseReason::ChainUnreachable,
    }
}
