//! The list of watched rooms, by which every replica finds them. A room is listed before it is
//! opened and unlisted after it has ended, so an entry may be void, but is never missing.

use std::collections::BTreeMap;

use crate::{
    primitives::{Timestamp, json},
    room::SessionId,
    store::{MAX_WRITE_ATTEMPTS, Partition, Record, Store, StoreError, Write},
};

const PAGES: u8 = 64;

/// Each room, and when it was listed.
type Page = BTreeMap<SessionId, Timestamp>;

pub fn partition() -> Partition {
    Partition::durable("watch".into())
}

pub async fn read(store: &Store) -> Result<Page, StoreError> {
    let keys: Vec<_> = (0..PAGES).map(page_key).collect();
    let mut listed = Page::new();
    for record in store.get_many(&partition(), &keys).await?.into_iter().flatten() {
        listed.extend(record.decode::<Page>()?);
    }
    Ok(listed)
}

/// `None` takes the room off the list.
pub async fn set(store: &Store, id: SessionId, at: Option<Timestamp>) -> Result<(), StoreError> {
    let key = page_key(json::canonical_hash(&id)[0] % PAGES);
    let _turn = store.turn(&partition()).await;
    for _ in 0..MAX_WRITE_ATTEMPTS {
        let record = store.get(&partition(), &key).await?;
        let mut write = Write::to(partition());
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

fn page_key(page: u8) -> String {
    format!("rooms:{page}")
}
