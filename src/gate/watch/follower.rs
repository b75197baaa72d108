//! Following one chain: every block, all watched members, equal reads once.
//!
//! State is read, not logs, since much changes without one. A rule never rewards losing a
//! condition, so only a member who has just lost one needs a verdict.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::{Lane, ROUND, Report, Watched};
use crate::{
    attest::{Local, Sighting, Unmet},
    chain::{ChainUnavailable, Header},
    condition::{ChainId, Question},
    gate::Gate,
    room::{Admission, Member, Room, SessionId},
};

/// Nodes keep the state of about 128 blocks.
const MAX_BACKLOG: u64 = 64;
/// Past this, the rest of a backlog is skipped, so that the head is never far off.
const CATCH_UP_TIME: Duration = Duration::from_secs(3);
/// A node that can be read at its head, but this often not at an earlier block, has pruned it.
const TRIES_FOR_OLD_BLOCK: u32 = 3;

pub(super) struct Follower {
    gate: Arc<Gate>,
    chain: ChainId,
    lane: Lane,
    trails: HashMap<SessionId, Trail>,
    head: Option<Header>,
    failures: u32,
}

/// How far one room has been followed.
struct Trail {
    watched: Arc<Watched>,
    room: Arc<Room>,
    attempt: u64,
    next_block: u64,
    /// What each member lacked in the last block, if anything.
    unmet: HashMap<Admission, Unmet>,
    /// A contract that the room names answered for nobody in the last block.
    is_unreadable: bool,
}

impl Follower {
    pub fn new(gate: Arc<Gate>, chain: ChainId, lane: Lane) -> Self {
        Self { gate, chain, lane, trails: HashMap::new(), head: None, failures: 0 }
    }

    /// Ends when no watched room is on this chain and in this lane.
    pub async fn run(mut self) {
        let gate = self.gate.clone();
        let Some(local) = gate.attester.as_local() else { return };
        let poll = Duration::from_millis(gate.watch.settings.poll_ms.get());
        loop {
            let on_chain = |it: &&Arc<Watched>| {
                it.followed.contains(&self.chain) && *it.lane.lock() == self.lane
            };
            let mut rooms: Vec<_> =
                gate.watch.rooms.lock().values().filter(on_chain).cloned().collect();
            if rooms.is_empty() {
                return;
            }
            rooms.retain(|it| !it.health.lock().is_out_of_credits());
            let began = Instant::now();
            let has_failed = !rooms.is_empty() && self.catch_up(local, rooms).await.is_err();
            sleep(if has_failed { ROUND } else { poll.saturating_sub(began.elapsed()) }).await;
        }
    }

    async fn catch_up(
        &mut self,
        local: &Local,
        rooms: Vec<Arc<Watched>>,
    ) -> Result<(), ChainUnavailable> {
        let (asked_at, head) = (self.gate.clock.now(), local.head(self.chain).await?);
        self.update_trails(rooms, head);

        let began = Instant::now();
        let first = self.trails.values().map(|trail| trail.next_block).min().unwrap_or(u64::MAX);
        for number in first.max(head.number().saturating_sub(MAX_BACKLOG))..head.number() {
            if began.elapsed() > CATCH_UP_TIME || self.failures >= TRIES_FOR_OLD_BLOCK {
                tracing::warn!(chain = %self.chain, from = number, to = head.number(), "the watch skips blocks");
                break;
            }
            let judged = async { self.judge(local, local.header(self.chain, number).await?).await };
            if let Err(outage) = judged.await {
                self.failures += u32::from(self.can_read(local, head).await);
                return Err(outage);
            }
            self.failures = 0;
        }
        if first <= head.number() {
            self.judge(local, head).await?;
        }
        self.failures = 0;

        // A trail that is further on than the head shows that this node lags.
        let is_at_head = |it: &&Trail| it.next_block == head.number() + 1 && !it.is_unreadable;
        for trail in self.trails.values().filter(is_at_head) {
            trail.report(Report::CaughtUp(self.chain, asked_at));
        }
        Ok(())
    }

