//! The path of a signed call:
//!
//! 0. If this very request has been made before, say how it went ([`memo`](super::memo)).
//! 1. Check the signature, and spend the challenge, so that a duplicate gets no further.
//! 2. Apply the rate limit, and refuse what needs no check.
//! 3. Get the verdicts and publish them, with the money around that ([`paid`](super::paid)).
//!
//! After a call that took nothing, the identical request may use its challenge again.

use std::sync::Arc;

use alloy::primitives::B256;
use tracing::Instrument;

use super::{
    Gate, GateError, Tender,
    check::{Check, Plan},
    limits::Allowance,
};
use crate::{
    billing::BillingError,
    identity::{Action, Claim, Proof, Spent},
    room::{Outcome, Room, SessionId, Step},
};

/// Anything that is only kept, and given back by being dropped.
pub trait Held: std::fmt::Debug + Send + Sync {}

impl<T: std::fmt::Debug + Send + Sync> Held for T {}

#[derive(Debug, Clone)]
pub struct Caller {
    pub proof: Proof,
    /// The hash of the request's path and whole body.
    pub request: B256,
    /// The hash of its `Idempotency-Key`.
    pub idempotency_key: Option<B256>,
    pub tender: Option<Arc<Tender>>,
    /// What a large request has taken of the memory for requests, until its call ends.
    pub memory: Option<Arc<dyn Held>>,
}

#[derive(Debug, Clone)]
pub struct Answer {
    pub outcome: Outcome,
    /// `None` if the room has closed, or was never opened.
    pub room: Option<Arc<Room>>,
}

pub(super) enum Command {
    Check(Box<Check>),
    /// A kick or a leave, which needs no verdict, costs nothing, and which no rate limit delays.
    Take(Step),
}

impl Gate {
    /// In a task of its own, so that neither a caller who hangs up nor a stop ends it halfway.
    pub(super) async fn run_to_its_end<T: Send + 'static>(
        &self,
        call: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let task = self.calls.spawn(call.in_current_span());
        task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }

    pub(super) async fn call(
        self: &Arc<Self>,
        caller: Caller,
        action: Action,
        room: SessionId,
        command: Command,
    ) -> Result<Answer, GateError> {
        let place = self.burden.place_for(matches!(command, Command::Check(_)))?;
        // This future holds the one strong reference, and is dropped with the connection.
        let waiting = Arc::new(());
        let (gate, line) = (self.clone(), Arc::downgrade(&waiting));
        let call = self.run_to_its_end(async move {
            let _place = place;
            if let Some(answer) = gate.recall(&caller, room).await? {
                return Ok(answer);
            }
            let challenge = gate.authenticate(&caller, action, room).await?;
            let is_waiting = || line.strong_count() > 0;
            let answer = gate.carry_out(&caller, &challenge, room, command, is_waiting).await;
            if let Some(error) = answer.as_ref().err().filter(|error| error.took_nothing()) {
                let is_unpaid = matches!(error, GateError::Billing(BillingError::Unpaid(_)));
                let reopened = gate.challenges.reopen(challenge, is_unpaid && caller.tender.is_none());
                if let Err(error) = reopened.await {
                    tracing::warn!(%error, "a challenge could not be reopened, so a retry needs a new one");
                }
            }
            answer
        });
        call.await
    }

    pub(super) async fn authenticate(
        &self,
        caller: &Caller,
        action: Action,
        room: SessionId,
    ) -> Result<Spent, GateError> {
        let payment_nonce = caller.tender.as_ref().map(|it| it.payment.payload.authorization.nonce);
        // Only what a memo guards may be repeated: a call with a key, or one that is paid for.
        let repeatable_as = caller.idempotency_key.or(payment_nonce.filter(|_| action.may_cost()));
        let claim = Claim { action, room, request: caller.request, repeatable_as };
        let challenge = self.challenges.find(&caller.proof, claim).await?;
        if challenge.needs_chain() {
            self.count(Allowance::ChainChecks(challenge.nonce)).await?;
        }
        Ok(self.challenges.spend(challenge).await?)
    }

    async fn carry_out(
        &self,
        caller: &Caller,
        challenge: &Spent,
        room: SessionId,
        command: Command,
        is_waiting: impl Fn() -> bool,
    ) -> Result<Answer, GateError> {
        let check = match command {
            Command::Check(check) => *check,
            Command::Take(step) => return self.publish_free(caller, room, &step).await,
        };
        // A quote and its paid retry are one call.
        if !(challenge.follows_a_quote() && caller.tender.is_some()) {
            self.count(Allowance::PaidCalls(caller.proof.wallet)).await?;
        }
        self.execute(caller, self.plan(check, room, caller.proof.wallet).await?, is_waiting).await
    }

    pub(super) async fn execute(
        &self,
        caller: &Caller,
        plan: Plan<'_>,
        is_waiting: impl Fn() -> bool,
    ) -> Result<Answer, GateError> {
        match self.billing.till() {
            Ok(till) => self.check_and_charge(till, caller, plan, is_waiting).await,
            Err(_) => {
                let step = plan.get_verdicts(self.attester.as_ref()).await?;
                self.publish_free(caller, plan.room.id(), &step).await
            }
        }
    }
}
