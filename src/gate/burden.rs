//! The bounds on what one process takes on.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Gate, GateError, Limits, limits::WINDOW};
use crate::primitives::Timestamp;

const MEMBERS_PER_PLACE: usize = 4;

pub(super) struct Burden {
    checks: Arc<Semaphore>,
    most_for_one: usize,
    /// Kicks, leaves and passes have places of their own, so that checks cannot keep them waiting.
    free_calls: Arc<Semaphore>,
    /// What unsigned callers have made it store or ask of a chain, and when that minute ends.
    unsigned: Mutex<(u64, Timestamp)>,
}

#[derive(Debug, Clone, Copy)]
pub struct Load {
    pub checks: usize,
    pub listeners: usize,
    pub watched_rooms: usize,
    pub paused_rooms: usize,
    pub calls_in_recovery: usize,
}

impl Burden {
    pub fn new(limits: &Limits) -> Self {
        let places = || Arc::new(Semaphore::new(limits.max_checks.min(Semaphore::MAX_PERMITS)));
        Self {
            checks: places(),
            most_for_one: limits.max_checks.saturating_sub(1) / 2,
            free_calls: places(),
            unsigned: Mutex::new((0, Timestamp::from_secs(0))),
        }
    }

    pub fn place_for(&self, is_check: bool) -> Result<OwnedSemaphorePermit, GateError> {
        let places = if is_check { &self.checks } else { &self.free_calls };
        places.clone().try_acquire_owned().map_err(|_| GateError::Overloaded)
    }

    /// A re-verify holds every member's receipt at once, so a large one counts as many checks.
    pub fn places_for_members(&self, members: usize) -> Result<OwnedSemaphorePermit, GateError> {
        let places = (members / MEMBERS_PER_PLACE).min(self.most_for_one);
        self.checks.clone().try_acquire_many_owned(places as u32).map_err(|_| GateError::Overloaded)
    }

    /// Gives the minute's total.
    pub fn add_unsigned(&self, calls: u64, now: Timestamp) -> u64 {
        let mut window = self.unsigned.lock();
        *window = if now < window.1 { (window.0 + calls, window.1) } else { (calls, now + WINDOW) };
        window.0
    }
}

impl Gate {
    pub fn load(&self) -> Load {
        let (watched_rooms, paused) = self.watch.survey();
        Load {
            checks: self.limits.max_checks.saturating_sub(self.burden.checks.available_permits()),
            listeners: self.listeners.lock().count.total(),
            watched_rooms,
            paused_rooms: paused.len(),
            calls_in_recovery: self.leases.due_at_last_look(),
        }
    }
}
