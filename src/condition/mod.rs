//! What a room asks of a wallet. Pure: chain state comes in as an argument.
//!
//! A [`Condition`] is kept exactly as it was sent, because it is hashed, shown and passed upstream
//! in that form. The local attester parses it further into a [`Check`].

mod chain_id;
mod check;
mod delegation;
mod kinds;
mod quantity;
mod state;
mod templates;

use std::{
    collections::BTreeSet,
    fmt,
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

pub use self::{
    chain_id::ChainId,
    check::{Check, Halt, Judgement, ParsedCondition, Provable},
    delegation::{Delegation, Manager, revocation_key},
    kinds::{AgentId, CodeState, balanceOfCall, decimalsCall},
    quantity::Quantity,
    state::{ChainState, Read, Reading},
    templates::{TEMPLATES, Template},
};
use crate::primitives::{
    Invalid, Wallets,
    json::{self, Object},
};

pub const MAX_CONDITIONS: usize = 10;

/// Room for a delegation with all its caveats. A room keeps its conditions in memory.
const MAX_CONDITION_BYTES: usize = 16 * 1024;

/// The fields that hold a [`Quantity`], in any condition type.
pub const QUANTITY_FIELDS: [&str; 4] = ["threshold", "multiple", "amount", "minFraction"];

/// Cheap to clone, and parsed at most once.
#[derive(Clone)]
pub struct Condition(Arc<Shared>);

struct Shared {
    fields: Object,
    text_len: usize,
    parsed: OnceLock<Result<ParsedCondition, Invalid>>,
}

impl Condition {
    /// Checks only what holds for every attester.
    pub fn new(fields: Object) -> Result<Self, Invalid> {
        let condition = Self::unchecked(fields);
        if condition.text_len() > MAX_CONDITION_BYTES {
            return Err(Invalid::whole("is larger than 16 KiB"));
        }
        if !condition.get("type").is_some_and(Value::is_string) {
            return Err(Invalid::field("type", "is required, as in \"token_balance\""));
        }
        condition.parse_field::<ChainId>("chainId")?;
        for field in QUANTITY_FIELDS {
            condition.parse_field::<Quantity>(field)?;
        }
        Ok(condition)
    }

    fn unchecked(fields: Object) -> Self {
        Self(Arc::new(Shared {
            text_len: json::to_vec(&fields).len(),
            fields,
            parsed: OnceLock::new(),
        }))
    }

    pub fn kind(&self) -> &str {
        self.get("type").and_then(Value::as_str).unwrap_or_default()
    }

    /// `None` for the types whose chain is implied, which is always an EVM chain.
    pub fn chain(&self) -> Option<ChainId> {
        self.parse_field("chainId").ok().flatten()
    }

    /// `null` means absent.
    pub fn get(&self, field: &str) -> Option<&Value> {
        self.0.fields.get(field).filter(|value| !value.is_null())
    }

    pub fn fields(&self) -> &Object {
        &self.0.fields
    }

    pub fn text_len(&self) -> usize {
        self.0.text_len
    }

    /// As the local attester understands it.
    pub fn parsed(&self) -> Result<&ParsedCondition, Invalid> {
        self.0.parsed.get_or_init(|| ParsedCondition::parse(self)).as_ref().map_err(Clone::clone)
    }

    pub fn parse_field<'a, T: Deserialize<'a>>(
        &'a self,
        field: &str,
    ) -> Result<Option<T>, Invalid> {
        let parsed = self.get(field).map(T::deserialize).transpose();
        parsed.map_err(|error| Invalid::field(field, error.to_string()))
    }
}

/// Only the type, since a condition may hold a delegation, which no log may show.
impl fmt::Debug for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Condition").field(&self.kind()).finish()
    }
}

impl Serialize for Condition {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.fields.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Condition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Object::deserialize(deserializer).map(Self::unchecked)
    }
}

/// What an attester is asked about one agent.
#[derive(Debug, Clone)]
pub struct Question {
    pub wallets: Wallets,
    /// The room's, and then those of the agent's standing.
    pub conditions: Vec<Condition>,
    pub with_proofs: bool,
    /// Leave a delegation's limits out of the receipt.
    pub hide_limits: bool,
}

impl Question {
    /// Those that the local attester would read.
    pub fn chains(&self) -> BTreeSet<ChainId> {
        self.conditions.iter().filter_map(|it| Some(it.parsed().ok()?.check.chain())).collect()
    }

    /// The wallet that the receipt's JWT names: of the families that are evaluated, the first in
    /// the order EVM, Solana, Tron, Sui.
    pub fn subject(&self) -> String {
        use crate::primitives::Family::{Solana, Sui, Tron};
        let families: Option<Vec<_>> =
            self.conditions.iter().map(|it| it.chain()?.family()).collect();
        let first =
            families.and_then(|used| [Solana, Tron, Sui].into_iter().find(|it| used.contains(it)));
        match first.and_then(|family| self.wallets.of(family)) {
            Some(linked) => linked.to_string(),
            None => self.wallets.wallet.checksummed(),
        }
    }
}

/// Applies `parse` to each of a room's conditions, and names the one at fault.
pub fn parse_each<In, Out>(
    conditions: impl IntoIterator<Item = In>,
    parse: impl Fn(In) -> Result<Out, Invalid>,
) -> Result<Vec<Out>, Invalid> {
    let parse_one =
        |(index, condition)| parse(condition).map_err(|fault| in_condition(index, fault));
    conditions.into_iter().enumerate().map(parse_one).collect()
}

pub fn in_condition(index: usize, fault: Invalid) -> Invalid {
    fault.within(format_args!("conditions[{index}]"))
}
