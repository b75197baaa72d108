//! The one thread that writes. Jobs that queue up during a commit share the next one, so under
//! load many answers wait for a single flush to disk.

use std::{sync::Arc, thread};

use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use tokio::sync::{mpsc, oneshot};

use super::stamps::Stamps;
use crate::{
    primitives::{Clock, Timestamp},
    store::{StoreError, Version, Write},
};

const MAX_JOBS_PER_COMMIT: usize = 256;
const MAX_QUEUED_JOBS: usize = 4096;
/// Small enough that writes behind a sweep wait only milliseconds.
const MAX_ROWS_PER_SWEEP: usize = 256;

pub enum Job {
    /// Answers whether the write was made.
    Write(Arc<Write>),
    /// Answers whether more may be left.
    DeleteSomeExpired,
}

type Queued = (Job, oneshot::Sender<Result<bool, StoreError>>);

pub struct Writer(mpsc::Sender<Queued>);

impl Writer {
    /// The thread ends when the `Writer` is dropped.
    pub fn start(mut db: Connection, stamps: Arc<Stamps>, clock: Arc<dyn Clock>) -> Self {
        let (sender, mut queue) = mpsc::channel::<Queued>(MAX_QUEUED_JOBS);
        thread::spawn(move || {
            let (mut batch, mut changes_at_last_wipe) = (Vec::new(), 0);
            while queue.blocking_recv_many(&mut batch, MAX_JOBS_PER_COMMIT) > 0 {
                let touched = batch.iter().filter_map(|(job, _)| {
                    if let Job::Write(it) = job { Some(&it.partition) } else { None }
                });
                let answers = stamps
                    .around(touched, || commit(&mut db, &batch, clock.now()))
                    .map_err(StoreError::from);
                let has_swept = batch.iter().any(|(job, _)| matches!(job, Job::DeleteSomeExpired));
                if has_swept && db.total_changes() != changes_at_last_wipe && wipe_journal(&db) {
                    changes_at_last_wipe = db.total_changes();
                }
                for (index, (_, reply)) in batch.drain(..).enumerate() {
                    let answer = answers.as_ref().map(|all| all[index]).map_err(Clone::clone);
                    reply.send(answer).ok();
                }
            }
        });
        Self(sender)
    }

    pub async fn run(&self, job: Job) -> Result<bool, StoreError> {
        let stopped = || StoreError::Failed("the writer has stopped".into());
        let (reply, answer) = oneshot::channel();
        self.0.send((job, reply)).await.map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }
}

/// What has been deleted lingers in the write-ahead log until that is emptied.
fn wipe_journal(db: &Connection) -> bool {
    db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0)) == Ok(0)
}

fn commit(db: &mut Connection, batch: &[Queued], now: Timestamp) -> rusqlite::Result<Vec<bool>> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let answers = batch
        .iter()
        .map(|(job, _)| match job {
            Job::Write(write) => apply(&transaction, write, now),
            Job::DeleteSomeExpired => delete_some_expired(&transaction, now),
        })
        .collect::<Result<_, _>>()?;
    transaction.commit()?;
    Ok(answers)
}

fn apply(db: &Connection, write: &Write, now: Timestamp) -> rusqlite::Result<bool> {
    let partition = &write.partition.name;
    for (item, due_at) in &write.schedules {
        db.prepare_cached("INSERT OR REPLACE INTO due (item, due_at) VALUES (?1, ?2)")?
            .execute(params![item, due_at.millis()])?;
    }
    for (key, expected) in &write.expects {
        let found = db
            .prepare_cached(
                "SELECT version FROM records
                 WHERE partition = ?1 AND key = ?2 AND (expires_at IS NULL OR expires_at > ?3)",
            )?
            .query_row(params![partition, key, now.millis()], |row| row.get(0).map(Version))
            .optional()?;
        if found != *expected {
            return Ok(false);
        }
    }
    for put in &write.puts {
        let expires_at = put.expires_at.map(Timestamp::millis);
        db.prepare_cached(
            "INSERT INTO records (partition, key, version, expires_at, value)
             VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT DO UPDATE SET version = ?3, expires_at = ?4, value = ?5",
        )?
        .execute(params![
            partition,
            put.key,
            write.version().0,
            expires_at,
            &put.value[..]
        ])?;
    }
    for key in &write.deletes {
        db.prepare_cached("DELETE FROM records WHERE partition = ?1 AND key = ?2")?
            .execute([partition, key])?;
    }
    for entry in &write.appends {
        db.prepare_cached(
            "INSERT INTO log (partition, position, value)
             VALUES (?1, coalesce((SELECT max(position) FROM log WHERE partition = ?1) + 1, 0), ?2)",
        )?
        .execute(params![partition, &entry[..]])?;
    }
    if let Some(item) = &write.finishes {
        db.prepare_cached("DELETE FROM due WHERE item = ?1")?.execute([item])?;
    }
    Ok(true)
}

fn delete_some_expired(db: &Connection, now: Timestamp) -> rusqlite::Result<bool> {
    let deleted = db
        .prepare_cached(
            "DELETE FROM records
             WHERE rowid IN (SELECT rowid FROM records WHERE expires_at <= ?1 LIMIT ?2)",
        )?
        .execute(params![now.millis(), MAX_ROWS_PER_SWEEP])?;
    Ok(deleted == MAX_ROWS_PER_SWEEP)
}
