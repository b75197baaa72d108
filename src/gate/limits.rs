//! Rate limits. A window starts at its first call, and a caller's counter is in the store, so that
//! replicas share it.

use std::{fmt, time::Duration};

use alloy::primitives::B256;
use serde::Deserialize;

use super::{Gate, GateError, Requester};
use crate::primitives::Wallet;

pub(super) const WINDOW: Duration = Duration::from_secs(60);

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
    pub(super) async fn count(&self, allowance: Allowance) -> Result<(), GateError> {
        let Limits { challenges_per_minute, paid_calls_per_minute, .. } = self.limits;
        let (what, limit, who): (_, _, &(dyn fmt::Display + Sync)) = match &allowance {
            Allowance::Challenges(who) => ("challenges", challenges_per_minute, who),
            Allowance::Purchases(who) => ("claims", challenges_per_minute, who),
            Allowance::WalletProofs(who) => ("wallet proofs", challenges_per_minute, who),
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
