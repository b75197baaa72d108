//! The one place where a room changes.

use super::{
    Answer, Gate, GateError,
    rooms::{self, Loaded},
};
use crate::{
    room::{Past, Room, RoomError, SessionId, Step},
    store::{MAX_WRITE_ATTEMPTS, StoreError},
};

impl Gate {
    /// Judges the step against the room as it is stored, and stores the result on condition that
    /// the room is still the same.
    pub(super) async fn publish(&self, id: SessionId, step: &Step) -> Result<Answer, GateError> {
        let _turn = self.store.turn(&rooms::partition(id)).await;
        for _ in 0..MAX_WRITE_ATTEMPTS {
            let before = match (self.rooms.load(id).await?, step) {
                (Some(loaded), _) => loaded,
                (None, Step::Open { terms, .. }) => Loaded::unopened(terms.clone()),
                (None, _) => return Err(RoomError::NotFound.into()),
            };
            let past = match step.applicant() {
                Some(wallet) => self.rooms.past(id, wallet).await?,
                None => Past::default(),
            };
            let now = self.clock.now();
            before.room.ensure_ready_for(step, &past, now)?;
            let mut room = Room::clone(&before.room);
            let (outcome, changes) = room.take(step, &past, now);
            if let Some(room) = self.rooms.save(&before, room, changes).await? {
                return Ok(Answer { outcome, room });
            }
        }
        Err(StoreError::Contended.into())
    }
}
