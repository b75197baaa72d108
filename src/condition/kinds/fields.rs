//! Fields that several condition types share.

use alloy::{primitives::Address, sol};
use serde::{Deserialize, Serialize};

use crate::{
    condition::{ChainId, Halt, Quantity},
    primitives::{Family, Invalid, parse_address},
};

sol! {
    function balanceOf(address owner) returns (uint256);
    function decimals() returns (uint8);
}

/// An address that remembers how it was written, since the receipt echoes it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct AddressAsSent {
    pub address: Address,
    text: String,
}

impl TryFrom<String> for AddressAsSent {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self { address: parse_address(&text)?, text })
    }
}

impl From<AddressAsSent> for String {
    fn from(sent: AddressAsSent) -> Self {
        sent.text
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "ChainId")]
pub struct EvmChain(pub u64);

impl TryFrom<ChainId> for EvmChain {
    type Error = &'static str;

    fn try_from(chain: ChainId) -> Result<Self, Self::Error> {
        match chain {
            ChainId::Evm(id) => Ok(Self(id)),
            _ => Err("must be an EVM chain for this type of condition"),
        }
    }
}

impl From<EvmChain> for ChainId {
    fn from(chain: EvmChain) -> Self {
        Self::Evm(chain.0)
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Quantity")]
pub struct Positive(pub Quantity);

impl TryFrom<Quantity> for Positive {
    type Error = &'static str;

    fn try_from(quantity: Quantity) -> Result<Self, Self::Error> {
        if quantity.is_zero() {
            return Err("must be more than 0, or every wallet would meet it");
        }
        Ok(Self(quantity))
    }
}

/// For a type that lives on one chain, which a condition may name or leave out.
pub fn ensure_chain(named: Option<ChainId>, only: ChainId) -> Result<(), Invalid> {
    match named {
        Some(named) if named != only => {
            Err(Invalid::field("chainId", format!("must be {only} here")))
        }
        _ => Ok(()),
    }
}

/// The halt for an agent that has no wallet on the condition's chain.
pub fn missing(family: Family) -> Halt {
    Halt::Rejected(Invalid::whole(format!("needs a {}", family.field())))
}
