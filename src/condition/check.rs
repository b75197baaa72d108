//! The local attester's view of a condition: what to read, and how to judge it.

use alloy::{primitives::Address, sol_types::SolCall};
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use super::{ChainId, ChainState, Condition, Read, Reading, kinds};
use crate::primitives::{Invalid, Wallet};

const MAX_LABEL_CHARS: usize = 100;

/// One condition type. To add one, write a file in `kinds/` and list it there.
pub trait Check: Send + Sync {
    fn chain(&self) -> ChainId;

    /// The receipt's `evaluatedCondition`, after its `type`, with keys in the order of the format.
    fn evaluated(&self) -> Value;

    /// Whether the wallet meets the condition. It is called again after [`Halt::Needs`], with
    /// those reads done, so every member's reads can share a batch.
    fn judge(&self, wallet: Wallet, state: &ChainState) -> Result<bool, Halt>;
}

/// Why a check has no answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Halt {
    Needs(Vec<Read>),
    /// The contract answers for nobody. That is never a "not met".
    Unreadable(String),
    /// The chain contradicts the condition.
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
    pub fn parse(condition: &Condition) -> Result<Self, Invalid> {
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

    pub fn evaluated(&self) -> Value {
        let mut evaluated = self.check.evaluated();
        if let Value::Object(fields) = &mut evaluated {
            fields.shift_insert(0, "type".into(), self.kind.into());
        }
        evaluated
    }
}
