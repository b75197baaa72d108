use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::Value;

use crate::primitives::Family;

/// A chain as the API names it: a number for an EVM chain, and else a word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ChainId {
    Evm(u64),
    Solana,
    Sui,
    Tron,
}

impl ChainId {
    pub const BASE: Self = Self::Evm(8453);

    /// `None` for an EVM chain.
    pub fn family(self) -> Option<Family> {
        match self {
            Self::Evm(_) => None,
            Self::Solana => Some(Family::Solana),
            Self::Sui => Some(Family::Sui),
            Self::Tron => Some(Family::Tron),
        }
    }
}

impl fmt::Display for ChainId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Evm(id) => id.fmt(f),
            Self::Solana => f.write_str("solana"),
            Self::Sui => f.write_str("sui"),
            Self::Tron => f.write_str("tron"),
        }
    }
}

impl FromStr for ChainId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "solana" => Ok(Self::Solana),
            "sui" => Ok(Self::Sui),
            "tron" => Ok(Self::Tron),
            "xrpl" | "bitcoin" | "stellar" => {
                Err("XRPL, Bitcoin and Stellar wallets cannot prove ownership and are not accepted")
            }
            _ => text.parse().map(Self::Evm).map_err(|_| EXPECTED),
        }
    }
}

const EXPECTED: &str = r#"must be an EVM chain id, such as 8453, or "solana", "sui" or "tron""#;

impl Serialize for ChainId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Evm(id) => serializer.serialize_u64(*id),
            named => serializer.collect_str(named),
        }
    }
}

/// `"8453"` can only mean 8453, so it is taken too.
impl<'de> Deserialize<'de> for ChainId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => text.parse(),
            other => other.as_u64().map(Self::Evm).ok_or(EXPECTED),
        }
        .map_err(D::Error::custom)
    }
}
