//! The Channel Manager's use cases, and the channels of rooms.
//!
//! A channel appears together with its owner and expiry, and goes together with them: one entry
//! holds all three, and creates and deletes of one name take turns.

mod approval;
mod authority;
mod documents;
mod follow;
mod records;
mod refusal;
mod rooms;
mod upkeep;

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::MutexGuard;

pub use self::{
    approval::{APPROVAL_DEADLINE, APPROVAL_RPC, Approvals},
    authority::Policy,
    documents::{
        Action, BadDocument, CreateRequest, DeleteRequest, DidKeyVerifier, Grant, Verifier,
    },
    records::{Charter, Records},
    refusal::{Document, Refusal},
    rooms::RoomChannels,
    upkeep::{Configured, Parts},
};
use crate::{
    primitives::{Clock, SlimName},
    room::is_room_channel,
    slim::{Address, ChangeError, Channel, Host},
};

const MAX_CHANNELS: usize = 100_000;

// Names are as they were sent, since a signature covers the exact text.

pub struct Create {
    pub channel: String,
    pub is_encrypted: bool,
    pub callback: Option<String>,
    pub ttl_seconds: Option<u64>,
    pub proof: Option<Vec<u8>>,
}

pub struct Change {
    pub action: Action,
    pub channel: String,
    pub participant: String,
    pub grant: Option<Vec<u8>>,
    /// Whom the API has authenticated. It authorizes nothing, and is only told to the owner.
    pub requester: Option<String>,
}

struct Entry {
    charter: Charter,
    channel: Channel,
}

#[derive(Default)]
struct Entries {
    by_name: BTreeMap<SlimName, Arc<Entry>>,
    by_expiry: BTreeSet<(u64, SlimName)>,
}

pub struct Manager {
    host: Arc<Host>,
    policy: Policy,
    approvals: Approvals,
    records: Records,
    entries: Mutex<Entries>,
    is_in_config_mode: bool,
    rooms: Arc<RoomChannels>,
    turns: [tokio::sync::Mutex<()>; 256],
    hasher: RandomState,
    clock: Arc<dyn Clock>,
}

impl Manager {
    pub async fn create(&self, asked: Create) -> Result<(), Refusal> {
        let name = self.name_to_change(&asked.channel)?;
        let _turn = self.turn(name.as_ref()).await;
        if name.as_ref().is_some_and(|name| self.live(name).is_some()) {
            return Err(Refusal::Exists(asked.channel));
        }
        if asked.ttl_seconds == Some(0) {
            return Err(Refusal::ZeroTtl);
        }
        let name = name_of("channel", &asked.channel)?;
        if self.entries.lock().by_name.len() >= MAX_CHANNELS {
            return Err(Refusal::TooManyChannels(asked.channel, MAX_CHANNELS));
        }
        let charter = self.authorize_create(&name, &asked).await?;
        // An expired one may still be there. Its members must not be restored into the new one.
        if let Some(expired) = self.erase(&name).await? {
            expired.channel.close().await;
        }
        self.records.set_charter(&name, Some(&charter)).await?;
        self.insert(name, charter, None);
        Ok(())
    }

    pub async fn delete(&self, channel: &str, proof: Option<&[u8]>) -> Result<(), Refusal> {
        self.name_to_change(channel)?;
        let name = name_of("channel", channel)?;
        let _turn = self.turn(Some(&name)).await;
        let entry = self.live(&name);
        let owner = entry.as_ref().and_then(|entry| entry.charter.owner.as_deref());
        self.authorize_delete((&name, channel), owner, proof).await?;
        let entry = entry.ok_or_else(|| Refusal::NotFound(channel.into()))?;
        self.erase(&name).await?;
        entry.channel.close().await;
        Ok(())
    }

