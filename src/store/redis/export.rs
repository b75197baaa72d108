//! Reading each partition whole while others write to it.
//!
//! A scan can miss a key that comes or goes meanwhile. But every write changes a version, so a
//! partition whose versions are the same before and after a scan has been seen whole. The few that
//! differ are listed and read in one script, which holds Redis up while it goes through its keys.

use std::{collections::BTreeMap, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;

use super::{Need, Redis, SNAPSHOT, log_key, partition_of, record_key, split_record};
use crate::store::{Partition, Snapshot, StoreError, Stored};

const PARTITIONS_AT_ONCE: usize = 8;
const ONLY_VERSIONS: i64 = 7;
const WHOLE: i64 = -1;

/// The log's length, and each record's key, bytes and milliseconds to live.
type Reading = (u64, Vec<(String, Vec<u8>, i64)>);

impl Redis {
    pub(super) async fn send_snapshots(
        &self,
        to: mpsc::Sender<Snapshot>,
    ) -> Result<(), StoreError> {
        let look = |(partition, keys): (Partition, Vec<String>)| async move {
            let versions =
                versions(&self.read_partition(&partition, Some(&keys), ONLY_VERSIONS).await?);
            Ok::<_, StoreError>((partition, versions))
        };
        let looks = stream::iter(self.keys_by_partition().await?).map(look);
        let before: BTreeMap<_, _> = looks.buffered(PARTITIONS_AT_ONCE).try_collect().await?;

        let before = &before;
        let take = |(partition, keys): (Partition, Vec<String>)| async move {
            let mut reading = self.read_partition(&partition, Some(&keys), WHOLE).await?;
            if before.get(&partition) != Some(&versions(&reading)) {
                reading = self.read_partition(&partition, None, WHOLE).await?;
            }
            self.snapshot_from(partition, reading)
        };
        let mut snapshots =
            stream::iter(self.keys_by_partition().await?).map(take).buffered(PARTITIONS_AT_ONCE);
        while let Some(snapshot) = snapshots.try_next().await? {
            if to.send(snapshot).await.is_err() {
                break;
            }
        }
        Ok(())
    }

    async fn keys_by_partition(&self) -> Result<BTreeMap<Partition, Vec<String>>, StoreError> {
        let mut found = BTreeMap::<_, Vec<_>>::new();
        for key in self.keys_like("anteroom:{*}:*").await? {
            if let Some(partition) = partition_of(&key) {
                found.entry(partition).or_default().push(key);
            }
        }
        Ok(found)
    }

    /// With no `keys`, all that it has.
    async fn read_partition(
        &self,
        partition: &Partition,
        keys: Option<&[String]>,
        last_byte: i64,
    ) -> Result<Reading, StoreError> {
        let (log, pattern) =
            (log_key(partition), keys.map_or(record_key(partition, "*"), |_| String::new()));
        let keys = keys.unwrap_or_default();
        let mut script = SNAPSHOT.call(1 + keys.len());
        self.router
            .run(&log, script.arg(&log).arg(keys).arg(last_byte).arg(pattern), Need::Patience)
            .await
    }

    fn snapshot_from(
        &self,
        partition: Partition,
        (log_length, records): Reading,
    ) -> Result<Snapshot, StoreError> {
        let (prefix, now) = (record_key(&partition, "").len(), self.clock.now());
        let stored = |(key, bytes, ttl_ms): (String, Vec<u8>, i64)| {
            let expires_at = u64::try_from(ttl_ms).ok().map(|ms| now + Duration::from_millis(ms));
            Ok(Stored {
                key: key[prefix..].to_owned(),
                value: split_record(bytes)?.value,
                expires_at,
            })
        };
        let records = records.into_iter().map(stored).collect::<Result<_, StoreError>>()?;
        Ok(Snapshot { partition, records, log_length })
    }
}

/// A hash of the keys and their versions.
fn versions((_, records): &Reading) -> [u8; 32] {
    use sha2::{Digest, Sha256};
    let add = |hash: Sha256, (key, bytes, _): &(String, Vec<u8>, i64)| {
        hash.chain_update(key)
            .chain_update(bytes.get(..=ONLY_VERSIONS as usize).unwrap_or_default())
    };
    records.iter().fold(Sha256::new(), add).finalize().into()
}
