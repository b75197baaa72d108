use bytes::Bytes;
use serde::Serialize;

use super::Partition;
use crate::primitives::{Timestamp, json};

/// Names the write that last set a record.
///
/// It is random rather than counted, so a record that is deleted and made again never repeats a
/// version, and a writer that lost its reply can recognise its own work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Version(pub(super) i64);

/// Changes to one partition, made all together if every expectation holds, and else not at all.
#[derive(Debug)]
pub struct Write {
    pub partition: Partition,
    version: Version,
    pub expects: Vec<(String, Option<Version>)>,
    pub puts: Vec<Stored>,
    /// Applied after the puts.
    pub deletes: Vec<String>,
    pub appends: Vec<Bytes>,
    pub schedules: Vec<(String, Timestamp)>,
    pub finishes: Option<String>,
}

#[derive(Debug)]
pub struct Stored {
    pub key: String,
    pub value: Bytes,
    pub expires_at: Option<Timestamp>,
}

impl Write {
    pub fn to(partition: Partition) -> Self {
        Self {
            partition,
            version: Version(rand::random()),
            expects: Vec::new(),
            puts: Vec::new(),
            deletes: Vec::new(),
            appends: Vec::new(),
            schedules: Vec::new(),
            finishes: None,
        }
    }

    /// Whether it would change no record and no log.
    pub fn is_empty(&self) -> bool {
        self.puts.is_empty() && self.deletes.is_empty() && self.appends.is_empty()
    }

    /// The version of every record that this write puts.
    pub fn version(&self) -> Version {
        self.version
    }

    /// `None` expects that there is no such record.
    pub fn expect(&mut self, key: impl Into<String>, version: Option<Version>) {
        self.expects.push((key.into(), version));
    }

    pub fn put(&mut self, key: impl Into<String>, value: Bytes, expires_at: Option<Timestamp>) {
        self.puts.push(Stored { key: key.into(), value, expires_at });
    }

    pub fn put_json(
        &mut self,
        key: impl Into<String>,
        value: &impl Serialize,
        expires_at: Option<Timestamp>,
    ) {
        self.put(key, json::to_vec(value).into(), expires_at);
    }

    pub fn delete(&mut self, key: impl Into<String>) {
        self.deletes.push(key.into());
    }

    /// Adds an entry to the partition's log, which is kept for good.
    pub fn append(&mut self, entry: &impl Serialize) {
        self.appends.push(json::to_vec(entry).into());
    }

    /// Lists work to fall due, or moves it. The list is outside the partition, so this takes
    /// effect first, and even if the write is then refused: work is never lost, but may be void.
    pub fn schedule(&mut self, item: String, due_at: Timestamp) {
        self.schedules.push((item, due_at));
    }

    /// Takes work off the list, last, and only if the write was made.
    pub fn finish(&mut self, item: String) {
        self.finishes = Some(item);
    }
}
