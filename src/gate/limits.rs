//! Rate limits. A window starts at its first call, and the counters are in the store, so that
//! replicas share them.

use std::{
    fmt,
    net::{IpAddr, Ipv6Addr},
    time::Duration,
};

use alloy::primitives::B256;
use serde::Deserialize;

use super::{Gate, GateError};
use crate::primitives::Wallet;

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
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            challenges_per_minute: 30,
            paid_calls_per_minute: 30,
            max_capacity: 10_000,
            max_listeners: 20_000,
        }
    }
}

/// Whoever is calling, as far as the network can tell.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Requester(IpAddr);

impl From<IpAddr> for Requester {
    /// One IPv6 subscriber has a whole /64 to choose addresses from.
    fn from(address: IpAddr) -> Self {
        Self(match address.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            v4 => v4,
        })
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
            Allowance::Challenges(who) => ("challenges", challenges_per_minute, &who.0),
            Allowance::Purchases(who) => ("claims", challenges_per_minute, &who.0),
            Allowance::WalletProofs(who) => ("wallet proofs", challenges_per_minute, &who.0),
            Allowance::ChainChecks(nonce) => ("signatures", CHAIN_CHECKS_PER_CHALLENGE, nonce),
            Allowance::PaidCalls(wallet) => ("calls", paid_calls_per_minute, wallet),
        };
        let count = self.store.engine().count(&format!("{what}:{who}"), WINDOW).await?;
        if count.hits <= limit {
            return Ok(());
        }
        Err(GateError::RateLimited { what, retry_after: count.window_ends.since(self.clock.now()) })
    }
}
