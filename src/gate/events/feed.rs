//! One reader of a room's log for all of its listeners in this process.

use std::{sync::Arc, time::Duration};

use tokio::{sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::log::{self, Logged};
use crate::{
    gate::rooms::partition,
    primitives::{Clock, Timestamp},
    room::{Event, EventKind, Reason, Room, SessionId},
    store::Store,
};

/// How soon another replica's writes are noticed. This process's own are noticed at once.
const LOOK_INTERVAL: Duration = Duration::from_millis(200);

/// The newest events: those that follow epoch `after`.
pub struct Latest {
    pub after: u64,
    pub events: Vec<Logged>,
}

pub struct Feed {
    pub latest: watch::Receiver<Latest>,
    _reader: AbortOnDropHandle<()>,
}

impl Feed {
    pub fn start(store: Store, clock: Arc<dyn Clock>, room: &Room) -> Self {
        let (sender, latest) =
            watch::channel(Latest { after: room.progress.epoch, events: Vec::new() });
        let reader = tokio::spawn(read(store, clock, room.id(), room.terms.expires_at, sender));
        Self { latest, _reader: AbortOnDropHandle::new(reader) }
    }
}

async fn read(
    store: Store,
    clock: Arc<dyn Clock>,
    id: SessionId,
    room_ends: Timestamp,
    latest: watch::Sender<Latest>,
) {
    let (mut after, mut changes) = (latest.borrow().after, store.changes(&partition(id)));
    loop {
        let has_ended = room_ends <= clock.now();
        let events = match log::after(&store, id, after).await {
            // Nobody writes when a room expires.
            Ok(events) if events.is_empty() && has_ended => {
                let closed = Event::new(EventKind::Closed, after + 1, room_ends);
                vec![Logged::from(&closed.because(Reason::Expired))]
            }
            // While the store is away listeners wait, and lose nothing.
            events => events.unwrap_or_default(),
        };
        let Some(&Logged { epoch, kind, .. }) = events.last() else {
            timeout(LOOK_INTERVAL, changes.changed()).await.ok();
            continue;
        };
        latest.send_replace(Latest { after, events });
        after = epoch;
        if kind == EventKind::Closed {
            return;
        }
    }
}
