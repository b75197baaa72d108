//! Each wallet's money, in a partition of its own. `migrations/README.md` lists the records.
//!
//! Every write replaces the `account` record, whose version so guards the whole partition. A
//! balance changes only by [`Draft::record`], which adds the entry that explains it to the same
//! write. Nothing here ever expires, apart from tallies and the marks of void calls.

mod audit;
mod call;
mod calls;
mod entry;

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

pub use self::{
    audit::Audit,
    call::{Call, CallState, EntryBudget, Funds, PaymentRecord, PaymentState},
    calls::LEASE,
    entry::{Balance, Entry, Movement},
};
use super::{BillingError, Credits, Usdc};
use crate::{
    condition::ChainId,
    primitives::{Clock, Invalid, SolanaAddress, Timestamp, Wallet},
    store::{MAX_WRITE_ATTEMPTS, Partition, Record, Store, StoreError, Write},
};

const PARTITION_PREFIX: &str = "wallet:";
const ACCOUNT: &str = "account";

/// Who has an account. A Solana payment without a memo credits a Solana address.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Owner {
    Evm(Wallet),
    Solana(SolanaAddress),
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Evm(wallet) => wallet.fmt(f),
            Self::Solana(address) => address.fmt(f),
        }
    }
}

fn partition(owner: &impl fmt::Display) -> Partition {
    Partition::durable(format!("{PARTITION_PREFIX}{owner}"))
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Account {
    #[serde(flatten)]
    balance: Balance,
    /// How many entries of the log the balance includes.
    entries: u64,
}

/// One atomic change to a wallet's partition.
struct Draft {
    account: Account,
    write: Write,
    now: Timestamp,
}

impl Draft {
    /// Changes nothing, and gives `false`, if the balance cannot bear it.
    #[must_use]
    fn record(&mut self, movement: Movement) -> bool {
        let Some(balance) = self.account.balance.after(&movement) else { return false };
        self.account = Account { balance, entries: self.account.entries + 1 };
        self.write.append(&Entry { at: self.now, movement });
        true
    }
}

#[derive(Clone)]
pub struct Ledger {
    store: Store,
    clock: Arc<dyn Clock>,
}

impl Ledger {
    /// The prefix of an account's partition, and the key that every account has.
    pub(crate) const ACCOUNTS: (&str, &str) = (PARTITION_PREFIX, ACCOUNT);

    pub fn new(store: Store, clock: Arc<dyn Clock>) -> Self {
        Self { store, clock }
    }

    pub async fn balance(&self, wallet: Wallet) -> Result<Balance, StoreError> {
        let record = self.store.get(&partition(&wallet), ACCOUNT).await?;
        Ok(Record::decode_or_default::<Account>(record)?.balance)
    }

    pub async fn grant(
        &self,
        wallet: Wallet,
        credits: Credits,
        note: Option<String>,
    ) -> Result<Balance, BillingError> {
        self.change(partition(&wallet), [], |draft, []| {
            credit(draft, Movement::Grant { credits, note: note.clone() })
        })
        .await
    }

    /// Credits a payment, unless this owner has claimed it before. `transaction` must be in its
    /// one canonical spelling.
    pub async fn purchase(
        &self,
        owner: &Owner,
        chain: ChainId,
        transaction: &str,
        paid: Usdc,
        credits: Credits,
    ) -> Result<Option<Balance>, BillingError> {
        let key = purchase_key(chain, transaction);
        self.change(partition(owner), [&key], |draft, [claimed]| {
            if claimed.is_some() {
                return Ok(None);
            }
            draft.write.put_json(&key, &draft.account.entries, None);
            let transaction = transaction.to_owned();
            credit(draft, Movement::Purchase { credits, paid, chain, transaction }).map(Some)
        })
        .await
    }

    /// Gives `change` the account and the records at `keys`, and stores what it drafts, if
    /// anything, on condition that the partition is still the same.
    async fn change<T, E: From<StoreError>, const N: usize>(
        &self,
        partition: Partition,
        keys: [&str; N],
        change: impl Fn(&mut Draft, [Option<Record>; N]) -> Result<T, E>,
    ) -> Result<T, E> {
        let _turn = self.store.turn(&partition).await;
        let keys: Vec<&str> = keys.into_iter().chain([ACCOUNT]).collect();
        for _ in 0..MAX_WRITE_ATTEMPTS {
            let mut records = self.store.engine().read(&partition, &keys).await?;
            let account = records.pop().flatten();
            let mut write = Write::to(partition.clone());
            write.expect(ACCOUNT, account.as_ref().map(|record| record.version));
            let account = Record::decode_or_default(account)?;

            let mut draft = Draft { account, write, now: self.clock.now() };
            let value = change(&mut draft, std::array::from_fn(|index| records[index].take()))?;
            if draft.write.is_empty() {
                return Ok(value);
            }
            draft.write.put_json(ACCOUNT, &draft.account, None);
            if self.store.commit(draft.write).await? {
                return Ok(value);
            }
        }
        Err(StoreError::Contended.into())
    }
}

fn credit(draft: &mut Draft, movement: Movement) -> Result<Balance, BillingError> {
    if !draft.record(movement) {
        return Err(Invalid::whole("that is more credits than a balance can hold").into());
    }
    Ok(draft.account.balance)
}

fn purchase_key(chain: ChainId, transaction: &str) -> String {
    format!("purchase:{chain}:{transaction}")
}
