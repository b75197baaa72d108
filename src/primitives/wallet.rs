use std::{fmt, str::FromStr};

use alloy::primitives::Address;

/// An EVM account that can act. It is read in any letter case and written in lower case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Wallet(Address);

impl Wallet {
    pub fn address(self) -> Address {
        self.0
    }

    /// The EIP-55 form, which challenges and receipts carry.
    pub fn checksummed(self) -> String {
        self.0.to_checksum(None)
    }
}

impl From<Address> for Wallet {
    fn from(address: Address) -> Self {
        Self(address)
    }
}

impl fmt::Display for Wallet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl FromStr for Wallet {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let address = parse_address(text.trim())?;
        // It holds burned tokens, and a failed signature recovery yields it.
        if address.is_zero() {
            return Err("the zero address is not a wallet");
        }
        Ok(Self(address))
    }
}

super::serde_as_text!(Wallet);

/// `0x` and 40 hex digits, in any letter case.
pub fn parse_address(text: &str) -> Result<Address, &'static str> {
    text.strip_prefix("0x")
        .or_else(|| text.strip_prefix("0X"))
        .filter(|digits| digits.len() == 40)
        .and_then(|digits| digits.parse().ok())
        .ok_or("must be an EVM address: 0x and 40 hex digits")
}
