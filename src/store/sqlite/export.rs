//! Reading the whole file in one transaction, so at one instant.

use rusqlite::{Connection, Row, params};
use tokio::sync::mpsc;

use crate::{
    primitives::Timestamp,
    store::{Partition, Snapshot, Stored},
};

pub fn send_snapshots(
    db: &mut Connection,
    now: Timestamp,
    to: &mpsc::Sender<Snapshot>,
) -> rusqlite::Result<()> {
    let db = db.transaction()?;
    let mut partitions = db.prepare("SELECT DISTINCT partition FROM records ORDER BY partition")?;
    let mut records = db.prepare(
        "SELECT key, value, expires_at FROM records
         WHERE partition = ?1 AND (expires_at IS NULL OR expires_at > ?2) ORDER BY key",
    )?;
    let mut log_length =
        db.prepare("SELECT coalesce(max(position) + 1, 0) FROM log WHERE partition = ?1")?;
    let stored = |row: &Row<'_>| {
        let expires_at = row.get::<_, Option<i64>>(2)?.map(Timestamp::from_millis);
        Ok(Stored { key: row.get(0)?, value: row.get::<_, Vec<u8>>(1)?.into(), expires_at })
    };
    for name in partitions.query_map([], |row| row.get::<_, String>(0))? {
        let name = name?;
        let snapshot = Snapshot {
            records: records
                .query_map(params![name, now.millis()], stored)?
                .collect::<Result<_, _>>()?,
            log_length: log_length.query_row([&name], |row| row.get(0))?,
            partition: Partition::durable(name),
        };
        if to.blocking_send(snapshot).is_err() {
            break;
        }
    }
    Ok(())
}
