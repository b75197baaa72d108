use std::{fmt, str::FromStr};

/// An account on Solana: 32 bytes, in base58. Letter case matters.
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

super::serde_as_text!(SolanaAddress);
