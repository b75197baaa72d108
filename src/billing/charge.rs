//! Securing a call's price before the work, and collecting it afterwards.

use std::time::Duration;

use alloy::primitives::B256;

use super::{
    Billing, BillingError, Call, CallState, EntryBudget, Funds, PaymentRecord, Price, Till, Unpaid,
    usdc::{USDC_TOKENS, UsdcToken},
    x402::{
        Claimed, Facilitator, Fate, Offer, Payment, Settlement, Verification, fate_of, standing_of,
    },
};
use crate::{
    primitives::Wallet,
    room::{CallId, SessionId},
    store::StoreError,
};

/// How often a caller's own request asks the chain about an unknown settlement, a second apart,
/// before it leaves that to the background.
const LOOKS_WHILE_CALLER_WAITS: u32 = 4;
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

/// A call that has to be paid for.
pub struct Order<'a> {
    pub room: SessionId,
    pub request: B256,
    pub price: Price,
    /// Whose credits are tried first.
    pub sponsor: Wallet,
    pub budget: Option<EntryBudget>,
    pub payment: Option<&'a Payment>,
}

pub struct Collected {
    /// The call as it now stands: taken, released or still settling. `None` if a replica that took
    /// it over has closed it.
    pub call: Option<Call>,
    /// What to tell the caller if it has been released.
    pub failure: BillingError,
}

impl Billing {
    /// Holds credits, or else verifies and claims the payment, or else gives a quote.
    pub async fn secure(&self, till: &Till, order: &Order<'_>) -> Result<Call, BillingError> {
        let (credits, budget) = (order.price.credits, order.budget);
        let call = Call {
            id: CallId::random(),
            payer: order.sponsor,
            room: order.room,
            request: order.request,
            funds: Funds::Credits { credits, budget },
            state: CallState::Held,
        };
        if self.ledger.open(&call).await? {
            return Ok(call);
        }
        let (Some(payment), Some(facilitator)) = (order.payment, &till.facilitator) else {
            return Err(self.unpaid(till, order, None));
        };
        // Our own record comes first, whatever a facilitator would say, and again after a refusal,
        // which may be because a copy of this payment has settled meanwhile.
        self.ensure_unused(payment).await?;
        let verified = self.verify(till, facilitator.as_ref(), payment, order).await;
        if verified.is_err() {
            self.ensure_unused(payment).await?;
        }
        let claimed = verified?;
        let (payer, refund) = (claimed.authorization.from, till.tariff.refund_for(order.price));
        let call = Call { payer, funds: Funds::X402 { claimed, refund }, ..call };
        self.ledger.open(&call).await.map(|_| call)
    }

    /// Takes the money of a call whose result is staged.
    pub async fn collect(
        &self,
        till: &Till,
        order: &Order<'_>,
        call: &Call,
    ) -> Result<Collected, StoreError> {
        let unavailable = |call| Collected { call, failure: BillingError::FacilitatorUnavailable };
        let (Funds::X402 { claimed, .. }, Some(payment), Some(facilitator)) =
            (&call.funds, order.payment, &till.facilitator)
        else {
            return self
                .ledger
                .advance(call, CallState::Taken { transaction: None })
                .await
                .map(unavailable);
        };
        let call = match self.ledger.advance(call, CallState::Settling).await? {
            Some(call) if call.state == CallState::Settling => call,
            taken_over => return Ok(unavailable(taken_over)),
        };
        let token = UsdcToken::on(claimed.chain).expect("only USDC is ever claimed");
        let settlement = facilitator.settle(token, payment).await;
        let state = self.decide(claimed, &settlement).await;
        let failure = match settlement {
            Settlement::NotSent => BillingError::FacilitatorUnavailable,
            Settlement::Refused(reason) => self.unpaid(till, order, Some(reason)),
            _ => self.unpaid(till, order, Some("invalid_transaction_state".into())),
        };
        let call = match state {
            Some(state) => self.ledger.advance(&call, state).await?,
            None => Some(call),
        };
        Ok(Collected { call, failure })
    }

    /// Brings a call whose process has gone to its commit point, if that can be known yet.
    pub async fn take_over(&self, call: Call) -> Result<Option<Call>, StoreError> {
        let state = match (&call.state, &call.funds) {
            (CallState::Held, _) => Some(CallState::Released { payer_at_fault: false }),
            (CallState::Settling, Funds::X402 { claimed, .. }) => {
                state_after(self.fate(claimed, None).await)
            }
            _ => None,
        };
        match state {
            Some(state) => self.ledger.advance(&call, state).await,
            None => Ok(Some(call)),
        }
    }

    /// What we know of a payment, if it is in use or has been used.
    pub async fn record_of(&self, payment: &Payment) -> Result<Option<PaymentRecord>, StoreError> {
        let Some(token) = token_of(payment) else { return Ok(None) };
        self.ledger.payment(token.chain(), &payment.payload.authorization).await
    }

