//! Listening to a room.
//!
//! A listener is a position in the room's log, and has no queue. One that keeps up shares the
//! room's [`Feed`]; one that is behind reads the log by itself, and so holds nobody up.

mod feed;
pub(super) mod log;

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::{Stream, StreamExt, stream};

use self::feed::Feed;
pub use self::log::Logged;
use super::{Gate, GateError, Headcount, Requester};
use crate::{
    primitives::Invalid,
    room::{Room, RoomError, SessionId},
};

const RETRY_WHEN_FULL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Listeners {
    feeds: HashMap<SessionId, Weak<Feed>>,
    pub count: Headcount,
}

struct Listener {
    gate: Arc<Gate>,
    requester: Requester,
    id: SessionId,
    /// `None` if the room has ended already.
    feed: Option<Arc<Feed>>,
    /// Of the last event that it has been given.
    epoch: u64,
}

impl Gate {
    /// The events that follow epoch `after`, or else the present one, and that epoch. They end
    /// with the room, or when this service stops.
    pub async fn listen(
        self: &Arc<Self>,
        requester: Requester,
        id: SessionId,
        after: Option<u64>,
    ) -> Result<(u64, impl Stream<Item = Logged> + use<>), GateError> {
        let room = self.room(id).await?;
        let epoch = match (&room, after) {
            (Some(room), None) => room.progress.epoch,
            (Some(room), Some(after)) if after <= room.progress.epoch => after,
            (Some(room), Some(_)) => {
                let reason = format!(
                    "there is no such event to resume after: the latest is {}",
                    room.progress.epoch
                );
                return Err(Invalid::whole(reason).into());
            }
            (None, Some(after)) if !log::after(&self.store, id, after).await?.is_empty() => after,
            (None, _) => return Err(RoomError::NotFound.into()),
        };
        let feed = self.add_listener(requester, room.as_deref())?;
        let listener = Listener { gate: self.clone(), requester, id, feed, epoch };
        let batches = stream::unfold(listener, async |mut listener| {
            let events = listener.next().await?;
            listener.epoch = events.last()?.epoch;
            Some((stream::iter(events), listener))
        });
        Ok((epoch, batches.flatten().take_until(self.stopping.clone().cancelled_owned())))
    }

    fn add_listener(
        &self,
        requester: Requester,
        room: Option<&Room>,
    ) -> Result<Option<Arc<Feed>>, GateError> {
        let (mut all, most) = (self.listeners.lock(), self.limits.max_listeners);
        if all.count.total() >= most || all.count.has_its_share(requester, most) {
            return Err(GateError::TooManyListeners { retry_after: RETRY_WHEN_FULL });
        }
        all.count.enter(requester);
        let Some(room) = room else { return Ok(None) };
        let feed =
            all.feeds.get(&room.id()).and_then(Weak::upgrade).unwrap_or_else(|| {
                Arc::new(Feed::start(self.store.clone(), self.clock.clone(), room))
            });
        all.feeds.insert(room.id(), Arc::downgrade(&feed));
        Ok(Some(feed))
    }
}

impl Listener {
    /// `None` or no events end the stream. After a failure the client resumes where it was.
    async fn next(&self) -> Option<Vec<Logged>> {
        if let Some(feed) = &self.feed {
            let mut latest = feed.latest.clone();
            let latest = latest.wait_for(|it| self.epoch < it.after + it.events.len() as u64);
            let latest = latest.await.ok()?;
            if let Some(known) = self.epoch.checked_sub(latest.after) {
                return Some(latest.events[known as usize..].to_vec());
            }
        }
        log::after(&self.gate.store, self.id, self.epoch).await.ok()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut all = self.gate.listeners.lock();
        all.count.leave(self.requester);
        if self.feed.take().and_then(Arc::into_inner).is_some() {
            all.feeds.remove(&self.id);
        }
    }
}
