//! The local attester's view of a condition: what to read, and how to judge it.

use alloy::{
    primitives::{Address, B256, U256},
    sol_types::SolCall,
};
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use super::{ChainId, ChainState, Condition, Read, Reading, kinds};
use crate::primitives::{Invalid, Wallets};

const MAX_LABEL_CHARS: usize = 100;

/// One condition type. To add one, write a file in `kinds/` and list it there.
pub trait Check: Send + Sync {
    fn chain(&self) -> ChainId;

    /// It is called again after [`Halt::Needs`], with those reads done, so every member's reads
    /// can share a batch. The other methods are called only once this has given a judgement.
    fn judge(&self, wallets: &Wallets, state: &ChainState) -> Result<Judgement, Halt>;

    /// The receipt's `evaluatedCondition`, after its `type`, with keys in the order of the format.
    fn evaluated(&self, wallets: &Wallets, state: &ChainState) -> Value;

    /// The fact that the judgement rests on, if a Merkle proof can show it.
    fn provable(&self, _: &Wallets, _: &ChainState) -> Option<Provable> {
        None
    }

    /// The receipt's `declaredLimits`.
    fn limits(&self) -> Option<Value> {
        None
    }

    /// Whether it needs an index of Solana's digital assets, which a plain node lacks.
    fn needs_asset_index(&self) -> bool {
        false
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Judgement {
    pub met: bool,
    /// One more field for the receipt, which says how or why.
    pub note: Option<(&'static str, &'static str)>,
}

impl Judgement {
    /// Met unless one of the faults holds. The first that does is the `failReason`.
    pub(super) fn unless(faults: impl IntoIterator<Item = (bool, &'static str)>) -> Self {
        let reason = faults.into_iter().find_map(|(holds, reason)| holds.then_some(reason));
        Self { met: reason.is_none(), note: reason.map(|reason| ("failReason", reason)) }
    }
}

impl From<bool> for Judgement {
    fn from(met: bool) -> Self {
        Self { met, note: None }
    }
}

/// A fact of an EVM chain's state, with the value that was judged.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Provable {
    TokenBalance {
        token: Address,
        owner: Address,
        balance: U256,
    },
    Balance {
        owner: Address,
        balance: U256,
    },
    /// `delegate` is set for an EIP-7702 account.
    Code {
        owner: Address,
        is_empty: bool,
        delegate: Option<Address>,
    },
    Revocation {
        manager: Address,
        key: B256,
        is_revoked: bool,
    },
}

/// Why a check has no answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Halt {
    Needs(Vec<Read>),
    /// The contract answers for nobody. That is never a "not met".
    Unreadable(String),
    /// The chain contradicts the condition, or a wallet that it needs is missing.
    Rejected(Invalid),
}

impl Halt {
    pub(super) fn no_answer<C: SolCall>(contract: Address, reading: &Reading) -> Self {
        Self::Unreadable(match reading {
            Reading::NoContract => format!("there is no contract at {contract}"),
            _ => format!("the contract at {contract} does not answer {}", C::SIGNATURE),
        })
    }

    /// Both values. If both need reads, they are asked for together, which saves a round trip.
    pub(super) fn both<A, B>(a: Result<A, Self>, b: Result<B, Self>) -> Result<(A, B), Self> {
        match (a, b) {
            (Err(Self::Needs(a)), Err(Self::Needs(b))) => Err(Self::Needs([a, b].concat())),
            (a, b) => Ok((a?, b?)),
        }
    }
}

pub struct ParsedCondition {
    pub kind: &'static str,
    pub label: String,
    pub check: Box<dyn Check>,
}

impl ParsedCondition {
    /// Refuses a field that the type does not have: a misspelt one must not weaken the room.
    pub(super) fn parse(condition: &Condition) -> Result<Self, Invalid> {
        let (kind, parse) = kinds::find(condition.kind())?;
        let label: String = match condition.get("label") {
            None => String::new(),
            Some(Value::String(label)) if label.chars().count() <= MAX_LABEL_CHARS => {
                label.nfc().collect()
            }
            Some(_) => {
                let reason = format!("must be text of at most {MAX_LABEL_CHARS} characters");
                return Err(Invalid::field("label", reason));
            }
        };
        let mut fields = condition.fields().clone();
        fields.retain(|field, _| field != "type" && field != "label");
        Ok(Self { kind, label, check: parse(fields)? })
    }

    pub fn evaluated(&self, wallets: &Wallets, state: &ChainState) -> Value {
        let mut evaluated = self.check.evaluated(wallets, state);
        if let Value::Object(fields) = &mut evaluated {
            fields.shift_insert(0, "type".into(), self.kind.into());
        }
        evaluated
    }
}
