//! Who pays? Credits first, and then x402.
//!
//! This module secures a call's price and later takes it or lets it go. It knows nothing of rooms:
//! the gate puts its own work between those steps.

mod amount;
mod charge;
mod error;
mod ledger;
mod purchase;
mod tariff;
pub mod usdc;
pub mod x402;

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::RwLock;

pub use self::{
    amount::{Credits, Usdc},
    charge::{Collected, Order},
    error::{BillingError, Unpaid},
    ledger::{
        Audit, Balance, Call, CallState, EntryBudget, Funds, LEASE, Ledger, Owner, PaymentRecord,
        PaymentState,
    },
    purchase::Purchase,
    tariff::{Price, Tariff, Tier},
};
use self::{
    usdc::{USDC_TOKENS, UsdcToken},
    x402::Facilitator,
};
use crate::{
    chain::Chains,
    condition::ChainId,
    primitives::{Clock, Invalid, SolanaAddress, Wallet},
};

/// How a deployment that charges takes its money.
pub struct Till {
    pub pay_to: Wallet,
    pub solana_pay_to: Option<SolanaAddress>,
    pub tariff: Tariff,
    /// Where the operator wants another depth for purchases than the spec's.
    pub confirmations: BTreeMap<ChainId, u64>,
    /// Without one, only credits are taken.
    pub facilitator: Option<Box<dyn Facilitator>>,
}

pub struct Billing {
    pub ledger: Ledger,
    till: Option<Till>,
    /// Where x402 is offered.
    offered: RwLock<Vec<&'static UsdcToken>>,
    chains: Arc<Chains>,
    clock: Arc<dyn Clock>,
}

impl Billing {
    /// With no `till` nothing is charged, but calls left over from a time when it was still finish.
    pub fn new(
        ledger: Ledger,
        till: Option<Till>,
        chains: Arc<Chains>,
        clock: Arc<dyn Clock>,
    ) -> Self {
        let can_settle = till.as_ref().is_some_and(|till| till.facilitator.is_some());
        let is_offered =
            |it: &&UsdcToken| can_settle && it.takes_x402 && chains.evm(it.chain()).is_some();
        let offered = RwLock::new(USDC_TOKENS.iter().filter(is_offered).collect());
        Self { ledger, till, offered, chains, clock }
    }

    pub fn till(&self) -> Result<&Till, Invalid> {
        self.till
            .as_ref()
            .ok_or_else(|| Invalid::whole("this service charges nothing, and sells no credits"))
    }

    pub fn purchase_chains(&self) -> impl Iterator<Item = ChainId> {
        let evm =
            USDC_TOKENS.iter().map(UsdcToken::chain).filter(|id| self.chains.evm(*id).is_some());
        evm.chain(
            self.till.iter().filter(|till| till.solana_pay_to.is_some()).map(|_| ChainId::Solana),
        )
    }

    /// Withdraws the offers that the facilitator says it cannot settle.
    pub async fn check_facilitator(&self) {
        let Some(till) = &self.till else { return };
        let offered = self.offered.read().clone();
        for token in offered {
            if let Some(facilitator) = &till.facilitator
                && !facilitator.serves(token).await
            {
                tracing::warn!(network = token.network(), "the facilitator does not settle here");
                self.offered.write().retain(|it| it.chain_id != token.chain_id);
            }
        }
        if self.offered.read().is_empty() {
            tracing::warn!(
                "x402 needs a facilitator, and Base, Polygon or Arbitrum: only credits are taken"
            );
        }
    }
}