    pub async fn change(&self, asked: Change) -> Result<(), Refusal> {
        let name = self.name_to_change(&asked.channel)?;
        let Some((entry, name)) = name.and_then(|name| Some((self.live(&name)?, name))) else {
            return Err(Refusal::NotFound(asked.channel));
        };
        self.authorize_change(&name, &entry.charter, &asked).await?;
        let member = name_of("participant", &asked.participant)?;
        let Change { action, channel, participant, .. } = asked;
        let changed = match action {
            Action::Add => entry.channel.add(member.into()).await,
            Action::Delete => entry.channel.remove(member).await,
        };
        changed.map_err(|cause| match (cause, action) {
            (ChangeError::Closed, _) => Refusal::NotFound(channel),
            (cause, Action::Add) => Refusal::NotInvited { participant, channel, cause },
            (cause, Action::Delete) => Refusal::NotRemoved { participant, channel, cause },
        })
    }

    /// `describe` is given each channel's name and charter.
    pub fn channels<T>(&self, describe: impl Fn(&SlimName, &Charter) -> T) -> Vec<T> {
        let (now, of_rooms) = (self.now(), self.rooms.names());
        let entries = self.entries.lock();
        let live = entries.by_name.iter().filter(|(_, entry)| entry.is_live(now));
        let own = live.map(|(name, entry)| describe(name, &entry.charter));
        own.chain(of_rooms.iter().map(|name| describe(name, &Charter::default()))).collect()
    }

    /// The moderator first.
    pub fn participants(&self, channel: &str) -> Result<Vec<Address>, Refusal> {
        let find = |name| {
            let own = self.live(&name).map(|it| (self.host.address.clone(), it.channel.clone()));
            own.or_else(|| self.rooms.get(&name))
        };
        let found = channel.parse().ok().and_then(find);
        let (moderator, found) = found.ok_or_else(|| Refusal::NotFound(channel.into()))?;
        let members = found.members().borrow().clone();
        Ok([moderator].into_iter().chain(members.into_iter().map(|it| it.address)).collect())
    }

    /// `None` if it is no name, which each call reports at its own point.
    fn name_to_change(&self, channel: &str) -> Result<Option<SlimName>, Refusal> {
        match channel.parse() {
            _ if self.is_in_config_mode => Err(Refusal::ConfigMode),
            Ok(name) if is_room_channel(&name) => Err(Refusal::OfARoom(channel.into())),
            name => Ok(name.ok()),
        }
    }

    fn live(&self, name: &SlimName) -> Option<Arc<Entry>> {
        self.entries.lock().by_name.get(name).filter(|entry| entry.is_live(self.now())).cloned()
    }

    fn insert(&self, name: SlimName, charter: Charter, restored: Option<Channel>) -> Channel {
        let new = || Channel::new(self.host.clone(), name.clone(), charter.is_encrypted);
        let channel = restored.unwrap_or_else(new);
        let mut entries = self.entries.lock();
        entries.by_expiry.extend(charter.expires_at.map(|at| (at, name.clone())));
        entries.by_name.insert(name, Arc::new(Entry { charter, channel: channel.clone() }));
        channel
    }

    /// The caller has the name's turn, and keeps it until the channel is closed.
    async fn erase(&self, name: &SlimName) -> Result<Option<Arc<Entry>>, Refusal> {
        let Some(entry) = self.entries.lock().by_name.get(name).cloned() else { return Ok(None) };
        self.records.set_charter(name, None).await?;
        let mut entries = self.entries.lock();
        entry.charter.expires_at.map(|at| entries.by_expiry.remove(&(at, name.clone())));
        Ok(entries.by_name.remove(name))
    }

    async fn turn(&self, name: Option<&SlimName>) -> MutexGuard<'_, ()> {
        self.turns[self.hasher.hash_one(name) as usize % self.turns.len()].lock().await
    }

    fn now(&self) -> u64 {
        self.clock.now().secs()
    }
}

impl Entry {
    fn is_live(&self, now: u64) -> bool {
        self.charter.expires_at.is_none_or(|end| now < end)
    }
}

fn name_of(role: &'static str, text: &str) -> Result<SlimName, Refusal> {
    text.parse().map_err(|_| Refusal::BadName { role, text: text.into() })
}
