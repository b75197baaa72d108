//! The path of a signed call:
//!
//! 1. Check the signature, and spend the challenge, so that a duplicate gets no further.
//! 2. Apply the rate limit, and refuse what needs no check.
//! 3. Get the verdicts.
//! 4. Publish, in one write, against the room as it stands by then.
//!
//! A call that is refused has taken nothing, and the identical request may use its challenge again.

use std::sync::Arc;

use alloy::primitives::B256;

use super::{Gate, GateError, Requester, check::Check, limits::Allowance};
use crate::{
    identity::{Action, Claim, Proof, Spent},
    room::{Outcome, Room, SessionId, Step},
};

#[derive(Debug, Clone)]
pub struct Caller {
    pub proof: Proof,
    pub requester: Requester,
    /// The hash of the request's path and whole body.
    pub request: B256,
}

#[derive(Debug, Clone)]
pub struct Answer {
    pub outcome: Outcome,
    /// The room as the call left it.
    pub room: Arc<Room>,
}

pub(super) enum Command {
    Check(Check),
    /// A kick or a leave, which needs no verdict and which no rate limit delays.
    Take(Step),
}

impl Gate {
    /// Runs in a task of its own, so a caller that hangs up does not stop the call halfway.
    pub(super) async fn call(
        self: &Arc<Self>,
        caller: Caller,
        action: Action,
        room: SessionId,
        command: Command,
    ) -> Result<Answer, GateError> {
        let gate = self.clone();
        let call = self.calls.spawn(async move {
            let claim = Claim { action, room, request: caller.request };
            let challenge = gate.authenticate(&caller, claim).await?;
            let answer = gate.carry_out(&caller, room, command).await;
            // After a failure of the store, the call may have gone through.
            if answer.as_ref().is_err_and(|error| !matches!(error, GateError::Store(_))) {
                gate.challenges.reopen(challenge).await?;
            }
            answer
        });
        call.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }

    async fn authenticate(&self, caller: &Caller, claim: Claim) -> Result<Spent, GateError> {
        let challenge = self.challenges.find(&caller.proof, claim).await?;
        if challenge.needs_chain() {
            self.count(Allowance::ChainChecks(caller.requester)).await?;
        }
        Ok(self.challenges.spend(challenge).await?)
    }

    async fn carry_out(
        &self,
        caller: &Caller,
        room: SessionId,
        command: Command,
    ) -> Result<Answer, GateError> {
        let check = match command {
            Command::Check(check) => check,
            Command::Take(step) => return self.publish(room, &step).await,
        };
        let wallet = caller.proof.wallet;
        self.count(Allowance::PaidCalls(wallet)).await?;
        let plan = self.plan(check, room, wallet).await?;
        let step = plan.get_verdicts(self.attester.as_ref()).await?;
        self.publish(room, &step).await
    }
}
