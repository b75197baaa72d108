//! What calls cost, and what a dollar buys. The defaults are SkyeSkiff's.

use super::{Credits, Usdc};

/// One call's price, both ways. It is paid wholly in the one or wholly in the other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Price {
    pub credits: Credits,
    pub usdc: Usdc,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tier {
    /// The least payment that gets this rate.
    pub from: Usdc,
    pub credits_per_dollar: u32,
}

impl Tier {
    /// Rounded down.
    pub fn credits_for(self, paid: Usdc) -> Credits {
        let credits = u128::from(paid.0) * u128::from(self.credits_per_dollar);
        Credits((credits / u128::from(Usdc::DOLLAR.0)).try_into().unwrap_or(u64::MAX))
    }
}

#[derive(Debug, Clone)]
pub struct Tariff {
    pub declare: Usdc,
    pub join: Usdc,
    pub reverify_per_agent: Usdc,
    /// In rising order, and never empty. The first one's `from` is the least purchase.
    pub tiers: Vec<Tier>,
}

impl Default for Tariff {
    fn default() -> Self {
        let tier = |dollars, credits_per_dollar| Tier {
            from: Usdc::DOLLAR.times(dollars),
            credits_per_dollar,
        };
        Self {
            declare: Usdc::cents(50),
            join: Usdc::cents(15),
            reverify_per_agent: Usdc::cents(15),
            tiers: vec![tier(5, 25), tier(100, 33), tier(500, 50)],
        }
    }
}

impl Tariff {
    pub fn declare(&self) -> Price {
        Price { credits: Credits(1), usdc: self.declare }
    }

    pub fn join(&self, with_proofs: bool) -> Price {
        Self::checks(1, self.join, with_proofs)
    }

    pub fn reverify(&self, agents: u64, with_proofs: bool) -> Price {
        Self::checks(agents, self.reverify_per_agent, with_proofs)
    }

    /// A check with Merkle proofs counts twice.
    fn checks(agents: u64, each: Usdc, with_proofs: bool) -> Price {
        let count = if with_proofs { 2 * agents } else { agents };
        Price { credits: Credits(count), usdc: each.times(count) }
    }

    pub fn least_purchase(&self) -> Usdc {
        self.tiers[0].from
    }

    /// `None` below the least purchase.
    pub fn tier_for(&self, paid: Usdc) -> Option<Tier> {
        self.tiers.iter().copied().rfind(|tier| tier.from <= paid)
    }

    /// What an x402 payment comes back as: what it would buy, and at least the same call again.
    pub fn refund_for(&self, price: Price) -> Credits {
        let tier = self.tier_for(price.usdc).unwrap_or(self.tiers[0]);
        tier.credits_for(price.usdc).max(price.credits)
    }
}
