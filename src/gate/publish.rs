//! The only places where a room changes.
//!
//! A free step is published in one write. A paid one is staged, where no reader sees it, and is
//! published or unstaged once its money is decided. A small marker says which has happened, so
//! that any replica can finish a call, and only one of the two ever does happen.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    Answer, Caller, Gate, GateError,
    memo::{self, Memo},
    rooms::{self, Edit, Wanted},
};
use crate::{
    billing::Call,
    primitives::Timestamp,
    room::{Outcome, Room, RoomError, SessionId, Step},
    store::{Record, StoreError},
};

/// How long past the room's end a marker is kept. Without it, a call that a crash left open would
/// be refunded although it was published.
const MARKER_GRACE: Duration = Duration::from_hours(7 * 24);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Marker {
    published: bool,
    idempotency_key: Option<alloy::primitives::B256>,
}

pub(super) enum Publication {
    Now(Answer),
    /// By a replica that has taken the call over, or before a crash.
    Earlier,
    /// Nothing is staged any more, and nothing was published.
    Never(RoomError),
}

impl Gate {
    pub(super) async fn publish_free(
        &self,
        caller: &Caller,
        id: SessionId,
        step: &Step,
    ) -> Result<Answer, GateError> {
        let memo_key = caller.idempotency_key.map(|_| memo::key(caller.request));
        let wanted = Wanted { step: Some(step), record: memo_key.as_deref() };
        let publish = |edit: &mut Edit| {
            ensure_first(edit)?;
            let room = edit.room.as_ref().ok_or(RoomError::NotFound)?;
            room.ensure_ready_for(step, &edit.past, edit.now)?;
            let (outcome, room_ends) = take(edit, step)?;
            if caller.idempotency_key.is_some() {
                Memo::new(caller.idempotency_key, Some(outcome.clone()), edit.now, room_ends)
                    .put(caller.request, &mut edit.write);
            }
            Ok::<_, GateError>(outcome)
        };
        self.list_if_opening(step).await?;
        let (outcome, room) = self.rooms.edit(id, wanted, publish).await?;
        Ok(Answer { outcome, room })
    }

    pub(super) async fn stage(
        &self,
        caller: &Caller,
        call: &Call,
        step: &Step,
    ) -> Result<(), GateError> {
        let memo_key = memo::key(call.request);
        let wanted = Wanted { step: Some(step), record: Some(&memo_key) };
        let stage = |edit: &mut Edit| {
            ensure_first(edit)?;
            let room = edit.room.as_mut().ok_or(RoomError::NotFound)?;
            room.ensure_ready_for(step, &edit.past, edit.now)?;
            room.reserve(call.id, step, edit.now);
            let (room_ends, idempotency_key) = (room.terms.expires_at, caller.idempotency_key);
            let marker = Marker { published: false, idempotency_key };
            edit.write.put_json(marker_key(call), &marker, Some(room_ends + MARKER_GRACE));
            edit.write.put_json(staged_key(call), step, Some(room_ends));
            Memo::new(idempotency_key, None, edit.now, room_ends)
                .put(call.request, &mut edit.write);
            Ok::<_, GateError>(())
        };
        self.rooms.edit(call.room, wanted, stage).await.map(drop)
    }

    /// `step` saves reading it back, for the process that staged it.
    pub(super) async fn publish_staged(
        &self,
        call: &Call,
        step: Option<Step>,
    ) -> Result<Publication, StoreError> {
        let step = match step {
            Some(step) => Some(step),
            None => {
                let staged =
                    self.store.get(&rooms::partition(call.room), &staged_key(call)).await?;
                staged.map(|record| record.decode()).transpose()?
            }
        };
        let publish = |edit: &mut Edit, marker: Marker| {
            let (Some(step), Some(room)) = (&step, &edit.room) else {
                return Err(RoomError::NotFound);
            };
            if room.terms.expires_at <= edit.now {
                return Err(RoomError::NotFound);
            }
            room.ensure_still_ready_for(step, &edit.past, edit.now)?;
            let (outcome, room_ends) = take(edit, step)?;
            Memo::new(marker.idempotency_key, Some(outcome.clone()), edit.now, room_ends)
                .put(call.request, &mut edit.write);
            let marker = Marker { published: true, ..marker };
            edit.write.put_json(marker_key(call), &marker, Some(room_ends + MARKER_GRACE));
            Ok(outcome)
        };
        if let Some(step) = &step {
            self.list_if_opening(step).await?;
        }
        let (ending, room) = self.end_staging(call, step.as_ref(), publish).await?;
        Ok(match ending {
            Some(Ok(outcome)) => Publication::Now(Answer { outcome, room }),
            Some(Err(cause)) => Publication::Never(cause),
            None => Publication::Earlier,
        })
    }

    pub(super) async fn unstage(&self, call: &Call) -> Result<(), StoreError> {
        self.end_staging(call, None, |_, _| Err(RoomError::NotFound)).await.map(drop)
    }

    /// In one write: clears what was staged, and either publishes it or leaves no trace of it.
    /// `None` if it had been published before.
    async fn end_staging(
        &self,
        call: &Call,
        step: Option<&Step>,
        publish: impl Fn(&mut Edit, Marker) -> Result<Outcome, RoomError>,
    ) -> Result<(Option<Result<Outcome, RoomError>>, Option<Arc<Room>>), StoreError> {
        let key = marker_key(call);
        let end = |edit: &mut Edit| {
            let marker = match edit.record.as_ref().map(Record::decode::<Marker>).transpose()? {
                Some(marker) if marker.published => return Ok(None),
                Some(marker) => marker,
                None => return Ok(Some(Err(RoomError::NotFound))),
            };
            edit.room.iter_mut().for_each(|room| room.unreserve(call.id));
            edit.write.delete(staged_key(call));
            let published = publish(edit, marker);
            if published.is_err() {
                edit.write.delete(&key);
                Memo::delete(call.request, &mut edit.write);
            }
            Ok(Some(published))
        };
        self.rooms.edit(call.room, Wanted { step, record: Some(&key) }, end).await
    }
}

/// A request may be started again when its first try seems to have died. Only one try gets here.
fn ensure_first(edit: &Edit) -> Result<(), GateError> {
    if edit.record.is_some() { Err(GateError::Pending) } else { Ok(()) }
}

/// Gives the outcome, and when the room ends.
fn take(edit: &mut Edit, step: &Step) -> Result<(Outcome, Timestamp), RoomError> {
    let room = edit.room.as_mut().ok_or(RoomError::NotFound)?;
    let outcome;
    (outcome, edit.changes) = room.take(step, &edit.past, edit.now);
    Ok((outcome, room.terms.expires_at))
}

fn marker_key(call: &Call) -> String {
    format!("marker:{}", call.id)
}

fn staged_key(call: &Call) -> String {
    format!("staged:{}", call.id)
}
