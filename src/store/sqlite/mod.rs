//! The embedded engine: one SQLite file in WAL mode.
//!
//! Reads run on the caller's thread, because one from the page cache costs less than a hand-over
//! to another thread. Callers keep each read small. Writes go through [`writer`].

mod export;
mod schema;
mod stamps;
mod writer;

use std::{fs::File, path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Params, params, types::FromSql};

use self::{
    stamps::Stamps,
    writer::{Job, Writer},
};
use super::{
    Count, Engine, Partition, Record, Snapshot, Stamp, StoreError, Tenancy, Version, Write,
    memory::Memory,
};
use crate::primitives::Clock;

pub struct Sqlite {
    file: PathBuf,
    /// Idle connections. A read never awaits, so there is at most one for each thread.
    readers: Mutex<Vec<Connection>>,
    writer: Writer,
    stamps: Arc<Stamps>,
    /// It is locked for as long as it is open.
    sole_tenancy: Option<File>,
    volatile: Memory,
    clock: Arc<dyn Clock>,
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl Sqlite {
    pub fn open(
        file: PathBuf,
        tenancy: Tenancy,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, StoreError> {
        schema::create(&file)?;
        // First, so that nothing is migrated under a running service.
        let sole_tenancy = (tenancy == Tenancy::Sole).then(|| schema::lock(&file)).transpose()?;
        let (db, stamps) = (schema::open_for_writing(&file)?, Arc::<Stamps>::default());
        Ok(Self {
            sole_tenancy,
            writer: Writer::start(db, stamps.clone(), clock.clone()),
            readers: Mutex::default(),
            volatile: Memory::default(),
            file,
            stamps,
            clock,
        })
    }

    fn with_reader<T>(
        &self,
        read: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        let idle = self.readers.lock().pop();
        let connection = idle.map_or_else(|| schema::connect(&self.file), Ok)?;
        let value = read(&connection)?;
        self.readers.lock().push(connection);
        Ok(value)
    }

    /// The library's own transaction would parse both statements each time. An error drops the
    /// connection, and the snapshot with it.
    fn with_snapshot<T>(
        &self,
        read: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        self.with_reader(|db| {
            db.prepare_cached("BEGIN")?.execute([])?;
            let value = read(db)?;
            db.prepare_cached("COMMIT")?.execute([])?;
            Ok(value)
        })
    }

    fn column<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Vec<T>, StoreError> {
        self.with_reader(|db| {
            db.prepare_cached(sql)?.query_map(params, |row| row.get(0))?.collect()
        })
    }
}

#[async_trait]
impl Engine for Sqlite {
    async fn read(
        &self,
        partition: &Partition,
        keys: &[&str],
    ) -> Result<Vec<Option<Record>>, StoreError> {
        let now = self.clock.now();
        if !partition.durable {
            return Ok(self.volatile.read(partition, keys, now));
        }
        let read = |db: &Connection| {
            let mut select = db.prepare_cached(
                "SELECT version, value FROM records
                 WHERE partition = ?1 AND key = ?2 AND (expires_at IS NULL OR expires_at > ?3)",
            )?;
            let record = |row: &rusqlite::Row<'_>| {
                let value = row.get::<_, Vec<u8>>(1)?.into();
                Ok(Record { version: Version(row.get(0)?), value })
            };
            keys.iter()
                .map(|key| select.query_row(params![partition.name, key, now.millis()], record))
                .map(OptionalExtension::optional)
                .collect()
        };
        if keys.len() > 1 { self.with_snapshot(read) } else { self.with_reader(read) }
    }

    async fn apply(&self, write: Arc<Write>) -> Result<bool, StoreError> {
        if !write.partition.durable {
            return self.volatile.apply(&write, self.clock.now());
        }
        self.writer.run(Job::Write(write)).await
    }

    async fn count(&self, counter: &str, window: Duration) -> Result<Count, StoreError> {
        self.volatile.count(counter, window, self.clock.now())
    }

    async fn log(
        &self,
        partition: &Partition,
        from: u64,
        limit: usize,
    ) -> Result<Vec<Bytes>, StoreError> {
        let entries: Vec<Vec<u8>> = self.column(
            "SELECT value FROM log WHERE partition = ?1 AND position >= ?2
             ORDER BY position LIMIT ?3",
            params![partition.name, from, limit],
        )?;
        Ok(entries.into_iter().map(Bytes::from).collect())
    }

    async fn due(&self, limit: usize) -> Result<Vec<String>, StoreError> {
        self.column(
            "SELECT item FROM due WHERE due_at <= ?1 ORDER BY due_at LIMIT ?2",
            params![self.clock.now().millis(), limit],
        )
    }

    async fn scan(&self, prefix: &str, key: &str) -> Result<Vec<Partition>, StoreError> {
        let names = self.column(
            "SELECT partition FROM records
             WHERE partition >= ?1 AND partition < ?1 || char(0x10FFFF) AND key = ?2
               AND (expires_at IS NULL OR expires_at > ?3)
             ORDER BY partition",
            params![prefix, key, self.clock.now().millis()],
        )?;
        Ok(names.into_iter().map(Partition::durable).collect())
    }

    async fn snapshots(&self, to: tokio::sync::mpsc::Sender<Snapshot>) -> Result<(), StoreError> {
        let (mut db, now) = (schema::connect(&self.file)?, self.clock.now());
        let sent = tokio::task::spawn_blocking(move || export::send_snapshots(&mut db, now, &to));
        Ok(sent.await.map_err(|error| StoreError::Failed(error.to_string()))??)
    }

    fn stamp(&self, partition: &Partition) -> Option<Stamp> {
        self.sole_tenancy.as_ref().and(self.stamps.of(partition))
    }

    async fn sweep(&self) -> Result<(), StoreError> {
        self.volatile.sweep(self.clock.now());
        while self.writer.run(Job::DeleteSomeExpired).await? {}
        Ok(())
    }
}
