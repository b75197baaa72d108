//! Rooms in the store. `migrations/README.md` lists the records.
//!
//! Every write to a room's partition replaces its `head`, so one version guards all of it, and
//! one small read shows whether the copy in memory is current. Members are kept in pages and
//! receipts one to a record, so a join writes as little in a large room as in a small one.

use std::{collections::BTreeSet, sync::Arc};

use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter, sync::Cache};
use serde::{Deserialize, Serialize};

use crate::{
    primitives::{Clock, Wallet},
    receipt::Receipt,
    room::{Admission, Change, Member, Past, Progress, Room, SessionId, Terms},
    store::{MAX_WRITE_ATTEMPTS, Partition, Record, Store, StoreError, Version, Write},
};

const HEAD: &str = "head";
const TERMS: &str = "terms";
const ADMISSIONS_PER_PAGE: u64 = 16;

const CACHE_BYTES: u64 = 48 << 20;
/// Few, so that one shard can hold the largest room.
const CACHE_SHARDS: usize = 4;

#[derive(Serialize, Deserialize)]
struct Head {
    #[serde(flatten)]
    progress: Progress,
    /// The pages that have members.
    pages: Vec<u64>,
}

/// A room, and the version of it that is stored.
#[derive(Clone)]
pub struct Loaded {
    pub room: Arc<Room>,
    /// `None` for a room that is being opened.
    version: Option<Version>,
}

impl Loaded {
    pub fn unopened(terms: Arc<Terms>) -> Self {
        Self { room: Arc::new(Room::empty(terms)), version: None }
    }
}

#[derive(Clone)]
struct RoughBytes;

impl Weighter<SessionId, Loaded> for RoughBytes {
    fn weight(&self, _: &SessionId, Loaded { room, .. }: &Loaded) -> u64 {
        let invited = room.terms.allow.as_ref().map_or(0, BTreeSet::len);
        (1024 * (1 + room.terms.conditions.len()) + 512 * room.members.len() + 32 * invited) as u64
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
        let mut head = self.store.get(&partition, HEAD).await?;
        for _ in 0..MAX_WRITE_ATTEMPTS {
            let Some(seen) = head else { return Ok(None) };
            if let Some(cached) = self.cache.get(&id).filter(|it| it.version == Some(seen.version))
            {
                return Ok(self.unless_expired(cached));
            }
            let Head { progress, pages } = seen.decode()?;
            let keys =
                [HEAD, TERMS].map(String::from).into_iter().chain(pages.into_iter().map(page_key));
            let mut records = self.store.get_many(&partition, &Vec::from_iter(keys)).await?;
            head = records.remove(0);
            if head.as_ref().is_some_and(|head| head.version == seen.version) {
                let Some(room) = assemble(progress, records)? else { return Ok(None) };
                let loaded = Loaded { room: Arc::new(room), version: Some(seen.version) };
                self.cache.insert(id, loaded.clone());
                return Ok(self.unless_expired(loaded));
            }
        }
        Err(StoreError::Contended)
    }

    pub async fn past(&self, id: SessionId, wallet: Wallet) -> Result<Past, StoreError> {
        let record = self.store.get(&partition(id), &past_key(wallet)).await?;
        record.map_or(Ok(Past::default()), |record| record.decode())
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

    /// Stores `room` and its changes in place of `before`. `None` if another writer came between.
    pub async fn save(
        &self,
        before: &Loaded,
        room: Room,
        changes: Vec<Change>,
    ) -> Result<Option<Arc<Room>>, StoreError> {
        let (id, room) = (room.id(), Arc::new(room));
        if room.progress.closed && before.version.is_none() {
            return Ok(Some(room));
        }
        let mut write = Write::to(partition(id));
        write.expect(HEAD, before.version);
        if room.progress.closed {
            write.delete(HEAD);
            write.delete(TERMS);
        } else {
            put_head(&mut write, &room, before.version.is_none());
        }
        put_changes(&mut write, &room, changes);

        let version = Some(write.version());
        if !self.store.commit(write).await? {
            return Ok(None);
        }
        if room.progress.closed {
            self.cache.remove(&id);
        } else {
            self.cache.insert(id, Loaded { room: room.clone(), version });
        }
        Ok(Some(room))
    }

    fn unless_expired(&self, loaded: Loaded) -> Option<Loaded> {
        (self.clock.now() < loaded.room.terms.expires_at).then_some(loaded)
    }
}

/// `records` are the terms and then the pages. They expire together, but not in the same instant.
fn assemble(progress: Progress, records: Vec<Option<Record>>) -> Result<Option<Room>, StoreError> {
    let records: Option<Vec<Record>> = records.into_iter().collect();
    let Some([terms, pages @ ..]) = records.as_deref() else { return Ok(None) };
    let mut members = Vec::new();
    for page in pages {
        members.extend(page.decode::<Vec<Arc<Member>>>()?);
    }
    Ok(Some(Room { terms: terms.decode()?, progress, members }))
}

fn put_head(write: &mut Write, room: &Room, is_new: bool) {
    let expires_at = Some(room.terms.expires_at);
    let mut pages: Vec<_> = room.members.iter().map(|member| page_of(member.admission)).collect();
    pages.dedup();
    write.put_json(HEAD, &Head { progress: room.progress.clone(), pages }, expires_at);
    if is_new {
        write.put_json(TERMS, &room.terms, expires_at);
    }
}

fn put_changes(write: &mut Write, room: &Room, changes: Vec<Change>) {
    let expires_at = Some(room.terms.expires_at);
    let mut touched_pages = BTreeSet::new();
    for change in changes {
        match change {
            Change::Seated(admission, receipt) => {
                write.put(receipt_key(admission), receipt.bytes().clone(), expires_at);
                touched_pages.insert(page_of(admission));
            }
            Change::Unseated(admission) => {
                write.delete(receipt_key(admission));
                touched_pages.insert(page_of(admission));
            }
            Change::Remembered(wallet, past) => write.put_json(past_key(wallet), &past, expires_at),
        }
    }
    for page in touched_pages {
        let start_of = |page| room.members.partition_point(|it| page_of(it.admission) < page);
        match &room.members[start_of(page)..start_of(page + 1)] {
            [] => write.delete(page_key(page)),
            members => write.put_json(page_key(page), &members, expires_at),
        }
    }
}

pub fn partition(id: SessionId) -> Partition {
    Partition::durable(format!("room:{id}"))
}

fn page_of(admission: Admission) -> u64 {
    admission.0 / ADMISSIONS_PER_PAGE
}

fn page_key(page: u64) -> String {
    format!("members:{page}")
}

fn receipt_key(admission: Admission) -> String {
    format!("receipt:{}", admission.0)
}

fn past_key(wallet: Wallet) -> String {
    format!("past:{wallet}")
}
