//! The condition types that the local attester knows.

mod account_code;
mod eas_attestation;
mod erc7710_delegation;
mod erc8004_agent;
mod evm_view_call;
mod farcaster_id;
mod fields;
mod holding;
mod nft_ownership;
mod ratio_to_amount;
mod ratio_to_supply;
mod token_balance;

pub use self::{
    account_code::CodeState,
    erc8004_agent::AgentId,
    fields::{balanceOfCall, decimalsCall},
};
use super::Check;
use crate::primitives::{Invalid, json::Object};

type Parse = fn(Object) -> Result<Box<dyn Check>, Invalid>;

const KINDS: &[(&str, Parse)] = &[
    ("token_balance", token_balance::parse),
    ("nft_ownership", nft_ownership::parse),
    ("eas_attestation", eas_attestation::parse),
    ("farcaster_id", farcaster_id::parse),
    ("evm_view_call", evm_view_call::parse),
    ("ratio_to_amount", ratio_to_amount::parse),
    ("ratio_to_supply", ratio_to_supply::parse),
    ("erc8004_agent", erc8004_agent::parse),
    ("erc7710_delegation", erc7710_delegation::parse),
    ("account_code", account_code::parse),
];

pub fn find(kind: &str) -> Result<(&'static str, Parse), Invalid> {
    KINDS.iter().copied().find(|(name, _)| *name == kind).ok_or_else(|| {
        let names: Vec<_> = KINDS.iter().map(|(name, _)| *name).collect();
        Invalid::field("type", format!("must be one of {}", names.join(", ")))
    })
}
