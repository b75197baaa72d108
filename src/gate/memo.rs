//! Step 0 of a call: has this very request been made before?
//!
//! A request's hash covers its wallet, path and whole body, signature included. So whoever sends
//! it again is its author, and needs no new challenge.

use std::time::Duration;

use alloy::primitives::B256;
use serde::{Deserialize, Serialize};

use super::{Answer, Caller, Gate, GateError, rooms};
use crate::{
    billing::{BillingError, PaymentRecord, PaymentState},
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
        write.put_json(key(request), self, Some(self.until));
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
        let is_owed = self.is_owed_an_answer(caller).await?;
        if is_owed.is_none() && caller.idempotency_key.is_none() {
            return Ok(None);
        }
        let memo = self.memo(id, caller.request).await?;
        let has_key = caller.idempotency_key.is_some()
            && memo.as_ref().is_some_and(|memo| memo.idempotency_key == caller.idempotency_key);
        match (is_owed, has_key) {
            (Some(true), _) | (_, true) => self.answer_from(memo, id).await.map(Some),
            (Some(false), false) => Err(BillingError::PaymentUsed.into()),
            (None, false) => Ok(None),
        }
    }

    /// The answer of a call that is known to have been published.
    pub(super) async fn published_answer(
        &self,
        id: SessionId,
        request: B256,
    ) -> Result<Answer, GateError> {
        self.answer_from(self.memo(id, request).await?, id).await
    }

    /// `None` unless the request's payment has settled for this very request.
    async fn is_owed_an_answer(&self, caller: &Caller) -> Result<Option<bool>, GateError> {
        let Some(tender) = &caller.tender else { return Ok(None) };
        let record = self.billing.record_of(&tender.payment).await?;
        let Some(PaymentRecord { state, .. }) = record.filter(|it| it.request == caller.request)
        else {
            return Ok(None);
        };
        let PaymentState::Settled { transaction, refunded, told } = state else {
            return Err(GateError::Pending);
        };
        let is_owed = !told && self.billing.mark_told(&tender.payment).await?;
        if is_owed || caller.idempotency_key.is_some() {
            tender.report(Ok(transaction));
        }
        match refunded {
            Some(credits) if is_owed => Err(GateError::Refunded { credits, cause: None }),
            _ => Ok(Some(is_owed)),
        }
    }

    async fn memo(&self, id: SessionId, request: B256) -> Result<Option<Memo>, GateError> {
        let record = self.store.get(&rooms::partition(id), &key(request)).await?;
        let memo = record.map(|record| record.decode::<Memo>()).transpose()?;
        Ok(memo.filter(|memo| self.clock.now() < memo.until))
    }

    /// The outcome of then, with the roster of today.
    async fn answer_from(&self, memo: Option<Memo>, id: SessionId) -> Result<Answer, GateError> {
        let outcome = memo.ok_or(RoomError::NotFound)?.outcome.ok_or(GateError::Pending)?;
        Ok(Answer { outcome, room: self.room(id).await? })
    }
}

fn key(request: B256) -> String {
    format!("memo:{request:x}")
}
