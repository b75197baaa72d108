//! Lists of the rooms that need work in the background, by which any replica finds them. A room is
//! listed before it is opened and unlisted after it has ended, so an entry may be void, but is
//! never missing.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use tokio::{sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{Gate, rooms};
use crate::{
    primitives::{Timestamp, json},
    room::{Room, SessionId, Step},
    store::{MAX_WRITE_ATTEMPTS, Partition, Record, Store, StoreError, Write},
};

const PAGES: u8 = 64;
/// How soon other replicas' rooms and members are noticed, and failed work is tried again.
pub(super) const ROUND: Duration = Duration::from_secs(1);
/// Between two looks for a room that has only just been listed.
const MOMENT: Duration = Duration::from_millis(10);
/// A listed room that has not appeared by now has ended, or never opened.
const OPENING_TIME: Duration = Duration::from_mins(5);

/// Each room, and when it was listed.
type Page = BTreeMap<SessionId, Timestamp>;

#[derive(Debug, Clone, Copy)]
pub enum Listing {
    Watched,
    WithChannel,
}

impl Listing {
    fn partition(self) -> Partition {
        let name = match self {
            Self::Watched => "watch",
            Self::WithChannel => "channels",
        };
        Partition::durable(name.into())
    }

    async fn read(self, store: &Store) -> Result<Page, StoreError> {
        let keys: Vec<_> = (0..PAGES).map(page_key).collect();
        let mut listed = Page::new();
        for record in store.get_many(&self.partition(), &keys).await?.into_iter().flatten() {
            listed.extend(record.decode::<Page>()?);
        }
        Ok(listed)
    }

    /// `None` takes the room off the list.
    async fn set(
        self,
        store: &Store,
        id: SessionId,
        at: Option<Timestamp>,
    ) -> Result<(), StoreError> {
        let key = page_key(json::canonical_hash(&id)[0] % PAGES);
        let _turn = store.turn(&self.partition()).await;
        for _ in 0..MAX_WRITE_ATTEMPTS {
            let record = store.get(&self.partition(), &key).await?;
            let mut write = Write::to(self.partition());
            write.expect(&key, record.as_ref().map(|record| record.version));
            let mut page: Page = Record::decode_or_default(record)?;
            page.remove(&id);
            page.extend(at.map(|at| (id, at)));
            write.put_json(&key, &page, None);
            if store.commit(write).await? {
                return Ok(());
            }
        }
        Err(StoreError::Contended)
    }
}

fn page_key(page: u8) -> String {
    format!("rooms:{page}")
}

/// One task for each room of a listing. Dropping this stops them.
pub struct Keepers {
    gate: Arc<Gate>,
    listing: Listing,
    tasks: HashMap<SessionId, AbortOnDropHandle<()>>,
    changes: watch::Receiver<()>,
    is_opening: bool,
    /// The rooms that the last start could not load.
    pub unattended: Vec<SessionId>,
}

impl Keepers {
    pub fn new(gate: Arc<Gate>, listing: Listing) -> Self {
        let changes = gate.store.changes(&listing.partition());
        Self {
            gate,
            listing,
            tasks: HashMap::new(),
            changes,
            is_opening: false,
            unattended: Vec::new(),
        }
    }

    /// Gives each room that has no task the one that `keep` makes, which ends only with the room.
    pub async fn start<F>(&mut self, mut keep: impl FnMut(Arc<Room>) -> F) -> Result<(), StoreError>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.tasks.retain(|_, task| !task.is_finished());
        self.is_opening = false;
        self.unattended.clear();
        let (listing, store) = (self.listing, &self.gate.store);
        for (id, listed_at) in listing.read(store).await? {
            if self.tasks.contains_key(&id) {
                continue;
            }
            let age = self.gate.clock.now().since(listed_at);
            match self.gate.room(id).await {
                Ok(Some(room)) => {
                    let (keeping, store) = (keep(room), store.clone());
                    let task = tokio::spawn(async move {
                        keeping.await;
                        // If this fails, the entry is found void later.
                        listing.set(&store, id, None).await.ok();
                    });
                    self.tasks.insert(id, AbortOnDropHandle::new(task));
                }
                Ok(None) if age > OPENING_TIME => listing.set(store, id, None).await?,
                Ok(None) => self.is_opening |= age < ROUND,
                Err(error) => {
                    tracing::error!(%error, ?listing, "a listed room could not be loaded");
                    self.unattended.push(id);
                }
            }
        }
        Ok(())
    }

    /// Until there may be another room to start.
    pub async fn rest(&mut self) {
        timeout(if self.is_opening { MOMENT } else { ROUND }, self.changes.changed()).await.ok();
    }
}

impl Gate {
    /// To be called before a step is published.
    pub(super) async fn list_if_opening(&self, step: &Step) -> Result<(), StoreError> {
        let Step::Open { terms, verdict, .. } = step else { return Ok(()) };
        let needs =
            [(Listing::Watched, terms.watch), (Listing::WithChannel, terms.slim_channel.is_some())];
        for (listing, is_needed) in needs {
            if is_needed && terms.are_satisfied_by(verdict) {
                listing.set(&self.store, terms.channel.session(), Some(self.clock.now())).await?;
            }
        }
        Ok(())
    }

    /// Shows the room to `see` whenever it may have changed, and ends with it.
    pub async fn track_room(&self, id: SessionId, mut see: impl FnMut(Arc<Room>)) {
        let mut changes = self.store.changes(&rooms::partition(id));
        loop {
            match self.room(id).await {
                Ok(Some(room)) => see(room),
                Ok(None) => return,
                Err(_) => {}
            }
            timeout(ROUND, changes.changed()).await.ok();
        }
    }
}
