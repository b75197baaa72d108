//! Watched rooms, which eject by themselves and keep their receipts fresh.
//!
//! Each chain has a [`follower`] for each [`Lane`], which reads its rooms' members at every block
//! and points out who has lost a condition. Each room has one [`keeper`], which gets the signed
//! verdicts and publishes them as a paid call.
//!
//! One replica watches, under a lease, and posts a [`bulletin`] for the others. If two ever overlap
//! and find the same thing, the room takes it once, and the loser is not charged or is refunded.

mod bulletin;
mod charge;
mod follower;
mod health;
mod keeper;

use std::{
    collections::HashMap,
    num::NonZeroU64,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use serde::Deserialize;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

pub use self::health::{Pause, PauseReason};
use self::{bulletin::Bulletin, follower::Follower, health::Health, keeper::Keeper};
use super::{Gate, Keepers, Listing, listing::ROUND};
use crate::{
    attest::Sighting,
    condition::ChainId,
    primitives::{Clock, Timestamp},
    room::{Member, Room, SessionId},
    store::{Lease, StoreError},
};

/// How long an answer waits for the first look at a room, after its declare or our start.
const FIRST_LOOK: (Duration, Duration) = (Duration::from_secs(2), Duration::from_millis(10));

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WatchSettings {
    /// Between two looks at the head of a chain that is followed.
    pub poll_ms: NonZeroU64,
    /// Between two checks of a member, where there are no blocks to follow.
    pub interval_sec: NonZeroU64,
}

impl Default for WatchSettings {
    fn default() -> Self {
        let positive = |value| NonZeroU64::new(value).expect("it is not zero");
        Self { poll_ms: positive(200), interval_sec: positive(300) }
    }
}

pub(super) struct Watch {
    settings: WatchSettings,
    rooms: Mutex<HashMap<SessionId, Arc<Watched>>>,
    part: Mutex<Part>,
    clock: Arc<dyn Clock>,
}

/// What this process does.
enum Part {
    Starting,
    Watching,
    Reading(Option<Bulletin>),
}

/// What a room's keeper and its chains' followers share.
struct Watched {
    /// As the keeper last loaded it.
    room: Mutex<Arc<Room>>,
    followed: Vec<ChainId>,
    lane: Mutex<Lane>,
    health: Mutex<Health>,
    /// Rises when the keeper gives up on a report. Followers then start afresh, at the head.
    attempt: AtomicU64,
    reports: mpsc::UnboundedSender<(u64, Report)>,
    started: Instant,
}

/// A room whose reads burn gas is moved to a second follower, so that it slows no ordinary room.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Lane {
    Ordinary,
    Costly,
}

/// From a follower to a keeper, which takes them in order.
enum Report {
    /// These members have lost a condition in this block.
    Suspects(Arc<Sighting>, Vec<Arc<Member>>),
    CaughtUp(ChainId, Timestamp),
}

impl Watched {
    fn attempt(&self) -> u64 {
        self.attempt.load(Ordering::Relaxed)
    }

    fn is_starting(&self) -> bool {
        self.started.elapsed() < FIRST_LOOK.0 && !self.health.lock().has_had_a_look()
    }

    fn start_afresh(&self) {
        self.attempt.fetch_add(1, Ordering::Relaxed);
    }
}

impl Watch {
    pub fn new(settings: WatchSettings, clock: Arc<dyn Clock>) -> Self {
        Self { settings, rooms: Mutex::default(), part: Mutex::new(Part::Starting), clock }
    }

    /// `None` while the watch is running, and for a room that has none.
    pub fn pause(&self, room: &Room) -> Option<Pause> {
        let (id, now) = room.terms.watch.then(|| (room.id(), self.clock.now()))?;
        match &*self.part.lock() {
            Part::Reading(Some(bulletin)) => bulletin.pause(id, now),
            Part::Reading(None) => Some(Pause::UNATTENDED),
            _ => self.watched(id).map_or(Some(Pause::UNSEEN), |it| it.health.lock().pause(now)),
        }
    }

    /// How many rooms this process watches, and the paused ones. One that is only starting is not.
    pub fn survey(&self) -> (usize, HashMap<SessionId, Pause>) {
        let (rooms, now) = (self.rooms.lock().clone(), self.clock.now());
        let settled = rooms.iter().filter(|(_, it)| !it.is_starting());
        (
            rooms.len(),
            settled.filter_map(|(id, it)| Some((*id, it.health.lock().pause(now)?))).collect(),
        )
    }

