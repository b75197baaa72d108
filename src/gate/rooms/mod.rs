//! Rooms in the store.
//!
//! Every write to a room's partition replaces its `head`, so one version guards all of it, and
//! one small read shows whether the copy in memory is current.

mod records;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter, sync::Cache};

use self::records::{
    HEAD, Head, TERMS, assemble, ban_key, past_key, put_changes, put_head, receipt_key, room_keys,
};
pub use self::records::{ROOMS, partition};
use crate::{
    condition::Condition,
    primitives::{Clock, Timestamp, Wallets},
    receipt::Receipt,
    room::{Change, Member, Past, Room, SessionId, Step},
    store::{MAX_WRITE_ATTEMPTS, Record, Stamp, Store, StoreError, Version, Write},
};

/// A write that only deletes could not be read back, so closing a room leaves this for a moment.
const CLOSED: (&str, Duration) = ("closed", Duration::from_secs(60));

const CACHE_BYTES: u64 = 48 << 20;
/// Few, so that one shard can hold the largest room.
const CACHE_SHARDS: usize = 4;

/// A room, and the version of it that is stored.
#[derive(Clone)]
pub struct Loaded {
    pub room: Arc<Room>,
    version: Version,
    /// From before that version was last found to be the stored one.
    stamp: Option<Stamp>,
}

/// What an edit needs besides the room.
pub struct Wanted<'a> {
    /// The step to be judged. With [`Step::Open`], the room need not exist.
    pub step: Option<&'a Step>,
    /// The key of one more record of the room's partition, which must not change meanwhile.
    pub record: Option<&'a str>,
}

pub struct Edit {
    pub room: Option<Room>,
    /// Of the step's applicant.
    pub past: Past,
    pub record: Option<Record>,
    pub now: Timestamp,
    pub changes: Vec<Change>,
    /// For further records that have to be stored in the same write.
    pub write: Write,
}

#[derive(Clone)]
struct RoughBytes;

impl Weighter<SessionId, Loaded> for RoughBytes {
    fn weight(&self, _: &SessionId, Loaded { room, .. }: &Loaded) -> u64 {
        // Parsed JSON takes many times the room of its text.
        let parsed = |conditions: &[Condition]| {
            conditions.iter().map(|it| 32 * it.text_len()).sum::<usize>()
        };
        let members: usize =
            room.members.iter().map(|member| 640 + parsed(&member.agent.standing) / 4).sum();
        let invited = room.terms.allow.as_ref().map_or(0, BTreeSet::len);
        (2048 + parsed(&room.terms.conditions) + 32 * invited + members) as u64
    }
}

pub struct Rooms {
    store: Store,
    cache: Cache<SessionId, Loaded, RoughBytes>,
    clock: Arc<dyn Clock>,
}

impl Rooms {
    pub fn new(store: Store, clock: Arc<dyn Clock>) -> Self {
        let options = OptionsBuilder::new()
            .shards(CACHE_SHARDS)
            .weight_capacity(CACHE_BYTES)
            .estimated_items_capacity((CACHE_BYTES >> 12) as usize)
            .build()
            .expect("both capacities are given");
        let cache = Cache::with_options(
            options,
            RoughBytes,
            DefaultHashBuilder::default(),
            Default::default(),
        );
        Self { store, cache, clock }
    }

    /// The room as it is stored now. `None` if it has expired or closed, or never was.
    pub async fn load(&self, id: SessionId) -> Result<Option<Loaded>, StoreError> {
        let partition = partition(id);
        let (stamp, cached) = (self.store.engine().stamp(&partition), self.cache.get(&id));
        if stamp.is_some() && cached.as_ref().is_some_and(|it| it.stamp == stamp) {
            return Ok(cached.and_then(|it| self.unless_expired(it)));
        }
        // For a room in memory its head may do. Any other is likely small, and then takes one read.
        let mut pages = cached.is_none().then(|| vec![0]);
        for _ in 0..MAX_WRITE_ATTEMPTS {
            let mut records = self.store.get_many(&partition, &room_keys(pages.as_deref())).await?;
            let Some(head) = records.remove(0) else { return Ok(None) };
            if let Some(cached) = self.cache.get(&id).filter(|it| it.version == head.version) {
                if stamp.is_some() {
                    self.cache.insert(id, Loaded { stamp, ..cached.clone() });
                }
                return Ok(self.unless_expired(cached));
            }
            let Head { progress, pages: listed } = head.decode()?;
            if pages.as_ref() == Some(&listed) {
                let Some(room) = assemble(progress, records)? else { return Ok(None) };
                let loaded = Loaded { room: Arc::new(room), version: head.version, stamp };
                self.cache.insert(id, loaded.clone());
                return Ok(self.unless_expired(loaded));
            }
            pages = Some(listed);
        }
        Err(StoreError::Contended)
    }

