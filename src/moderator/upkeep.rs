//! What the manager does unasked: restoring channels, following the configuration, ending channels
//! whose time is up, and closing them at a stop.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::Result;
use futures_util::{StreamExt, future::join_all, stream};
use tokio::{sync::watch, time::sleep};

use super::{Approvals, Charter, Manager, Policy, Records, RoomChannels, follow::follow};
use crate::{
    primitives::{Clock, SlimName},
    slim::{Address, Host},
};

const ROUND: Duration = Duration::from_millis(500);
const ROUNDS_PER_NONCE_SWEEP: u32 = 120;
const CLOSES_AT_ONCE: usize = 256;

/// A channel of config mode.
#[derive(Debug, Clone)]
pub struct Configured {
    pub name: SlimName,
    pub participants: Vec<SlimName>,
    pub is_encrypted: bool,
}

pub struct Parts {
    pub host: Arc<Host>,
    pub policy: Policy,
    pub approvals: Approvals,
    pub records: Records,
    pub charters: HashMap<SlimName, Charter>,
    /// With any, these are the only channels.
    pub configured: Vec<Configured>,
    pub rooms: Arc<RoomChannels>,
    pub clock: Arc<dyn Clock>,
}

impl Manager {
    pub async fn start(parts: Parts) -> Result<Arc<Self>> {
        let Parts { host, policy, approvals, records, mut charters, configured, rooms, clock } =
            parts;
        let mut restored = host.restore().await?;
        let manager = Arc::new(Self {
            host,
            policy,
            approvals,
            records,
            rooms,
            clock,
            entries: Default::default(),
            is_in_config_mode: !configured.is_empty(),
            turns: std::array::from_fn(|_| Default::default()),
            hasher: Default::default(),
        });
        for Configured { name, participants, is_encrypted } in configured {
            let charter = Charter { is_encrypted, ..Charter::default() };
            let is_as_stored = charters.remove(&name).is_some_and(|stored| stored == charter);
            if !is_as_stored {
                join_all(restored.remove(&name).iter().map(|it| it.close())).await;
                manager.records.set_charter(&name, Some(&charter)).await?;
            }
            let channel = manager.insert(name.clone(), charter, restored.remove(&name));
            let wanted = watch::Sender::new(participants.into_iter().map(Address::from).collect());
            tokio::spawn(async move { follow(channel, wanted.subscribe()).await });
        }
        for (name, charter) in charters {
            if manager.is_in_config_mode {
                tracing::warn!(channel = %name, "a stored channel is not in the configuration, and is deleted");
                manager.records.set_charter(&name, None).await?;
            } else {
                manager.insert(name.clone(), charter, restored.remove(&name));
            }
        }
        // A stop came between erasing these and closing them.
        join_all(restored.values().map(|channel| channel.close())).await;
        Ok(manager)
    }

    /// Runs for as long as the manager does.
    pub async fn keep_up(self: Arc<Self>) {
        for round in (0..ROUNDS_PER_NONCE_SWEEP).cycle() {
            sleep(ROUND).await;
            let now = self.now();
            let expired: Vec<_> = {
                let entries = self.entries.lock();
                let expired = entries.by_expiry.iter().take_while(|(at, _)| *at <= now);
                expired.map(|(_, name)| name.clone()).collect()
            };
            self.end(expired, |manager, name| manager.live(name).is_none()).await;
            if round == 0 {
                let manager = self.clone();
                tokio::task::spawn_blocking(move || manager.records.forget_lapsed_nonces(now));
            }
        }
    }

    pub async fn delete_all(&self) {
        let names = self.entries.lock().by_name.keys().cloned().collect();
        self.end(names, |_, _| true).await;
    }

    async fn end(&self, names: Vec<SlimName>, is_due: fn(&Self, &SlimName) -> bool) {
        let end = |name| async move {
            let _turn = self.turn(Some(&name)).await;
            // A failure is logged, and an expired channel is tried again.
            if is_due(self, &name)
                && let Ok(Some(entry)) = self.erase(&name).await
            {
                entry.channel.close().await;
            }
        };
        stream::iter(names).for_each_concurrent(CLOSES_AT_ONCE, end).await;
    }
}
