//! Session reads as they were last sent. One is sent again only if it would be written the same.

use std::sync::{Arc, Weak};

use bytes::Bytes;
use quick_cache::{Weighter, sync::Cache};

use super::extract::Detail;
use crate::{
    room::{Room, SessionId},
    wire::WatchStatus,
};

const MAX_BYTES: u64 = 32 << 20;
const USUAL_ITEMS: usize = 2048;
const OVERHEAD_BYTES: usize = 1024;

type Key = (SessionId, bool);

/// All that an answer is made from. The gate gives the same `Arc` of a room only while its
/// stored version, which covers the receipts too, stays the same.
#[derive(Clone)]
pub struct Sources {
    key: Key,
    room: Weak<Room>,
    roster: Arc<str>,
    watch: Option<WatchStatus>,
}

impl Sources {
    pub fn of(
        room: &Arc<Room>,
        roster: &Arc<str>,
        watch: Option<WatchStatus>,
        detail: Detail,
    ) -> Self {
        Self {
            key: (room.id(), detail.has_receipts),
            room: Arc::downgrade(room),
            roster: roster.clone(),
            watch,
        }
    }
}

#[derive(Clone)]
struct Size;

impl Weighter<Key, (Sources, Bytes)> for Size {
    fn weight(&self, _: &Key, (sources, bytes): &(Sources, Bytes)) -> u64 {
        (OVERHEAD_BYTES + sources.roster.len() + bytes.len()) as u64
    }
}

pub struct RecentReads(Cache<Key, (Sources, Bytes), Size>);

impl Default for RecentReads {
    fn default() -> Self {
        Self(Cache::with_weighter(USUAL_ITEMS, MAX_BYTES, Size))
    }
}

impl RecentReads {
    pub fn get(&self, now: &Sources) -> Option<Bytes> {
        let (then, bytes) = self.0.get(&now.key)?;
        (then.room.ptr_eq(&now.room)
            && Arc::ptr_eq(&then.roster, &now.roster)
            && then.watch == now.watch)
            .then_some(bytes)
    }

    pub fn keep(&self, sources: Sources, bytes: Bytes) {
        self.0.insert(sources.key, (sources, bytes));
    }
}
