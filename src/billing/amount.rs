//! The two units of money. Both are whole numbers, and neither is ever a float.

use std::{fmt, str::FromStr};

use alloy::primitives::U256;
use serde::{Deserialize, Serialize};

use crate::condition::Quantity;

/// One credit pays for one attested agent.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Credits(pub u64);

impl Credits {
    /// The most that a JavaScript client can read exactly.
    const MAX: u64 = (1 << 53) - 1;

    pub fn checked_add(self, other: Self) -> Option<Self> {
        self.0.checked_add(other.0).filter(|sum| *sum <= Self::MAX).map(Self)
    }

    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.0.checked_sub(other.0).map(Self)
    }
}

impl fmt::Display for Credits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} credit{}", self.0, if self.0 == 1 { "" } else { "s" })
    }
}

/// An amount of USDC in base units, which are millionths. Its text is in dollars.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Usdc(pub u64);

impl Usdc {
    const DECIMALS: u8 = 6;
    pub const DOLLAR: Self = Self(1_000_000);

    pub const fn cents(cents: u64) -> Self {
        Self(cents * 10_000)
    }

    pub fn base_units(self) -> U256 {
        U256::from(self.0)
    }

    /// The ceiling is over a hundred times all the USDC there is.
    pub fn saturating_from(base_units: U256) -> Self {
        Self(base_units.saturating_to())
    }

    pub fn times(self, count: u64) -> Self {
        Self(self.0.saturating_mul(count))
    }
}

impl fmt::Display for Usdc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dollars = Quantity::from_base_units(self.base_units(), Self::DECIMALS).to_string();
        let is_tenths = dollars.split_once('.').is_some_and(|(_, fraction)| fraction.len() == 1);
        write!(f, "{dollars}{}", if is_tenths { "0" } else { "" })
    }
}

impl FromStr for Usdc {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let dollars = text.trim().trim_start_matches('$').parse::<Quantity>().ok();
        let base_units = dollars.and_then(|it| it.to_base_units(Self::DECIMALS)?.try_into().ok());
        base_units.map(Self).ok_or("write an amount such as 100 or 0.5, with at most 6 decimals")
    }
}
