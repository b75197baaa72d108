//! A room's encrypted channel. The roster is the truth: this only records how far the channel has
//! followed it.

use alloy::primitives::B128;
use serde::{Deserialize, Serialize};

use super::{Admission, Change, ChannelId, Event, EventKind, Room};
use crate::primitives::{DidKey, Invalid, SlimIdentity, SlimName, Timestamp};

const PREFIX: &str = "room-";

/// The SLIM app that moderates this service's rooms.
#[derive(Debug, Clone)]
pub struct SlimModerator {
    pub name: SlimName,
    /// `None` under a shared secret, where nobody has a key of its own.
    pub did: Option<DidKey>,
}

impl SlimModerator {
    pub fn channel_for(&self, room: ChannelId) -> SlimName {
        self.name.sibling(format_args!("{PREFIX}{:x}", room.alias()))
    }

    /// The identity as far as it can be enforced.
    pub fn accept(&self, identity: SlimIdentity) -> Result<SlimIdentity, Invalid> {
        if identity.participant == self.name || is_room_channel(&identity.participant) {
            return Err(Invalid::field("slim.participant", "is a name that this service uses"));
        }
        match (self.did, identity.did) {
            (None, _) => Ok(SlimIdentity { did: None, ..identity }),
            (_, None) => Err(Invalid::field("slim.did", "is required: a name is no identity")),
            (ours, theirs) if ours == theirs => {
                Err(Invalid::field("slim.did", "is the moderator's: give the agent's own"))
            }
            _ => Ok(identity),
        }
    }
}

pub fn is_room_channel(name: &SlimName) -> bool {
    let alias = name.parts()[2].strip_prefix(PREFIX).and_then(|rest| rest.get(..32));
    alias.is_some_and(|digits| digits.parse::<B128>().is_ok())
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SlimProgress {
    /// How often a moderator has started without the channel's keys.
    pub moves: u32,
    /// The members who are in the channel, in order.
    pub joined: Vec<Admission>,
}

impl Room {
    pub fn slim_channel(&self) -> Option<SlimName> {
        let first = self.terms.slim_channel.as_ref()?;
        Some(match self.progress.slim.moves {
            0 => first.clone(),
            moves => first.suffixed(moves + 1),
        })
    }

    /// The old channel lives on among its members, with nobody to remove anyone. A new name lets
    /// them tell the two apart.
    pub fn move_slim_channel(&mut self, now: Timestamp) -> Change {
        self.progress.slim = SlimProgress { moves: self.progress.slim.moves + 1, joined: vec![] };
        self.progress.epoch += 1;
        let event = Event::new(EventKind::Moved, self.progress.epoch, now);
        Change::Happened(Event { slim_channel: self.slim_channel(), ..event })
    }

    pub(super) fn has_slim_member_like(&self, identity: &SlimIdentity) -> bool {
        self.members.iter().filter_map(|member| member.agent.slim.as_ref()).any(|other| {
            other.participant == identity.participant
                || (other.did.is_some() && other.did == identity.did)
        })
    }
}
