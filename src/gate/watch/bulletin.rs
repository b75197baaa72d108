//! What the replica that watches tells the others, for their doors and their answers.

use std::{collections::HashMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Pause, PauseReason, health::SILENCE};
use crate::{
    primitives::Timestamp,
    room::SessionId,
    store::{Partition, Store, StoreError, Write},
};

const KEY: &str = "latest";
const LIFETIME: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub struct Bulletin {
    pub at: Timestamp,
    /// All other rooms are being watched.
    pub paused: HashMap<SessionId, Pause>,
}

impl Bulletin {
    pub async fn read(store: &Store) -> Result<Option<Self>, StoreError> {
        store.get(&partition(), KEY).await?.map(|record| record.decode()).transpose()
    }

    pub async fn post(&self, store: &Store) -> Result<(), StoreError> {
        let mut write = Write::to(partition());
        write.put_json(KEY, self, Some(self.at + LIFETIME));
        store.commit(write).await.map(drop)
    }

    pub fn pause(&self, room: SessionId, now: Timestamp) -> Option<Pause> {
        let unattended = Pause { reason: PauseReason::Unattended, since: Some(self.at) };
        self.paused.get(&room).copied().or((self.at + SILENCE < now).then_some(unattended))
    }
}

fn partition() -> Partition {
    Partition::volatile("bulletin".into())
}
