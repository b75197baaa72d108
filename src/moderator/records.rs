//! What the manager remembers: each channel's charter, and the nonces that have been spent.
//! With persistence, each is on disk before it counts. `migrations/README.md` lists the records.

use std::collections::{BTreeMap, HashMap};

use alloy::primitives::B256;
use anyhow::{Context, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use slim_persistence::SlimKvStore;

use super::{Document, Refusal};
use crate::{
    primitives::{SlimName, json},
    slim::SlimError,
};

const FORMAT: (&str, &[u8]) = ("format", b"1");
const CHARTERS: &str = "channel:";
const NONCES: &str = "nonce:";
/// Anyone can sign with a key of its own, so without a bound anyone could fill the memory.
const MAX_NONCES: usize = 1_000_000;
/// Past that, a channel that exists can still have this many, so a flood stops nobody else's removal.
const RESERVED_NONCES: usize = 64;

/// What a channel was created with. It never changes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Charter {
    pub is_encrypted: bool,
    pub owner: Option<String>,
    pub callback: Option<SlimName>,
    /// In Unix seconds.
    pub expires_at: Option<u64>,
}

pub struct Records {
    disk: Option<SlimKvStore>,
    /// Half a hash of a channel's name, then half a hash of a nonce, and the document's `not_after`.
    nonces: Mutex<BTreeMap<B256, u64>>,
}

impl Records {
    pub fn open(disk: Option<SlimKvStore>) -> anyhow::Result<(Self, HashMap<SlimName, Charter>)> {
        let (mut charters, mut nonces) = (HashMap::new(), BTreeMap::new());
        if let Some(disk) = &disk {
            let format = disk
                .get(FORMAT.0)
                .context("the passphrase is not the one that it was made with")?;
            ensure!(format.is_none_or(|it| it == FORMAT.1), "a later Anteroom wrote it: upgrade");
            disk.put(FORMAT.0, FORMAT.1)?;
            for (key, value) in disk.list_prefix(CHARTERS)? {
                let name = key[CHARTERS.len()..].parse().map_err(anyhow::Error::msg)?;
                charters.insert(name, serde_json::from_slice(&value)?);
            }
            for (key, value) in disk.list_prefix(NONCES)? {
                nonces.insert(key[NONCES.len()..].parse()?, serde_json::from_slice(&value)?);
            }
        }
        Ok((Self { disk, nonces: Mutex::new(nonces) }, charters))
    }

    /// `None` erases it.
    pub async fn set_charter(
        &self,
        name: &SlimName,
        charter: Option<&Charter>,
    ) -> Result<(), Refusal> {
        self.write(format!("{CHARTERS}{name}"), charter.map(json::to_vec)).await.map_err(|error| {
            tracing::error!(channel = %name, %error, "a channel's record could not be written");
            Refusal::NotRecorded(name.to_string())
        })
    }

    /// All three kinds of document share one pool for each channel name.
    pub async fn spend(
        &self,
        document: Document,
        channel: &SlimName,
        (nonce, not_after): (&str, u64),
        now: u64,
    ) -> Result<(), Refusal> {
        if not_after < now {
            return Err(Refusal::Expired(document));
        }
        let [of_channel, of_nonce] =
            [channel.as_str(), nonce].map(|text| json::canonical_hash(&text));
        let key = B256::from_slice(&[&of_channel[..16], &of_nonce[..16]].concat());
        {
            let mut nonces = self.nonces.lock();
            if nonces.get(&key).is_some_and(|until| now <= *until) {
                return Err(Refusal::Used(document));
            }
            let first = B256::right_padding_from(&of_channel[..16]);
            let mut its_own = nonces.range(first..).take_while(|(it, _)| it[..16] == first[..16]);
            if nonces.len() >= MAX_NONCES
                && (matches!(document, Document::Create)
                    || its_own.nth(RESERVED_NONCES - 1).is_some())
            {
                let cause = format!("{MAX_NONCES} nonces are remembered, which is the most");
                return Err(Refusal::UseNotRecorded(document, cause));
            }
            nonces.insert(key, not_after);
        }
        self.write(format!("{NONCES}{key}"), Some(json::to_vec(&not_after))).await.map_err(
            |error| {
                self.nonces.lock().remove(&key);
                Refusal::UseNotRecorded(document, error.to_string())
            },
        )
    }

    /// Blocks. It holds the lock over each delete, or one could erase a nonce that is spent anew.
    pub fn forget_lapsed_nonces(&self, now: u64) {
        let lapsed: Vec<_> = self
            .nonces
            .lock()
            .iter()
            .filter(|(_, until)| **until < now)
            .map(|(key, _)| *key)
            .collect();
        for key in lapsed {
            let mut nonces = self.nonces.lock();
            if nonces.get(&key).is_some_and(|until| *until < now)
                && self.disk.iter().all(|disk| disk.delete(&format!("{NONCES}{key}")).is_ok())
            {
                nonces.remove(&key);
            }
        }
    }

    async fn write(&self, key: String, value: Option<Vec<u8>>) -> Result<(), SlimError> {
        let Some(disk) = self.disk.clone() else { return Ok(()) };
        let write = move || value.map_or_else(|| disk.delete(&key), |value| disk.put(&key, &value));
        tokio::task::spawn_blocking(write).await.map_err(SlimError::of)?.map_err(SlimError::of)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_flood_of_nonces_leaves_each_channel_its_reserve() {
        let flood =
            (0..MAX_NONCES).map(|it| (B256::left_padding_from(&it.to_be_bytes()), u64::MAX));
        let records = Records { disk: None, nonces: Mutex::new(flood.collect()) };
        let spend = async |document, channel: &str, nonce: usize| {
            records
                .spend(document, &channel.parse().unwrap(), (&nonce.to_string(), 9), 0)
                .await
                .is_ok()
        };
        assert!(!spend(Document::Create, "a/b/c", 0).await);
        for nonce in 0..=RESERVED_NONCES {
            assert_eq!(spend(Document::Grant, "a/b/c", nonce).await, nonce < RESERVED_NONCES);
        }
        assert!(spend(Document::Delete, "a/b/d", 0).await);
    }
}
