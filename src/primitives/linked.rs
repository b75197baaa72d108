//! Wallets on the chains that are not EVM. An agent links them to the EVM wallet that it acts with.

use std::{fmt, str::FromStr};

use alloy::primitives::{Address, B256};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Wallet, serde_as_text};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    Solana,
    Sui,
    Tron,
}

impl Family {
    /// The request field that holds a wallet of this family.
    pub fn field(self) -> &'static str {
        match self {
            Self::Solana => "solanaWallet",
            Self::Sui => "suiWallet",
            Self::Tron => "tronWallet",
        }
    }

    pub fn parse(self, text: &str) -> Result<LinkedWallet, &'static str> {
        match self {
            Self::Solana => text.parse().map(LinkedWallet::Solana),
            Self::Sui => text.parse().map(LinkedWallet::Sui),
            Self::Tron => text.parse().map(LinkedWallet::Tron),
        }
    }
}

/// 32 bytes, in base58. Letter case matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SolanaAddress(pub [u8; 32]);

impl fmt::Display for SolanaAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&bs58::encode(self.0).into_string())
    }
}

impl FromStr for SolanaAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut bytes = [0; 32];
        match bs58::decode(text.trim()).onto(&mut bytes) {
            Ok(32) => Ok(Self(bytes)),
            _ => Err("must be a Solana address: 32 bytes in base58"),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct SuiAddress(pub B256);

impl fmt::Display for SuiAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for SuiAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.trim().strip_prefix("0x").filter(|digits| digits.len() == 64);
        digits
            .and_then(|it| it.parse().ok())
            .map(Self)
            .ok_or("must be a Sui address: 0x and 64 hex digits")
    }
}

/// The same 20 bytes as the key's EVM address. Its text is base58check, after a byte 0x41.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TronAddress(pub Address);

const TRON_PREFIX: u8 = 0x41;

impl fmt::Display for TronAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&bs58::encode(self.0).with_check_version(TRON_PREFIX).into_string())
    }
}

impl FromStr for TronAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // The prefix, the address and the checksum.
        let mut bytes = [0; 25];
        match bs58::decode(text.trim()).with_check(Some(TRON_PREFIX)).onto(&mut bytes) {
            Ok(21) => Ok(Self(Address::from_slice(&bytes[1..21]))),
            _ => Err(
                "must be a Tron address: T and 33 more base58 characters, with a valid checksum",
            ),
        }
    }
}

serde_as_text!(SolanaAddress);
serde_as_text!(SuiAddress);
serde_as_text!(TronAddress);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LinkedWallet {
    Solana(SolanaAddress),
    Sui(SuiAddress),
    Tron(TronAddress),
}

impl LinkedWallet {
    pub fn family(self) -> Family {
        match self {
            Self::Solana(_) => Family::Solana,
            Self::Sui(_) => Family::Sui,
            Self::Tron(_) => Family::Tron,
        }
    }
}

/// No two families, and no EVM wallet, share a spelling.
impl fmt::Display for LinkedWallet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Solana(address) => address.fmt(f),
            Self::Sui(address) => address.fmt(f),
            Self::Tron(address) => address.fmt(f),
        }
    }
}

/// All of an agent's wallets.
#[skip_serializing_none]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Wallets {
    pub wallet: Wallet,
    pub solana_wallet: Option<SolanaAddress>,
    pub sui_wallet: Option<SuiAddress>,
    pub tron_wallet: Option<TronAddress>,
}

impl Wallets {
    pub fn linked(&self) -> impl Iterator<Item = LinkedWallet> + use<> {
        let solana = self.solana_wallet.map(LinkedWallet::Solana);
        let others =
            [self.sui_wallet.map(LinkedWallet::Sui), self.tron_wallet.map(LinkedWallet::Tron)];
        [solana].into_iter().chain(others).flatten()
    }

    pub fn of(&self, family: Family) -> Option<LinkedWallet> {
        self.linked().find(|linked| linked.family() == family)
    }

    /// A linked wallet that both have.
    pub fn shared_with(&self, other: &Self) -> Option<LinkedWallet> {
        self.linked().find(|linked| other.of(linked.family()) == Some(*linked))
    }
}

/// Whether two texts name one wallet. Hex is the same in any letter case, and base58 is not.
pub fn is_same_wallet(a: &str, b: &str) -> bool {
    if a.starts_with("0x") { a.eq_ignore_ascii_case(b) } else { a == b }
}
