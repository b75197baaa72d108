//! Carrying a store to another, or to safety, as JSON Lines. `migrations/README.md` has the format.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write as _},
    path::Path,
};

use alloy::primitives::B256;
use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use tokio::sync::mpsc;

use crate::{
    billing::Ledger,
    gate::ROOMS,
    primitives::{Timestamp, json},
    store::{FORMAT_VERSION, Partition, Record, Snapshot, Store, StoreError, Write},
};

const ENTRIES_PER_READ: u64 = 1000;
const PARTITIONS_AT_ONCE: usize = 64;
/// While it exists, the store holds a part of the file whose hash it has.
const IMPORTING: &str = "importing";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Line {
    Anteroom {
        format: u32,
        at: Timestamp,
    },
    Partition(String),
    Record {
        key: String,
        value: String,
        expires_at: Option<Timestamp>,
    },
    Entry(String),
    /// Of all lines before it.
    Sha256(B256),
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub accounts: u64,
    pub rooms: u64,
}

impl Tally {
    fn add(&mut self, partition: &str, key: &str) {
        let is = |(prefix, its_key): (&str, &str)| partition.starts_with(prefix) && key == its_key;
        self.accounts += u64::from(is(Ledger::ACCOUNTS));
        self.rooms += u64::from(is(ROOMS));
    }
}

/// The file appears whole or not at all, with mode 600.
pub async fn export(store: &Store, path: &Path, now: Timestamp) -> Result<Tally> {
    ensure_whole(store).await?;
    ensure!(!path.exists(), "it exists already, and is not overwritten");
    let file = NamedTempFile::new_in(std::path::absolute(path)?.with_file_name(""))?;
    let (mut out, mut hash, mut tally) =
        (BufWriter::new(file.as_file()), Sha256::new(), Tally::default());
    let mut put = |line: Line| {
        let text = json::to_vec(&line);
        hash.update(&text);
        out.write_all(&text).and_then(|()| out.write_all(b"\n"))
    };
    put(Line::Anteroom { format: FORMAT_VERSION, at: now })?;

    let (sender, mut snapshots) = mpsc::channel(PARTITIONS_AT_ONCE);
    let write_all = async {
        while let Some(Snapshot { partition, records, log_length }) = snapshots.recv().await {
            put(Line::Partition(partition.name().into()))?;
            for record in records {
                tally.add(partition.name(), &record.key);
                let value = String::from_utf8(record.value.into())?;
                put(Line::Record { key: record.key, value, expires_at: record.expires_at })?;
            }
            for from in (0..log_length).step_by(ENTRIES_PER_READ as usize) {
                let limit = ENTRIES_PER_READ.min(log_length - from) as usize;
                for entry in store.engine().log(&partition, from, limit).await? {
                    put(Line::Entry(String::from_utf8(entry.into())?))?;
                }
            }
        }
        anyhow::Ok(())
    };
    tokio::try_join!(async { Ok(store.engine().snapshots(sender).await?) }, write_all)?;
    out.write_all(&json::to_vec(&Line::Sha256(B256::new(hash.finalize().into()))))?;
    out.write_all(b"\n")?;
    out.into_inner().map_err(|it| it.into_error())?.sync_all()?;
    file.persist_noclobber(path)?;
    Ok(tally)
}

