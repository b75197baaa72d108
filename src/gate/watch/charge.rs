//! Publishing what the watch has found, as calls that the creator's credits pay for.

use std::sync::Arc;

use alloy::primitives::B256;

use crate::{
    billing::{Balance, BillingError, Unpaid},
    gate::{Caller, Gate, GateError, check::Plan},
    identity::Proof,
    room::{Finding, RoomError, Terms},
};

/// How often a call is made again after the room, or the credits, changed under it.
const MAX_RACES: usize = 8;

impl Gate {
    /// How many members the creator's credits can have ejected or renewed. None is an error.
    pub(super) async fn checks_affordable(&self, terms: &Terms) -> Result<usize, GateError> {
        let Ok(till) = self.billing.till() else { return Ok(usize::MAX) };
        let (price, sponsor) = (till.tariff.reverify(1, terms.with_proofs), terms.creator);
        // What another call holds for a moment may well come back.
        let Balance { available, held } = self.billing.ledger.balance(sponsor).await?;
        match (available.0 + held.0) / price.credits.0 {
            0 => {
                let unpaid =
                    Unpaid { price, sponsor, is_entry: false, quote: Vec::new(), refusal: None };
                Err(BillingError::Unpaid(Box::new(unpaid)).into())
            }
            checks => Ok(checks.try_into().unwrap_or(usize::MAX)),
        }
    }

    /// Publishes those that still apply, as far as the credits go, and pays for no others.
    pub(super) async fn publish_findings(
        self: &Arc<Self>,
        terms: &Terms,
        mut findings: Vec<Finding>,
    ) -> Result<(), GateError> {
        let mut is_any_overtaken = false;
        for _ in 0..MAX_RACES {
            let Some(room) = self.room(terms.channel.session()).await? else { return Ok(()) };
            is_any_overtaken |= findings.iter().any(|finding| room.has_overtaken(finding));
            findings.retain(|finding| room.accepts(finding));
            if findings.is_empty() {
                return if is_any_overtaken { Err(RoomError::StaleVerdict.into()) } else { Ok(()) };
            }
            let affordable = findings.iter().take(self.checks_affordable(terms).await?);
            let (gate, plan) = (self.clone(), Plan::of_watch(room, affordable.cloned().collect()));
            let caller = Caller {
                proof: Proof { wallet: terms.creator, nonce: None, signature: None },
                request: B256::new(rand::random()),
                idempotency_key: None,
                tender: None,
                memory: None,
            };
            match self
                .run_to_its_end(async move { gate.execute(&caller, plan, || true).await })
                .await
            {
                Ok(_)
                | Err(GateError::Room(_) | GateError::Refunded { .. })
                | Err(GateError::Billing(BillingError::Unpaid(_))) => {}
                Err(error) => return Err(error),
            }
        }
        Err(RoomError::StaleVerdict.into())
    }
}
