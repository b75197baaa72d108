//! Rate limits, and the bounds on what one process takes on. A window starts at its first call, and
//! a caller's counter is in the store, so that replicas share it.

use std::{
    fmt,
    net::{IpAddr, Ipv6Addr},
    sync::Arc,
    time::Duration,
};

use alloy::primitives::B256;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Gate, GateError};
use crate::primitives::{Timestamp, Wallet};

const MEMBERS_PER_PLACE: usize = 4;
const WINDOW: Duration = Duration::from_secs(60);

/// A smart wallet's signature is checked on each try of a request, so a challenge may need several.
const CHAIN_CHECKS_PER_CHALLENGE: u64 = 10;

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub challenges_per_minute: u64,
    pub paid_calls_per_minute: u64,
    pub max_capacity: usize,
    pub max_listeners: usize,
    pub max_connections: usize,
    pub max_checks: usize,
    pub unsigned_calls_per_minute: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            challenges_per_minute: 30,
            paid_calls_per_minute: 30,
            max_capacity: 10_000,
            max_listeners: 10_000,
            max_connections: 12_000,
            max_checks: 512,
            unsigned_calls_per_minute: 100_000,
        }
    }
}

/// Whoever is calling, as far as the network can tell.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Requester(IpAddr);

impl Requester {
    /// One requester may have this fraction of anything that is bounded.
    pub(crate) const SHARES: usize = 4;
}

impl From<IpAddr> for Requester {
    /// One IPv6 subscriber has a whole /64 to choose addresses from.
    fn from(address: IpAddr) -> Self {
        Self(match address.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            v4 => v4,
        })
    }
}

/// What this process has taken on.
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
    fn add_unsigned(&self, calls: u64, now: Timestamp) -> u64 {
        let mut window = self.unsigned.lock();
        *window = if now < window.1 { (window.0 + calls, window.1) } else { (calls, now + WINDOW) };
        window.0
    }
}

pub(super) enum Allowance {
    Challenges(Requester),
    Purchases(Requester),
    WalletProofs(Requester),
    /// Signatures that only a chain can judge. They count against their challenge, whose nonce
    /// only its requester knows, so nobody can use up another's.
    ChainChecks(B256),
    PaidCalls(Wallet),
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

    pub(super) async fn count(&self, allowance: Allowance) -> Result<(), GateError> {
        let Limits { challenges_per_minute, paid_calls_per_minute, .. } = self.limits;
        let (what, limit, who): (_, _, &(dyn fmt::Display + Sync)) = match &allowance {
            Allowance::Challenges(who) => ("challenges", challenges_per_minute, &who.0),
            Allowance::Purchases(who) => ("claims", challenges_per_minute, &who.0),
            Allowance::WalletProofs(who) => ("wallet proofs", challenges_per_minute, &who.0),
            Allowance::ChainChecks(nonce) => ("signatures", CHAIN_CHECKS_PER_CHALLENGE, nonce),
            Allowance::PaidCalls(wallet) => ("calls", paid_calls_per_minute, wallet),
        };
        // Addresses cost an attacker little, so their sum is bounded too. What is refused is not counted.
        let (is_unsigned, now) = (!matches!(allowance, Allowance::PaidCalls(_)), self.clock.now());
        if is_unsigned && self.burden.add_unsigned(0, now) >= self.limits.unsigned_calls_per_minute
        {
            return Err(GateError::Overloaded);
        }
        let count = self.store.engine().count(&format!("{what}:{who}"), WINDOW).await?;
        if count.hits <= limit {
            self.burden.add_unsigned(is_unsigned.into(), now);
            return Ok(());
        }
        Err(GateError::RateLimited { what, retry_after: count.window_ends.since(self.clock.now()) })
    }
}
