//! Whom limits and shares are counted against, before any wallet has signed.

use std::{
    fmt,
    net::{IpAddr, Ipv6Addr},
};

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

impl fmt::Display for Requester {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
