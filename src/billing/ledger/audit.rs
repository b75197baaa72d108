//! Proving that the ledger adds up. It only reads, and may run while the service does.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::{
    ACCOUNT, Account, Balance, Entry, Ledger, Movement, PARTITION_PREFIX, calls::call_key,
    purchase_key,
};
use crate::{
    billing::Credits,
    room::CallId,
    store::{self, Partition, Record, StoreError},
};

const ENTRIES_PER_READ: u64 = 1000;

/// Totals in credits. `left` and `held` are the stored balances; the rest comes from the entries.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Audit {
    pub accounts: u64,
    pub entries: u64,
    pub bought: u128,
    pub granted: u128,
    pub refunded: u128,
    pub left: u128,
    pub held: u128,
    pub spent: u128,
    /// In base units of USDC.
    pub paid_for_credits: u128,
    pub paid_over_x402: u128,
    /// Empty if the ledger adds up.
    pub faults: Vec<String>,
}

/// One account's history, as far as it has been replayed.
#[derive(Default)]
struct Replay {
    balance: Balance,
    holds: HashMap<CallId, Credits>,
    /// Calls that were charged and have not been refunded.
    charged: HashSet<CallId>,
    purchases: HashSet<String>,
}

impl Ledger {
    pub async fn audit(&self) -> Result<Audit, StoreError> {
        let mut audit = Audit::default();
        for partition in self.store.engine().scan(PARTITION_PREFIX, ACCOUNT).await? {
            audit.accounts += 1;
            match self.audit_account(&partition, &mut audit).await {
                Err(StoreError::Damaged(fault)) => {
                    audit.faults.push(format!("{}: {fault}", partition.name()));
                }
                other => other?,
            }
        }
        let (came_in, went) =
            (audit.bought + audit.granted + audit.refunded, audit.left + audit.held + audit.spent);
        if came_in != went {
            audit.faults.push(format!("{came_in} credits came in, but {went} are accounted for"));
        }
        Ok(audit)
    }

    async fn audit_account(
        &self,
        partition: &Partition,
        audit: &mut Audit,
    ) -> Result<(), StoreError> {
        let stored = self.store.get(partition, ACCOUNT).await?;
        let account: Account = Record::decode_or_default(stored.clone())?;
        audit.left += u128::from(account.balance.available.0);
        audit.held += u128::from(account.balance.held.0);

        let mut replay = Replay::default();
        let mut position = 0;
        while position < account.entries {
            let limit = ENTRIES_PER_READ.min(account.entries - position);
            let page = self.store.engine().log(partition, position, limit as usize).await?;
            sound(!page.is_empty(), || format!("entry {position} is missing"))?;
            for entry in page {
                let Entry { movement, .. } = store::decode(&entry)?;
                sound(replay.take_in(&movement), || {
                    format!("entry {position} cannot be: {movement:?}")
                })?;
                audit.count(&movement);
                position += 1;
            }
        }
        sound(replay.balance == account.balance, || {
            format!("its entries come to {:?}, but it has {:?}", replay.balance, account.balance)
        })?;
        for key in &replay.purchases {
            let claim = self.store.get(partition, key).await?;
            sound(claim.is_some(), || format!("{key} could be claimed again"))?;
        }

        // The rest compares with records that come and go, so it counts only if nothing has moved.
        let calls: Vec<_> = replay.holds.into_keys().map(call_key).collect();
        let calls = self.store.get_many(partition, &calls).await?;
        let beyond = self.store.engine().log(partition, account.entries, 1).await?;
        if self.store.get(partition, ACCOUNT).await? == stored {
            sound(calls.iter().all(Option::is_some), || "credits are held for no call".into())?;
            sound(beyond.is_empty(), || "it has entries that its balance leaves out".into())?;
        }
        Ok(())
    }
}

impl Replay {
    /// Whether the movement could have happened at this point.
    fn take_in(&mut self, movement: &Movement) -> bool {
        let Some(balance) = self.balance.after(movement) else { return false };
        self.balance = balance;
        match movement {
            Movement::Purchase { chain, transaction, .. } => {
                self.purchases.insert(purchase_key(*chain, transaction))
            }
            Movement::Grant { .. } => true,
            Movement::Hold { credits, call } => self.holds.insert(*call, *credits).is_none(),
            Movement::Take { credits, call } => {
                self.holds.remove(call) == Some(*credits) && self.charged.insert(*call)
            }
            Movement::Release { credits, call } => self.holds.remove(call) == Some(*credits),
            Movement::Payment { call, .. } => self.charged.insert(*call),
            Movement::Refund { call, .. } => self.charged.remove(call),
        }
    }
}

impl Audit {
    fn count(&mut self, movement: &Movement) {
        self.entries += 1;
        match *movement {
            Movement::Purchase { credits, paid, .. } => {
                self.bought += u128::from(credits.0);
                self.paid_for_credits += u128::from(paid.0);
            }
            Movement::Grant { credits, .. } => self.granted += u128::from(credits.0),
            Movement::Take { credits, .. } => self.spent += u128::from(credits.0),
            Movement::Refund { credits, .. } => self.refunded += u128::from(credits.0),
            Movement::Payment { paid, .. } => self.paid_over_x402 += u128::from(paid.0),
            Movement::Hold { .. } | Movement::Release { .. } => {}
        }
    }
}

fn sound(holds: bool, fault: impl FnOnce() -> String) -> Result<(), StoreError> {
    if holds { Ok(()) } else { Err(StoreError::Damaged(fault())) }
}
