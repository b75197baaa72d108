//! The condition types that the local attester knows.

mod account_code;
mod fields;
mod nft_ownership;
mod token_balance;

use super::Check;
use crate::primitives::{Invalid, json::Object};

type Parse = fn(Object) -> Result<Box<dyn Check>, Invalid>;

const KINDS: &[(&str, Parse)] = &[
    ("token_balance", token_balance::parse),
    ("nft_ownership", nft_ownership::parse),
    ("account_code", account_code::parse),
];

pub fn find(kind: &str) -> Result<(&'static str, Parse), Invalid> {
    KINDS.iter().copied().find(|(name, _)| *name == kind).ok_or_else(|| {
        let names: Vec<_> = KINDS.iter().map(|(name, _)| *name).collect();
        Invalid::field("type", format!("must be one of {}", names.join(", ")))
    })
}
