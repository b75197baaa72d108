//! Moving a [call](super::call) from state to state, with its payer's money.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    Call, CallState, Draft, EntryBudget, Funds, Ledger, Movement, PARTITION_PREFIX, PaymentRecord,
    PaymentState, partition,
};
use crate::{
    billing::{
        BillingError, Credits,
        x402::{Authorization, Claimed},
    },
    condition::ChainId,
    primitives::Timestamp,
    room::CallId,
    store::{Partition, Record, StoreError, Write},
};

/// A call that its process has not touched for this long is taken over.
pub const LEASE: Duration = Duration::from_secs(10);

const CALL_PREFIX: &str = "call:";
const VOID_MEMORY: Duration = Duration::from_hours(1);
const ENTRY_BUDGET_WINDOW: Duration = Duration::from_hours(24);

/// A payer that empties its wallet after the verification gets our work for nothing, but not often.
const FAILURES: &str = "failures";
const MAX_FAILURES: u64 = 5;
const FAILURE_WINDOW: Duration = Duration::from_mins(10);

#[derive(Serialize, Deserialize)]
struct Tally {
    count: u64,
    until: Timestamp,
}

impl Tally {
    fn current(
        record: Option<Record>,
        now: Timestamp,
        window: Duration,
    ) -> Result<Self, StoreError> {
        let stored = record.map(|record| record.decode::<Self>()).transpose()?;
        Ok(stored
            .filter(|tally| now < tally.until)
            .unwrap_or(Self { count: 0, until: now + window }))
    }

    fn store(self, count: u64, key: &str, write: &mut Write) {
        write.put_json(key, &Self { count, ..self }, Some(self.until));
    }
}

impl Call {
    /// Its name on the list of due work.
    pub fn due_item(&self) -> String {
        format!("{}/{}", self.payer, self.id)
    }

    fn key(&self) -> String {
        call_key(self.id)
    }

    /// The record that counts calls of this kind.
    fn tally_key(&self) -> String {
        match self.funds {
            Funds::Credits { .. } => format!("entries:{}", self.room),
            Funds::X402 { .. } => FAILURES.into(),
        }
    }

    fn open(&self, draft: &mut Draft, void: Option<Record>) -> Result<(), StoreError> {
        if void.is_some() {
            return Err(StoreError::Failed("a call took too long to open".into()));
        }
        draft.write.schedule(self.due_item(), draft.now + LEASE);
        draft.write.put_json(self.key(), self, None);
        Ok(())
    }
}

impl Ledger {
    /// Opens a call by holding its credits, or by claiming its payment, which no other call can
    /// then use. `false` if the credits, or the entry budget, do not reach.
    pub async fn open(&self, call: &Call) -> Result<bool, BillingError> {
        match &call.funds {
            Funds::Credits { credits, budget } => Ok(self.hold(call, *credits, *budget).await?),
            Funds::X402 { claimed, .. } => self.claim(call, claimed).await.map(|()| true),
        }
    }

    async fn hold(
        &self,
        call: &Call,
        credits: Credits,
        budget: Option<EntryBudget>,
    ) -> Result<bool, StoreError> {
        let (tally_key, void_key) = (call.tally_key(), void_key(call.id));
        self.change(partition(&call.payer), [&tally_key, &void_key], |draft, [entries, void]| {
            let entries = Tally::current(entries, draft.now, ENTRY_BUDGET_WINDOW)?;
            let is_over_budget = budget.is_some_and(|EntryBudget(most)| entries.count >= most);
            if is_over_budget || !draft.record(Movement::Hold { credits, call: call.id }) {
                return Ok(false);
            }
            call.open(draft, void)?;
            if budget.is_some() {
                let count = entries.count + 1;
                entries.store(count, &tally_key, &mut draft.write);
            }
            Ok(true)
        })
        .await
    }

