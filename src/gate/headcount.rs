//! How many of a bounded number of places are taken, and by whom.

use std::collections::HashMap;

use super::Requester;

#[derive(Default)]
pub(crate) struct Headcount {
    total: usize,
    by_requester: HashMap<Requester, usize>,
}

impl Headcount {
    pub fn total(&self) -> usize {
        self.total
    }

    pub fn has_its_share(&self, requester: Requester, places: usize) -> bool {
        self.by_requester.get(&requester).copied().unwrap_or_default()
            >= places.div_ceil(Requester::SHARES)
    }

    pub fn enter(&mut self, requester: Requester) {
        self.total += 1;
        *self.by_requester.entry(requester).or_default() += 1;
    }

    pub fn leave(&mut self, requester: Requester) {
        self.total -= 1;
        match self.by_requester.get_mut(&requester) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.by_requester.remove(&requester)),
        }
    }
}
