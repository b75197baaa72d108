//! A room's events in the store. Each is written in the same write as the change that it tells of.

use std::sync::Arc;

use serde::Deserialize;

use crate::{
    gate::rooms::partition,
    primitives::{Timestamp, json},
    room::{Event, EventKind, SessionId},
    store::{Record, Store, StoreError, Write},
};

const EVENTS_PER_READ: u64 = 64;

#[derive(Clone)]
pub struct Logged {
    pub epoch: u64,
    pub kind: EventKind,
    pub json: Arc<str>,
}

impl From<&Event> for Logged {
    fn from(event: &Event) -> Self {
        let json = String::from_utf8_lossy(&json::to_vec(event)).into();
        Self { epoch: event.epoch, kind: event.kind, json }
    }
}

pub fn put(write: &mut Write, event: &Event, room_ends: Timestamp) {
    write.put_json(key(event.epoch), event, Some(room_ends));
}

/// Some of the events that follow `epoch`, in order. None, if that was the latest.
pub async fn after(store: &Store, id: SessionId, epoch: u64) -> Result<Vec<Logged>, StoreError> {
    #[derive(Deserialize)]
    struct Label {
        event: EventKind,
        epoch: u64,
    }
    let (partition, next) = (partition(id), epoch.saturating_add(1));
    // Most looks find nothing.
    if store.get(&partition, &key(next)).await?.is_none() {
        return Ok(Vec::new());
    }
    let keys: Vec<_> = (next..next + EVENTS_PER_READ).map(key).collect();
    let logged = |record: Record| {
        let Label { event: kind, epoch } = record.decode()?;
        Ok(Logged { epoch, kind, json: String::from_utf8_lossy(&record.value).into() })
    };
    store.get_many(&partition, &keys).await?.into_iter().map_while(|it| it.map(logged)).collect()
}

fn key(epoch: u64) -> String {
    format!("event:{epoch}")
}
