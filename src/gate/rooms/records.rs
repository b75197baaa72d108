//! How a room is laid out in records, which `migrations/README.md` lists. Members are kept in pages
//! and receipts one to a record, so a join writes as little in a large room as in a small one.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    gate::events::log,
    primitives::{LinkedWallet, Timestamp, Wallet},
    room::{Admission, Change, Member, Progress, Room, SessionId},
    store::{Partition, Record, StoreError, Write},
};

const PARTITION_PREFIX: &str = "room:";
pub const HEAD: &str = "head";
/// The prefix of a room's partition, and the key that every room has.
pub const ROOMS: (&str, &str) = (PARTITION_PREFIX, HEAD);
pub const TERMS: &str = "terms";
const ADMISSIONS_PER_PAGE: u64 = 16;

/// Strangers can be refused without end, so a refusal is remembered only for as long as an older
/// verdict could still arrive.
const REFUSAL_MEMORY: Duration = Duration::from_hours(1);

#[derive(Serialize, Deserialize)]
pub struct Head {
    #[serde(flatten)]
    pub progress: Progress,
    /// The pages that have members.
    pub pages: Vec<u64>,
}

/// The head's. With `pages`, then those of the records that [`assemble`] takes.
pub fn room_keys(pages: Option<&[u64]>) -> Vec<String> {
    let mut keys = vec![HEAD.into()];
    if let Some(pages) = pages {
        keys.push(TERMS.into());
        keys.extend(pages.iter().copied().map(page_key));
    }
    keys
}

/// `records` are the terms and then the pages. They expire together, but not in the same instant.
pub fn assemble(
    progress: Progress,
    records: Vec<Option<Record>>,
) -> Result<Option<Room>, StoreError> {
    let records: Option<Vec<Record>> = records.into_iter().collect();
    let Some([terms, pages @ ..]) = records.as_deref() else { return Ok(None) };
    let mut members = Vec::new();
    for page in pages {
        members.extend(page.decode::<Vec<Arc<Member>>>()?);
    }
    Ok(Some(Room { terms: terms.decode()?, progress, members }))
}

pub fn put_head(write: &mut Write, room: &Room, is_new: bool) {
    let expires_at = Some(room.terms.expires_at);
    let mut pages: Vec<_> = room.members.iter().map(|member| page_of(member.admission)).collect();
    pages.dedup();
    write.put_json(HEAD, &Head { progress: room.progress.clone(), pages }, expires_at);
    if is_new {
        write.put_json(TERMS, &room.terms, expires_at);
    }
}

pub fn put_changes(write: &mut Write, room: &Room, changes: Vec<Change>, now: Timestamp) {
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
            Change::Happened(event) => log::put(write, &event, room.terms.expires_at),
            Change::Banned(linked) => write.put(ban_key(linked), Default::default(), expires_at),
            Change::Remembered(wallet, past) => {
                let brief = past.last_admission.is_none().then_some(now + REFUSAL_MEMORY);
                write.put_json(past_key(wallet), &past, brief.into_iter().chain(expires_at).min());
            }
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
    Partition::durable(format!("{PARTITION_PREFIX}{id}"))
}

fn page_of(admission: Admission) -> u64 {
    admission.0 / ADMISSIONS_PER_PAGE
}

fn page_key(page: u64) -> String {
    format!("members:{page}")
}

pub fn receipt_key(admission: Admission) -> String {
    format!("receipt:{}", admission.0)
}

pub fn past_key(wallet: Wallet) -> String {
    format!("past:{wallet}")
}

pub fn ban_key(wallet: LinkedWallet) -> String {
    format!("ban:{wallet}")
}
