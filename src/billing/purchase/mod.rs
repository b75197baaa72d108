//! Buying credits: somebody sends USDC, and anybody names the transaction.
//!
//! The claim is unsigned, so the chain alone says who is credited.

mod evm;
mod solana;

use super::{Billing, BillingError, Credits, Owner, Tier, Usdc, usdc::UsdcToken};
use crate::{condition::ChainId, primitives::Invalid};

struct Deposit {
    owner: Owner,
    paid: Usdc,
    by_memo: bool,
}

struct Receipt {
    chain_name: &'static str,
    /// In its one canonical spelling.
    transaction: String,
    deposits: Vec<Deposit>,
}

#[derive(Debug)]
pub struct Purchase {
    pub owner: Owner,
    pub by_memo: bool,
    pub paid: Usdc,
    pub tier: Tier,
    pub added: Credits,
    pub balance: Credits,
    pub chain_name: &'static str,
}

impl Billing {
    /// Credits each sender in the transaction who has paid enough and has not been credited. It
    /// gives at least one. Senders are credited one by one, so a retry completes the rest.
    pub async fn claim_purchase(
        &self,
        chain: ChainId,
        hash: &str,
    ) -> Result<Vec<Purchase>, BillingError> {
        let Receipt { chain_name, transaction, deposits } =
            self.read_payment(chain, hash.trim()).await?;
        let tariff = &self.till()?.tariff;
        let rated = |deposit: Deposit| Some((tariff.tier_for(deposit.paid)?, deposit));
        let enough: Vec<_> = deposits.into_iter().filter_map(rated).collect();
        if enough.is_empty() {
            let reason =
                format!("this payment is below the minimum of ${}", tariff.least_purchase());
            return Err(fault(reason).into());
        }
        let mut purchases = Vec::new();
        for (tier, Deposit { owner, paid, by_memo }) in enough {
            let added = tier.credits_for(paid);
            if let Some(after) =
                self.ledger.purchase(&owner, chain, &transaction, paid, added).await?
            {
                let balance = after.available;
                purchases.push(Purchase { owner, by_memo, paid, tier, added, balance, chain_name });
            }
        }
        if purchases.is_empty() { Err(BillingError::AlreadyClaimed) } else { Ok(purchases) }
    }

    async fn read_payment(&self, chain: ChainId, hash: &str) -> Result<Receipt, BillingError> {
        let till = self.till()?;
        if let (Some(token), Some(node)) = (UsdcToken::on(chain), self.chains.evm(chain)) {
            let depth = till.confirmations.get(&chain).copied().unwrap_or(token.confirmations);
            return evm::read(node, token, depth, till.pay_to, hash).await;
        }
        if let (ChainId::Solana, Some(node), Some(pay_to)) =
            (chain, self.chains.solana(), till.solana_pay_to)
        {
            return solana::read(node, pay_to, hash).await;
        }
        let taken: Vec<_> = self.purchase_chains().map(|chain| chain.to_string()).collect();
        Err(Invalid::field("chainId", format!("credits are sold only on {}", taken.join(", ")))
            .into())
    }
}

fn fault(reason: impl Into<String>) -> Invalid {
    Invalid::field("txHash", reason)
}
