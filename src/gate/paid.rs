//! The steps of a call that costs money: secure the price, get the verdicts, stage the result, take
//! the money, publish.
//!
//! Whatever fails or crashes here, the call's record stays on the list of due work, and
//! [`recovery`](super::recovery) finishes it through the same [`Gate::conclude`].

use std::sync::OnceLock;

use alloy::primitives::B256;

use super::{Answer, Caller, Gate, GateError, check::Plan, publish::Publication};
use crate::{
    billing::{
        BillingError, Call, CallState, Collected, Funds, Till,
        x402::{Payment, PaymentResponse},
    },
    room::Step,
    store::StoreError,
};

/// The payment that came with a request, and what became of it.
#[derive(Debug)]
pub struct Tender {
    pub payment: Payment,
    response: OnceLock<PaymentResponse>,
}

impl Tender {
    pub fn new(payment: Payment) -> Self {
        Self { payment, response: OnceLock::new() }
    }

    /// `None` if no settlement was attempted, or its outcome is not known.
    pub fn response(&self) -> Option<&PaymentResponse> {
        self.response.get()
    }

    pub(super) fn report(&self, outcome: Result<B256, &str>) {
        self.response.get_or_init(|| PaymentResponse::to(&self.payment, outcome));
    }
}

/// How a call ended, once its money was decided.
pub(super) enum Ending {
    Published(Option<Answer>),
    Refunded(GateError),
    Released,
    StillSettling,
}

impl Gate {
    pub(super) async fn check_and_charge(
        &self,
        till: &Till,
        caller: &Caller,
        mut plan: Plan<'_>,
        is_waiting: impl Fn() -> bool,
    ) -> Result<Answer, GateError> {
        let order = plan.order(&till.tariff, caller);
        let call = self.billing.secure(till, &order).await?;
        let _lease = self.leases.hold(&call);

        let staged = async {
            let step = plan.get_verdicts(self.attester.as_ref()).await?;
            self.stage(caller, &call, &step).await.map(|()| step)
        };
        let step = match staged.await {
            Ok(step) => step,
            Err(refusal) => {
                return self.release(&call).await.map_err(GateError::from).and(Err(refusal));
            }
        };

        // From here on the room's own reservation keeps other re-verifies out, and only briefly.
        plan.release_window();

        let Collected { call: collected, failure } =
            self.billing.collect(till, &order, &call).await?;
        let Some(call) = collected else {
            // A replica took this call for dead and has closed it, perhaps before we had staged.
            self.unstage(&call).await?;
            return self.what_became_of(caller, &call).await;
        };
        report(caller, &call, &failure);
        match self.conclude(&call, Some(step), is_waiting).await? {
            Ending::Published(Some(answer)) => Ok(answer),
            Ending::Published(None) => self.published_answer(call.room, call.request).await,
            Ending::Refunded(error) => Err(error),
            Ending::Released if matches!(call.funds, Funds::Credits { .. }) => {
                Err(GateError::TakenOver)
            }
            Ending::Released => Err(failure.into()),
            Ending::StillSettling => Err(GateError::Pending),
        }
    }

    /// Carries out what the call's state demands. It can be repeated, by any replica.
    ///
    /// `is_waiting` says whether the caller is still there to be told.
    pub(super) async fn conclude(
        &self,
        call: &Call,
        step: Option<Step>,
        is_waiting: impl Fn() -> bool,
    ) -> Result<Ending, StoreError> {
        let ledger = &self.billing.ledger;
        let answer = match call.state {
            CallState::Held | CallState::Settling => {
                ledger.postpone(call, super::recovery::INTERVAL).await?;
                return Ok(Ending::StillSettling);
            }
            CallState::Released { .. } => {
                self.unstage(call).await?;
                ledger.close(call, false, false).await?;
                return Ok(Ending::Released);
            }
            CallState::Taken { .. } => match self.publish_staged(call, step).await? {
                Publication::Now(answer) => Some(answer),
                Publication::Earlier => None,
                Publication::Never(cause) => {
                    let credits = ledger.close(call, true, is_waiting()).await?;
                    tracing::info!(call = %call.id, payer = %call.payer, %credits, %cause, "refunded");
                    return Ok(Ending::Refunded(GateError::Refunded {
                        credits,
                        cause: Some(cause),
                    }));
                }
            },
        };
        ledger.close(call, false, is_waiting()).await?;
        Ok(Ending::Published(answer))
    }

    async fn what_became_of(&self, caller: &Caller, call: &Call) -> Result<Answer, GateError> {
        if let Some(answer) = self.recall(caller, call.room).await? {
            return Ok(answer);
        }
        match self.published_answer(call.room, call.request).await {
            Err(GateError::Room(_)) => Err(GateError::TakenOver),
            answer => answer,
        }
    }

    async fn release(&self, call: &Call) -> Result<(), StoreError> {
        let released = CallState::Released { payer_at_fault: false };
        if let Some(call) = self.billing.ledger.advance(call, released).await? {
            self.conclude(&call, None, || false).await?;
        }
        Ok(())
    }
}

/// Leaves word of an x402 settlement for the `PAYMENT-RESPONSE` header.
fn report(caller: &Caller, call: &Call, failure: &BillingError) {
    let Some(tender) = &caller.tender else { return };
    match (&call.state, failure) {
        (CallState::Taken { transaction: Some(hash) }, _) => tender.report(Ok(*hash)),
        (CallState::Released { .. }, BillingError::Unpaid(unpaid)) => {
            tender.report(Err(unpaid.refusal.as_deref().unwrap_or_default()));
        }
        _ => {}
    }
}
