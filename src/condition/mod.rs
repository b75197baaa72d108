//! What a room asks of a wallet. Pure: chain state comes in as an argument.
//!
//! A [`Condition`] is kept exactly as it was sent, because it is hashed, shown and passed upstream
//! in that form. The local attester parses it further into a [`Check`].

mod chain_id;
mod check;
mod kinds;
mod quantity;
mod state;
mod templates;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::{
    chain_id::ChainId,
    check::{Check, Halt, ParsedCondition},
    quantity::Quantity,
    state::{ChainState, Read, Reading},
    templates::Template,
};
use crate::primitives::{
    Invalid,
    json::{self, Object},
};

pub const MAX_CONDITIONS: usize = 10;

/// Room for a delegation with all its caveats. A room keeps its conditions in memory.
const MAX_CONDITION_BYTES: usize = 16 * 1024;

/// The fields that hold a [`Quantity`], in any condition type.
pub const QUANTITY_FIELDS: [&str; 4] = ["threshold", "multiple", "amount", "minFraction"];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Condition(Object);

impl Condition {
    /// Checks only what holds for every attester.
    pub fn new(fields: Object) -> Result<Self, Invalid> {
        if json::to_vec(&fields).len() > MAX_CONDITION_BYTES {
            return Err(Invalid::whole("is larger than 16 KiB"));
        }
        let condition = Self(fields);
        if !condition.get("type").is_some_and(Value::is_string) {
            return Err(Invalid::field("type", "is required, as in \"token_balance\""));
        }
        condition.parse_field::<ChainId>("chainId")?;
        for field in QUANTITY_FIELDS {
            condition.parse_field::<Quantity>(field)?;
        }
        Ok(condition)
    }

    pub fn kind(&self) -> &str {
        self.get("type").and_then(Value::as_str).unwrap_or_default()
    }

    /// `None` for the types whose chain is implied.
    pub fn chain(&self) -> Option<ChainId> {
        self.parse_field("chainId").ok().flatten()
    }

    /// `null` means absent.
    pub fn get(&self, field: &str) -> Option<&Value> {
        self.0.get(field).filter(|value| !value.is_null())
    }

    pub fn fields(&self) -> &Object {
        &self.0
    }

    fn parse_field<'a, T: Deserialize<'a>>(&'a self, field: &str) -> Result<Option<T>, Invalid> {
        let parsed = self.get(field).map(T::deserialize).transpose();
        parsed.map_err(|error| Invalid::field(field, error.to_string()))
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