    /// Whether there was anything to wait for.
    async fn await_first_look(&self, room: &Room) -> bool {
        let (patience, step) = FIRST_LOOK;
        let is_awaited = || {
            !matches!(*self.part.lock(), Part::Reading(_))
                && self.watched(room.id()).is_none_or(|it| it.is_starting())
        };
        if !(room.terms.watch && is_awaited()) {
            return false;
        }
        let look = async {
            while is_awaited() {
                sleep(step).await;
            }
        };
        timeout(patience, look).await.ok();
        true
    }

    fn watched(&self, id: SessionId) -> Option<Arc<Watched>> {
        self.rooms.lock().get(&id).cloned()
    }
}

impl Gate {
    /// Like [`Self::room`], but a watch that is only starting gets a moment to look at it first.
    pub async fn room_to_show(&self, id: SessionId) -> Result<Option<Arc<Room>>, StoreError> {
        match self.room(id).await? {
            Some(room) if self.watch.await_first_look(&room).await => self.room(id).await,
            room => Ok(room),
        }
    }

    pub fn watch_pause(&self, room: &Room) -> Option<Pause> {
        self.watch.pause(room)
    }

    /// Until `stop`: watches while this process has the lease, and else reads the bulletin.
    pub async fn watch_rooms(self: Arc<Self>, stop: CancellationToken) {
        let read = async {
            loop {
                // The first pause gives a process that is alone time to take the lease.
                sleep(ROUND / 4).await;
                if !matches!(*self.watch.part.lock(), Part::Watching)
                    && let Ok(bulletin) = Bulletin::read(&self.store).await
                {
                    let mut part = self.watch.part.lock();
                    if !matches!(*part, Part::Watching) {
                        *part = Part::Reading(bulletin);
                    }
                }
                sleep(ROUND * 3 / 4).await;
            }
        };
        let watch = |over: CancellationToken| {
            let gate = &self;
            async move {
                *gate.watch.part.lock() = Part::Watching;
                over.run_until_cancelled(gate.keep_watch()).await;
                *gate.watch.part.lock() = Part::Reading(None);
            }
        };
        let lease = Lease::new(self.store.clone(), self.clock.clone(), "watch");
        tokio::select! {
            () = lease.work(&stop, watch) => {}
            _ = read => {}
        }
    }

    async fn keep_watch(self: &Arc<Self>) {
        let mut keepers = Keepers::new(self.clone(), Listing::Watched);
        let mut followers = HashMap::<_, AbortOnDropHandle<()>>::new();
        let mut posted_at = None;
        loop {
            match keepers.start(|room| Keeper::of(self.clone(), room)).await {
                Ok(()) => self.post_bulletin(&mut posted_at, &keepers.unattended).await,
                Err(error) => tracing::error!(%error, "the watched rooms could not be listed"),
            }
            let rooms: Vec<_> = self.watch.rooms.lock().values().cloned().collect();
            followers.retain(|_, task| !task.is_finished());
            for watched in rooms {
                let lane = *watched.lane.lock();
                for &chain in &watched.followed {
                    let follow = || tokio::spawn(Follower::new(self.clone(), chain, lane).run());
                    followers
                        .entry((chain, lane))
                        .or_insert_with(|| AbortOnDropHandle::new(follow()));
                }
            }
            keepers.rest().await;
        }
    }

    /// The first one waits until the rooms that were taken over have been looked at.
    async fn post_bulletin(&self, posted_at: &mut Option<Instant>, unattended: &[SessionId]) {
        let is_due = match posted_at {
            Some(at) => at.elapsed() >= ROUND / 2,
            None => self.watch.rooms.lock().values().all(|it| !it.is_starting()),
        };
        if is_due {
            *posted_at = Some(Instant::now());
            let mut paused = self.watch.survey().1;
            paused.extend(unattended.iter().map(|id| (*id, Pause::UNATTENDED)));
            let bulletin = Bulletin { at: self.clock.now(), paused };
            // If this fails, the others find the last one old.
            bulletin.post(&self.store).await.ok();
        }
    }
}
