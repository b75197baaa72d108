//! Rooms that are encrypted channels: who may ask for one, and what their moderator reports back.

use std::sync::Arc;

use super::{
    Entrant, Gate,
    rooms::{Edit, Wanted},
};
use crate::{
    primitives::Invalid,
    room::{Admission, Room, SessionId, SlimModerator},
    store::StoreError,
};

const ONLY_THE_ROOM: Wanted = Wanted { step: None, record: None };

impl Gate {
    pub fn slim_moderator(&self) -> Option<&SlimModerator> {
        self.slim_moderator.as_ref()
    }

    /// Gives the moderator, if the entrant asks for a place in a channel.
    pub(super) fn accept_slim(
        &self,
        entrant: &mut Entrant,
    ) -> Result<Option<&SlimModerator>, Invalid> {
        let Some(identity) = &mut entrant.application.slim else { return Ok(None) };
        let lack = if cfg!(feature = "slim") {
            "this service gives rooms no channels: its operator has not set up [channels]"
        } else {
            "this build gives rooms no channels: it was made without the Cargo feature `slim`"
        };
        let moderator = self.slim_moderator().ok_or_else(|| Invalid::field("slim", lack))?;
        *identity = moderator.accept(identity.clone())?;
        Ok(Some(moderator))
    }

    pub async fn note_channel_members(
        &self,
        id: SessionId,
        joined: &[Admission],
    ) -> Result<(), StoreError> {
        let note = |edit: &mut Edit| {
            edit.room.iter_mut().for_each(|room| room.progress.slim.joined = joined.to_vec());
            Ok(())
        };
        self.rooms.edit(id, ONLY_THE_ROOM, note).await.map(drop)
    }

    /// For a moderator that lacks the channel's keys. `None` if the room has ended.
    pub async fn move_channel(&self, id: SessionId) -> Result<Option<Arc<Room>>, StoreError> {
        let relocate = |edit: &mut Edit| {
            edit.changes.extend(edit.room.as_mut().map(|room| room.move_slim_channel(edit.now)));
            Ok::<_, StoreError>(())
        };
        Ok(self.rooms.edit(id, ONLY_THE_ROOM, relocate).await?.1)
    }
}