    async fn claim(&self, call: &Call, claimed: &Claimed) -> Result<(), BillingError> {
        let (key, void_key) =
            (payment_key(claimed.chain, &claimed.authorization), void_key(call.id));
        self.change(
            partition(&call.payer),
            [&key, FAILURES, &void_key],
            |draft, [payment, failures, void]| {
                if payment.is_some() {
                    return Err(BillingError::PaymentUsed);
                }
                let failures = Tally::current(failures, draft.now, FAILURE_WINDOW)?;
                if failures.count >= MAX_FAILURES {
                    let retry_after = failures.until.since(draft.now);
                    return Err(BillingError::TooManyFailures { retry_after });
                }
                call.open(draft, void)?;
                let record = PaymentRecord { request: call.request, state: PaymentState::InUse };
                draft.write.put_json(&key, &record, None);
                Ok(())
            },
        )
        .await
    }

    /// Moves the call on, if it is still in the state in which `call` saw it. Either way it gives
    /// the call as it now stands, or `None` if it has been closed.
    pub async fn advance(&self, call: &Call, to: CallState) -> Result<Option<Call>, StoreError> {
        let (key, tally_key) = (call.key(), call.tally_key());
        self.change(partition(&call.payer), [&key, &tally_key], |draft, [stored, tally]| {
            let Some(stored) = stored.map(|record| record.decode::<Call>()).transpose()? else {
                return Ok(None);
            };
            if stored.state != call.state {
                // Written again, since the caller acts on it, and another's write may be unconfirmed.
                draft.write.put_json(&key, &stored, None);
                return Ok(Some(stored));
            }
            let call = Call { state: to.clone(), ..stored };
            draft.write.put_json(&key, &call, None);
            account_for(&call, draft, tally)?;
            Ok(Some(call))
        })
        .await
    }

    /// Ends a call that has been taken or released. Gives what was refunded, if `refund` is set.
    pub async fn close(
        &self,
        call: &Call,
        refund: bool,
        told: bool,
    ) -> Result<Credits, StoreError> {
        let (Funds::Credits { credits, .. } | Funds::X402 { refund: credits, .. }) = call.funds;
        let key = call.key();
        self.change(partition(&call.payer), [&key], |draft, [stored]| {
            if stored.is_none() {
                return Ok(credits);
            }
            draft.write.delete(&key);
            draft.write.finish(call.due_item());
            if refund {
                record(draft, Movement::Refund { credits, call: call.id })?;
            }
            if let (
                Funds::X402 { claimed, .. },
                &CallState::Taken { transaction: Some(transaction) },
            ) = (&call.funds, &call.state)
            {
                let state = PaymentState::Settled {
                    transaction,
                    refunded: refund.then_some(credits),
                    told,
                };
                let key = payment_key(claimed.chain, &claimed.authorization);
                draft.write.put_json(key, &PaymentRecord { request: call.request, state }, None);
            }
            Ok(credits)
        })
        .await
    }

    pub async fn payment(
        &self,
        chain: ChainId,
        authorization: &Authorization,
    ) -> Result<Option<PaymentRecord>, StoreError> {
        let key = payment_key(chain, authorization);
        self.store
            .get(&partition(&authorization.from), &key)
            .await?
            .map(|it| it.decode())
            .transpose()
    }

    /// Notes that a settled payment's answer is being handed over. `false` if it already was.
    pub async fn mark_told(
        &self,
        chain: ChainId,
        authorization: &Authorization,
    ) -> Result<bool, StoreError> {
        let key = payment_key(chain, authorization);
        self.change(partition(&authorization.from), [&key], |draft, [stored]| {
            let Some(stored) = stored else { return Ok(false) };
            let mut payment: PaymentRecord = stored.decode()?;
            let PaymentState::Settled { told: told @ false, .. } = &mut payment.state else {
                return Ok(false);
            };
            *told = true;
            draft.write.put_json(&key, &payment, None);
            Ok(true)
        })
        .await
    }