    /// Whether the caller is the first to be told what a settled payment bought.
    pub async fn mark_told(&self, payment: &Payment) -> Result<bool, StoreError> {
        let Some(token) = token_of(payment) else { return Ok(false) };
        self.ledger.mark_told(token.chain(), &payment.payload.authorization).await
    }

    async fn ensure_unused(&self, payment: &Payment) -> Result<(), BillingError> {
        self.record_of(payment).await?.map_or(Ok(()), |_| Err(BillingError::PaymentUsed))
    }

    async fn verify(
        &self,
        till: &Till,
        facilitator: &dyn Facilitator,
        payment: &Payment,
        order: &Order<'_>,
    ) -> Result<Claimed, BillingError> {
        let price = order.price;
        let refuse = |reason: &str| Err(self.unpaid(till, order, Some(reason.into())));
        let is_offered =
            |token: &&UsdcToken| self.offered.read().iter().any(|it| it.chain_id == token.chain_id);
        let token = token_of(payment).filter(is_offered);
        let Some((token, chain)) = token.and_then(|it| Some((it, self.chains.evm(it.chain())?)))
        else {
            return refuse("invalid_network");
        };
        if let Some(fault) =
            payment.fault(&Offer::new(token, price.usdc, till.pay_to), self.clock.now())
        {
            return refuse(fault);
        }
        // Unless we can read this chain ourselves, an unknown settlement could never be resolved.
        let authorization = payment.payload.authorization;
        let standing = chain.at_head(|node| standing_of(node, token, &authorization)).await?;
        if standing.is_used {
            return Err(BillingError::PaymentUsed);
        }
        if standing.balance < price.usdc {
            return refuse("insufficient_funds");
        }
        match facilitator.verify(token, payment).await {
            Verification::Valid => {
                Ok(Claimed { chain: token.chain(), authorization, unused_at: standing.block })
            }
            Verification::Invalid(reason) => refuse(&reason),
            Verification::Unavailable => Err(BillingError::FacilitatorUnavailable),
        }
    }

    /// The state that a settlement leads to, or `None` while that is not known.
    async fn decide(&self, claimed: &Claimed, settlement: &Settlement) -> Option<CallState> {
        match settlement {
            Settlement::Paid(hash) => return Some(CallState::Taken { transaction: Some(*hash) }),
            Settlement::NotSent => return Some(CallState::Released { payer_at_fault: false }),
            Settlement::Refused(_) | Settlement::Reverted(_) | Settlement::Unknown => {}
        }
        // Even after a refusal the chain is asked: anyone who has seen the payment can submit it.
        for look in 0..LOOKS_WHILE_CALLER_WAITS {
            tokio::time::sleep(LOOK_INTERVAL * look.min(1)).await;
            let attempt =
                if let Settlement::Reverted(hash) = settlement { Some(*hash) } else { None };
            let state = match (self.fate(claimed, attempt).await, settlement) {
                (Fate::Unused, Settlement::Refused(_) | Settlement::Reverted(_)) => {
                    Some(CallState::Released { payer_at_fault: true })
                }
                (fate, _) => state_after(fate),
            };
            if state.is_some() {
                return state;
            }
        }
        None
    }

    async fn fate(&self, claimed: &Claimed, attempt: Option<B256>) -> Fate {
        let Some((token, chain)) = UsdcToken::on(claimed.chain).zip(self.chains.evm(claimed.chain))
        else {
            tracing::error!(chain = %claimed.chain, "a payment is settling on a chain that is no longer listed");
            return Fate::Unclear;
        };
        chain.at_head(|node| fate_of(node, token, claimed, attempt)).await.unwrap_or(Fate::Unclear)
    }

    fn unpaid(&self, till: &Till, order: &Order<'_>, refusal: Option<String>) -> BillingError {
        let (price, sponsor, is_entry) = (order.price, order.sponsor, order.budget.is_some());
        let quote =
            self.offered.read().iter().map(|it| Offer::new(it, price.usdc, till.pay_to)).collect();
        BillingError::Unpaid(Box::new(Unpaid { price, sponsor, is_entry, quote, refusal }))
    }
}

fn state_after(fate: Fate) -> Option<CallState> {
    match fate {
        Fate::Paid(hash) => Some(CallState::Taken { transaction: Some(hash) }),
        Fate::Lapsed | Fate::Withdrawn => {
            Some(CallState::Released { payer_at_fault: fate == Fate::Withdrawn })
        }
        Fate::Unused | Fate::Unclear => None,
    }
}

fn token_of(payment: &Payment) -> Option<&'static UsdcToken> {
    USDC_TOKENS.iter().find(|token| token.network() == payment.accepted.network)
}