    async fn can_read(&self, local: &Local, head: Header) -> bool {
        let about_one = |Trail { room, .. }: &Trail| {
            Some(room.terms.question_about(&room.members.first()?.agent))
        };
        let question = Vec::from_iter(self.trails.values().find_map(about_one));
        local.sight(self.chain, head, &question).await.is_ok()
    }

    fn update_trails(&mut self, rooms: Vec<Arc<Watched>>, head: Header) {
        let was_replaced = |last: Header| last.number() == head.number() && last.hash != head.hash;
        let is_reorganised = self.head.replace(head).is_some_and(was_replaced);
        let mut known = std::mem::take(&mut self.trails);
        for watched in rooms {
            let (room, attempt) = (watched.room.lock().clone(), watched.attempt());
            let earlier = known.remove(&room.id()).filter(|trail| trail.attempt == attempt);
            let (mut next_block, first_unseen) = match &earlier {
                Some(trail) => (trail.next_block, trail.room.progress.next_admission),
                None if attempt == 0 => (u64::MAX, Admission::default()),
                None => (head.number(), room.progress.next_admission),
            };
            // A new member is followed from the block that admitted it.
            for member in room.members.iter().rev().take_while(|it| it.admission >= first_unseen) {
                let after_its_own = member.anchor.height_on(self.chain).map(|height| height + 1);
                next_block = next_block.min(after_its_own.unwrap_or(head.number()));
            }
            if is_reorganised {
                next_block = next_block.min(head.number());
            }
            let (unmet, is_unreadable) =
                earlier.map(|trail| (trail.unmet, trail.is_unreadable)).unwrap_or_default();
            let trail = Trail { watched, room, attempt, next_block, unmet, is_unreadable };
            self.trails.insert(trail.room.id(), trail);
        }
    }

    async fn judge(&mut self, local: &Local, block: Header) -> Result<(), ChainUnavailable> {
        let (chain, number) = (self.chain, block.number());
        let due: Vec<_> = self.trails.values_mut().filter(|it| it.next_block <= number).collect();
        let mut questions = Vec::new();
        for Trail { room, .. } in due.iter().map(|trail| &**trail) {
            let members = members_at(room, chain, number);
            questions.extend(members.map(|member| room.terms.question_about(&member.agent)));
        }
        let sighting = Arc::new(local.sight(chain, block, &questions).await?);

        let mut questions = questions.iter();
        for trail in due {
            let room = trail.room.clone();
            let members = members_at(&room, chain, number).zip(&mut questions);
            trail.advance(&sighting, members);
            trail.next_block = number + 1;
        }
        Ok(())
    }
}

/// A block says nothing about a member whose last verdict is of a later one.
fn members_at(room: &Room, chain: ChainId, number: u64) -> impl Iterator<Item = &Arc<Member>> {
    room.members.iter().filter(move |it| it.anchor.height_on(chain).is_none_or(|at| at <= number))
}

impl Trail {
    fn advance<'m, 'q>(
        &mut self,
        sighting: &Arc<Sighting>,
        members: impl Iterator<Item = (&'m Arc<Member>, &'q Question)>,
    ) {
        let (before, mut suspects) = (std::mem::take(&mut self.unmet), Vec::new());
        let mut lane = *self.watched.lane.lock();
        self.is_unreadable = false;
        for (member, question) in members {
            if lane == Lane::Ordinary && sighting.was_costly(question) {
                lane = Lane::Costly;
                *self.watched.lane.lock() = lane;
            }
            let unmet = sighting.unmet(question);
            self.is_unreadable |= unmet.is_none();
            let Some(unmet) = unmet.filter(|unmet| *unmet != Unmet::default()) else { continue };
            if unmet.goes_beyond(before.get(&member.admission).copied().unwrap_or_default()) {
                suspects.push(member.clone());
            }
            self.unmet.insert(member.admission, unmet);
        }
        if !suspects.is_empty() {
            self.report(Report::Suspects(sighting.clone(), suspects));
        }
    }

    fn report(&self, report: Report) {
        // The keeper has gone only if the room has.
        self.watched.reports.send((self.attempt, report)).ok();
    }
}