    /// The call that an item of due work names. An item that names none is taken off the list.
    pub async fn due_call(&self, item: &str) -> Result<Option<Call>, StoreError> {
        let parsed = item.split_once('/').and_then(|(payer, id)| Some((payer, id.parse().ok()?)));
        let (payer, id) =
            parsed.ok_or_else(|| StoreError::Damaged(format!("due work {item:?}")))?;
        let (key, partition) = (call_key(id), partition(&payer));
        let call = self.change(partition.clone(), [&key], |draft, [stored]| {
            if stored.is_none() {
                // Its opening may still be on its way, and would not be on the list any more.
                draft.write.put(void_key(id), Default::default(), Some(draft.now + VOID_MEMORY));
                draft.write.finish(item.to_owned());
            }
            stored.map(|record| record.decode::<Call>()).transpose()
        });
        let call = call.await?;
        if call.as_ref().is_some_and(|call| {
            matches!(call.state, CallState::Taken { .. } | CallState::Released { .. })
        }) {
            self.store.confirm(&partition).await?;
        }
        Ok(call)
    }

    /// The due work that goes with a stored record, if that is an open call's.
    pub fn due_item_of(partition: &Partition, key: &str) -> Option<String> {
        let payer = partition.name().strip_prefix(PARTITION_PREFIX)?;
        Some(format!("{payer}/{}", key.strip_prefix(CALL_PREFIX)?))
    }

    /// Sets when the call next falls due.
    pub async fn postpone(&self, call: &Call, delay: Duration) -> Result<(), StoreError> {
        let mut write = Write::to(partition(&call.payer));
        write.schedule(call.due_item(), self.clock.now() + delay);
        self.store.commit(write).await.map(drop)
    }
}

/// What a call's new state means for the payer's money.
fn account_for(call: &Call, draft: &mut Draft, tally: Option<Record>) -> Result<(), StoreError> {
    let id = call.id;
    match (&call.funds, &call.state) {
        (_, CallState::Held | CallState::Settling) => {}
        (&Funds::Credits { credits, .. }, CallState::Taken { .. }) => {
            record(draft, Movement::Take { credits, call: id })?;
        }
        (&Funds::Credits { credits, budget }, CallState::Released { .. }) => {
            record(draft, Movement::Release { credits, call: id })?;
            if budget.is_some() {
                let entries = Tally::current(tally, draft.now, ENTRY_BUDGET_WINDOW)?;
                let count = entries.count.saturating_sub(1);
                entries.store(count, &call.tally_key(), &mut draft.write);
            }
        }
        (Funds::X402 { claimed, .. }, CallState::Taken { transaction }) => {
            let transaction = transaction.unwrap_or_default().to_string();
            let (paid, chain) = (claimed.authorization.value, claimed.chain);
            record(draft, Movement::Payment { paid, chain, transaction, call: id })?;
        }
        (Funds::X402 { claimed, .. }, CallState::Released { payer_at_fault }) => {
            // It took nothing, so it may serve any request.
            draft.write.delete(payment_key(claimed.chain, &claimed.authorization));
            if *payer_at_fault {
                let failures = Tally::current(tally, draft.now, FAILURE_WINDOW)?;
                let count = failures.count + 1;
                failures.store(count, FAILURES, &mut draft.write);
            }
        }
    }
    Ok(())
}

/// For a movement that follows from the call's own hold, and so cannot fail on sound books.
fn record(draft: &mut Draft, movement: Movement) -> Result<(), StoreError> {
    let damaged =
        || StoreError::Damaged("a balance does not match its calls: run the audit".into());
    draft.record(movement).then_some(()).ok_or_else(damaged)
}

pub(super) fn call_key(id: CallId) -> String {
    format!("{CALL_PREFIX}{id}")
}

fn void_key(id: CallId) -> String {
    format!("void:{id}")
}

/// The partition adds the payer.
fn payment_key(chain: ChainId, authorization: &Authorization) -> String {
    format!("payment:{chain}:{}", authorization.nonce)
}