    /// The EVM wallet's past, in which it counts as kicked if one of its linked wallets was.
    pub async fn past(&self, room: &Room, wallets: &Wallets) -> Result<Past, StoreError> {
        if room.progress.remembers_nobody {
            return Ok(Past::default());
        }
        let keys: Vec<_> =
            wallets.linked().map(ban_key).chain([past_key(wallets.wallet)]).collect();
        let mut records = self.store.get_many(&partition(room.id()), &keys).await?;
        let past: Past = Record::decode_or_default(records.pop().flatten())?;
        Ok(Past { kicked: past.kicked || records.iter().any(Option::is_some), ..past })
    }

    /// Each member's receipt, or `None` for one that has been removed since the room was loaded.
    pub async fn receipts(
        &self,
        id: SessionId,
        members: &[Arc<Member>],
    ) -> Result<Vec<Option<Receipt>>, StoreError> {
        let keys: Vec<_> = members.iter().map(|member| receipt_key(member.admission)).collect();
        let records = self.store.get_many(&partition(id), &keys).await?;
        Ok(records
            .into_iter()
            .map(|it| it.map(|record| Receipt::from_json(record.value)))
            .collect())
    }

    /// Gives `change` the room as it is stored, and stores what it makes of it, on condition that
    /// the room is still the same. `change` runs again if another replica came between.
    ///
    /// It gives the room as it was left, or `None` if there is none now.
    pub async fn edit<T, E: From<StoreError>>(
        &self,
        id: SessionId,
        wanted: Wanted<'_>,
        change: impl Fn(&mut Edit) -> Result<T, E>,
    ) -> Result<(T, Option<Arc<Room>>), E> {
        let _turn = self.store.turn(&partition(id)).await;
        for attempt in 0..MAX_WRITE_ATTEMPTS {
            // The write checks the version, so an admission first tries the room as it was last seen.
            let is_guess =
                attempt == 0 && matches!(wanted.step, Some(Step::Open { .. } | Step::Admit { .. }));
            let before = if is_guess {
                self.cache.get(&id).and_then(|it| self.unless_expired(it))
            } else {
                self.load(id).await?
            };
            let mut edit = self.begin(id, before.as_ref(), &wanted).await?;
            let value = change(&mut edit);
            if is_guess && (value.is_err() || edit.room.is_none()) {
                continue;
            }
            let value = value?;
            if let Some(room) = self.save(id, before.map(|it| it.version), edit).await? {
                return Ok((value, room));
            }
        }
        Err(StoreError::Contended.into())
    }

    async fn begin(
        &self,
        id: SessionId,
        before: Option<&Loaded>,
        wanted: &Wanted<'_>,
    ) -> Result<Edit, StoreError> {
        let mut write = Write::to(partition(id));
        let room = match (before, wanted.step) {
            (Some(loaded), _) => Some(Room::clone(&loaded.room)),
            (None, Some(Step::Open { terms, .. })) => Some(Room::empty(terms.clone())),
            (None, _) => None,
        };
        if room.is_some() {
            write.expect(HEAD, before.map(|loaded| loaded.version));
        }
        let past = match room.as_ref().zip(wanted.step.and_then(Step::applicant)) {
            Some((room, wallets)) => self.past(room, wallets).await?,
            None => Past::default(),
        };
        let mut record = None;
        if let Some(key) = wanted.record {
            record = self.store.get(&partition(id), key).await?;
            write.expect(key, record.as_ref().map(|record| record.version));
        }
        Ok(Edit { room, past, record, now: self.clock.now(), changes: Vec::new(), write })
    }

    /// `None` if the write was refused.
    async fn save(
        &self,
        id: SessionId,
        before: Option<Version>,
        Edit { room, changes, mut write, now, .. }: Edit,
    ) -> Result<Option<Option<Arc<Room>>>, StoreError> {
        if let Some(room) = &room {
            if !room.is_closed() {
                put_head(&mut write, room, before.is_none());
            } else if before.is_some() {
                write.put(CLOSED.0, Default::default(), Some(now + CLOSED.1));
                write.delete(HEAD);
                write.delete(TERMS);
            }
            put_changes(&mut write, room, changes, now);
        }
        let version = write.version();
        if !write.is_empty() && !self.store.commit(write).await? {
            return Ok(None);
        }
        // It is still our turn, so no other edit has come since.
        let stamp = self.store.engine().stamp(&partition(id));
        let room = room.filter(|room| !room.is_closed()).map(Arc::new);
        match &room {
            Some(room) => self.cache.insert(id, Loaded { room: room.clone(), version, stamp }),
            None => drop(self.cache.remove(&id)),
        }
        Ok(Some(room))
    }

    fn unless_expired(&self, loaded: Loaded) -> Option<Loaded> {
        (self.clock.now() < loaded.room.terms.expires_at).then_some(loaded)
    }
}