/// Into a store that has no money and no rooms. If it is cut short, the same command goes on.
pub async fn import(store: &Store, mut export: impl Read, now: Timestamp) -> Result<Tally> {
    // It is read twice, which a pipe does not allow, and must be the same both times.
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut export, &mut copy)?;
    let (hash, tally) = check(&copy)?;
    let begun = store.get(&own_partition(), IMPORTING).await?;
    match begun.as_ref().map(Record::decode::<B256>).transpose()? {
        Some(other) => ensure!(other == hash, "the store holds a part of another file"),
        None => {
            for (prefix, key) in [Ledger::ACCOUNTS, ROOMS] {
                let is_empty = store.engine().scan(prefix, key).await?.is_empty();
                ensure!(
                    is_empty,
                    "the store has accounts or rooms already: import into an empty one"
                );
            }
        }
    }
    let mut begin = Write::to(own_partition());
    begin.put_json(IMPORTING, &hash, None);
    store.commit(begin).await?;

    let commit = |write: Result<Write>| async { anyhow::Ok(store.commit(write?).await?) };
    let commits = stream::iter(writes(lines(&copy)?, now)).map(commit);
    commits.buffer_unordered(PARTITIONS_AT_ONCE).try_for_each(async |_| Ok(())).await?;
    let mut end = Write::to(own_partition());
    end.delete(IMPORTING);
    store.commit(end).await?;
    Ok(tally)
}

/// A service on half a ledger would take a spent payment again.
pub async fn ensure_whole(store: &Store) -> Result<(), StoreError> {
    match store.get(&own_partition(), IMPORTING).await? {
        Some(_) => Err(StoreError::Unfit("an import into it was cut short: run it again".into())),
        None => Ok(()),
    }
}

fn own_partition() -> Partition {
    Partition::durable("import".into())
}

/// Reads the whole file before anything is written.
fn check(file: &File) -> Result<(B256, Tally)> {
    let (mut hash, mut tally, mut partition) = (Sha256::new(), Tally::default(), String::new());
    let mut lines = lines(file)?;
    while let Some(line) = lines.next().transpose()? {
        match &line {
            Line::Anteroom { format, .. } if *format > FORMAT_VERSION => {
                bail!("a later Anteroom wrote it: upgrade this one")
            }
            Line::Partition(name) => partition.clone_from(name),
            Line::Record { key, .. } => tally.add(&partition, key),
            Line::Sha256(stated) => {
                let is_intact = *stated == hash.finalize()[..] && lines.next().is_none();
                ensure!(is_intact, "it has been changed since it was exported");
                return Ok((*stated, tally));
            }
            Line::Anteroom { .. } | Line::Entry(_) => {}
        }
        hash.update(json::to_vec(&line));
    }
    bail!("it is cut short: its last line is missing")
}

fn lines(mut file: &File) -> Result<impl Iterator<Item = Result<Line>>> {
    file.rewind()?;
    let parse = |(at, text): (usize, io::Result<String>)| {
        let line =
            text.ok().and_then(|it| serde_json::from_str(it.trim_start_matches('\u{feff}')).ok());
        line.with_context(|| {
            format!(
                "line {} is no line of an export: the file is cut short, compressed or rewritten",
                at + 1
            )
        })
    };
    let lines = BufReader::new(file).lines().enumerate();
    Ok(lines.filter(|(_, text)| !text.as_ref().is_ok_and(|it| it.trim().is_empty())).map(parse))
}

/// One write for each partition. One with a log is refused if it has been made before.
fn writes(
    lines: impl Iterator<Item = Result<Line>>,
    now: Timestamp,
) -> impl Iterator<Item = Result<Write>> {
    let mut current: Option<Write> = None;
    lines.filter_map(move |line| match (line, &mut current) {
        (Err(error), _) => Some(Err(error)),
        (Ok(Line::Partition(name)), _) => {
            current.replace(Write::to(Partition::durable(name))).map(Ok)
        }
        (Ok(Line::Sha256(_)), _) => current.take().map(Ok),
        (Ok(Line::Record { key, value, expires_at }), Some(write))
            if expires_at.is_none_or(|end| now < end) =>
        {
            if let Some(item) = Ledger::due_item_of(&write.partition, &key) {
                write.schedule(item, now);
            }
            write.put(key, value.into(), expires_at);
            None
        }
        (Ok(Line::Entry(entry)), Some(write)) => {
            if write.appends.is_empty() {
                let (_, account) = Ledger::ACCOUNTS;
                write.expect(account, None);
            }
            write.appends.push(entry.into());
            None
        }
        _ => None,
    })
}
