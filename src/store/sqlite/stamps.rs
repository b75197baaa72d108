//! Telling, without a read, that a partition has not changed. That takes being its only writer.

use std::{
    hash::{BuildHasher, RandomState},
    sync::atomic::{AtomicU64, Ordering::SeqCst},
};

use crate::store::{Partition, Stamp};

const SLOTS: usize = 1 << 16;

/// Partitions share slots. A slot's count is odd while a commit touches it, and never repeats.
pub struct Stamps {
    slots: Box<[AtomicU64]>,
    hasher: RandomState,
}

impl Default for Stamps {
    fn default() -> Self {
        Self { slots: (0..SLOTS).map(|_| AtomicU64::new(0)).collect(), hasher: RandomState::new() }
    }
}

impl Stamps {
    pub fn of(&self, partition: &Partition) -> Option<Stamp> {
        Some(self.slot(partition).load(SeqCst)).filter(|count| count % 2 == 0).map(Stamp)
    }

    /// For the writer's thread alone.
    pub fn around<'a, T>(
        &self,
        touched: impl Iterator<Item = &'a Partition>,
        commit: impl FnOnce() -> T,
    ) -> T {
        let slots = touched.map(|partition| self.slot(partition));
        let opened: Vec<_> = slots.filter(|slot| slot.fetch_or(1, SeqCst) % 2 == 0).collect();
        let outcome = commit();
        opened.iter().for_each(|slot| _ = slot.fetch_add(1, SeqCst));
        outcome
    }

    fn slot(&self, partition: &Partition) -> &AtomicU64 {
        &self.slots[self.hasher.hash_one(partition) as usize % SLOTS]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_none_during_a_commit_and_a_new_one_after_it() {
        let (stamps, room) = (Stamps::default(), Partition::durable("room".into()));
        let before = stamps.of(&room).unwrap();
        assert_eq!(stamps.around([&room, &room].into_iter(), || stamps.of(&room)), None);
        assert_ne!(stamps.of(&room).unwrap(), before);
    }
}
