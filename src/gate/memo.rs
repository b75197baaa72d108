//! Step 0 of a call: has this very request been made before?
//!
//! A request's hash covers its wallet, path and whole body, signature included. So whoever sends
//! it again is its author, and needs no new challenge.

use std::time::Duration;

use alloy::primitives::B256;
use serde::{Deserialize, Serialize};

use super::{Answer, Caller, Gate, GateError, Tender, rooms};
use crate::{
    billing::{BillingError, PaymentState},
    identity::CHALLENGE_LIFETIME,
    primitives::Timestamp,
    room::{Outcome, RoomError, SessionId},
    store::Write,
};

const LIFETIME: Duration = Duration::from_hours(24);

/// A request's outcome. It is stored in the write that publishes it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Memo {
    idempotency_key: Option<B256>,
    /// `None` while the call is staged.
    outcome: Option<Outcome>,
    until: Timestamp,
}

impl Memo {
    pub fn new(
        idempotency_key: Option<B256>,
        outcome: Option<Outcome>,
        now: Timestamp,
        room_ends: Timestamp,
    ) -> Self {
        Self { idempotency_key, outcome, until: room_ends.min(now + LIFETIME) }
    }

    pub fn put(&self, request: B256, write: &mut Write) {
        // While its challenge lasts, it is also what stops the request from being carried out twice.
        write.put_json(key(request), self, Some(self.until + CHALLENGE_LIFETIME));
    }

    pub fn delete(request: B256, write: &mut Write) {
        write.delete(key(request));
    }
}

impl Gate {
    /// The answer that an earlier copy of this request earned, if the caller may have it again.
    pub(super) async fn recall(
        &self,
        caller: &Caller,
        id: SessionId,
    ) -> Result<Option<Answer>, GateError> {
        if let Some(tender) = &caller.tender
            && let Some(payment) = self.billing.record_of(&tender.payment).await?
            && payment.request == caller.request
        {
            return self.recall_paid(caller, tender, payment.state, id).await.map(Some);
        }
        if caller.idempotency_key.is_none() {
            return Ok(None);
        }
        match self.memo(id, caller.request).await? {
            Some(memo) if memo.idempotency_key == caller.idempotency_key => {
                self.answer_from(memo, id).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    /// The answer of a call that is known to have been published.
    pub(super) async fn published_answer(
        &self,
        id: SessionId,
        request: B256,
    ) -> Result<Answer, GateError> {
        self.answer_from(self.memo(id, request).await?.ok_or(RoomError::NotFound)?, id).await
    }

    /// A used payment is a 409, as the spec has it, unless its answer is still owed or is asked
    /// for again with a key.
    async fn recall_paid(
        &self,
        caller: &Caller,
        tender: &Tender,
        state: PaymentState,
        id: SessionId,
    ) -> Result<Answer, GateError> {
        let PaymentState::Settled { transaction, refunded, told } = state else {
            return Err(GateError::Pending);
        };
        tender.report(Ok(transaction));
        if let Some(credits) = refunded {
            return Err(GateError::Refunded { credits, cause: None });
        }
        let memo = self.memo(id, caller.request).await?.ok_or(BillingError::PaymentUsed)?;
        let answer = self.answer_from(memo, id).await?;
        let is_owed = !told && self.billing.mark_told(&tender.payment).await?;
        if is_owed || caller.idempotency_key.is_some() {
            Ok(answer)
        } else {
            Err(GateError::AlreadyAnswered)
        }
    }

    async fn memo(&self, id: SessionId, request: B256) -> Result<Option<Memo>, GateError> {
        let record = self.store.get(&rooms::partition(id), &key(request)).await?;
        let memo = record.map(|record| record.decode::<Memo>()).transpose()?;
        Ok(memo.filter(|memo| self.clock.now() < memo.until))
    }

    /// The outcome of then, with the roster of today.
    async fn answer_from(&self, memo: Memo, id: SessionId) -> Result<Answer, GateError> {
        let outcome = memo.outcome.ok_or(GateError::Pending)?;
        self.store.confirm(&rooms::partition(id)).await?;
        Ok(Answer { outcome, room: self.room(id).await? })
    }
}

pub(super) fn key(request: B256) -> String {
    format!("memo:{request:x}")
}
