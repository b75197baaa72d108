//! The ledger's entries, and their arithmetic.

use serde::{Deserialize, Serialize};

use crate::{
    billing::{Credits, Usdc},
    condition::ChainId,
    primitives::Timestamp,
    room::CallId,
};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    pub at: Timestamp,
    #[serde(flatten)]
    pub movement: Movement,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Movement {
    Purchase {
        credits: Credits,
        paid: Usdc,
        chain: ChainId,
        transaction: String,
    },
    Grant {
        credits: Credits,
        note: Option<String>,
    },
    /// Set aside before a check. A `Take` or a `Release` follows.
    Hold {
        credits: Credits,
        call: CallId,
    },
    Take {
        credits: Credits,
        call: CallId,
    },
    Release {
        credits: Credits,
        call: CallId,
    },
    /// An x402 settlement, which moves no credits.
    Payment {
        paid: Usdc,
        chain: ChainId,
        transaction: String,
        call: CallId,
    },
    /// For a call that was paid for, and whose result could no longer be published.
    Refund {
        credits: Credits,
        call: CallId,
    },
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Balance {
    pub available: Credits,
    pub held: Credits,
}

impl Balance {
    /// `None` if it would overdraw or overflow.
    pub fn after(self, movement: &Movement) -> Option<Self> {
        let Self { available, held } = self;
        let (available, held) = match *movement {
            Movement::Purchase { credits, .. }
            | Movement::Grant { credits, .. }
            | Movement::Refund { credits, .. } => (available.checked_add(credits)?, held),
            Movement::Hold { credits, .. } => {
                (available.checked_sub(credits)?, held.checked_add(credits)?)
            }
            Movement::Take { credits, .. } => (available, held.checked_sub(credits)?),
            Movement::Release { credits, .. } => {
                (available.checked_add(credits)?, held.checked_sub(credits)?)
            }
            Movement::Payment { .. } => (available, held),
        };
        // With the sum in range, a release can never overflow.
        available.checked_add(held).map(|_| Self { available, held })
    }
}
