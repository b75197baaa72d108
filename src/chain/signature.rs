//! A wallet's signature over a digest, in every form that wallets produce.

use std::{fmt, str::FromStr};

use alloy::{
    hex,
    primitives::{Address, B256, Bytes, Signature},
    sol_types::SolValue,
};

use super::{Node, RpcError};
use crate::primitives::{Wallet, bytecode};

const CHECK: &[u8] = bytecode!("SignatureCheck.hex");
const ERC6492_SUFFIX: [u8; 32] =
    hex!("6492649264926492649264926492649264926492649264926492649264926492");

/// Far above any real wallet's, and within what a node takes as creation code.
const MAX_BYTES: usize = 32 * 1024;

/// The bytes as sent. They may be empty: that is how a Safe says that it approved on chain.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WalletSignature(Bytes);

impl FromStr for WalletSignature {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = Some(text.trim()).filter(|text| !text.is_empty()).ok_or("is empty")?;
        let bytes = hex::decode(text).map_err(|_| "is not hex")?;
        if bytes.len() > MAX_BYTES {
            return Err("is longer than 32 KiB");
        }
        Ok(Self(bytes.into()))
    }
}

impl fmt::Display for WalletSignature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<Signature> for WalletSignature {
    fn from(signature: Signature) -> Self {
        Self(signature.as_bytes().into())
    }
}

impl WalletSignature {
    /// Whether the wallet's own key signed. That also serves an EIP-7702 account, whose key still
    /// controls it. `false` leaves open that the wallet is a contract.
    pub fn is_by_key_of(&self, wallet: Wallet, digest: B256) -> bool {
        let signature = match self.0.len() {
            64 => Some(Signature::from_erc2098(&self.0)),
            _ => Signature::from_raw(&self.0).ok(),
        };
        signature.and_then(|it| it.recover_address_from_prehash(&digest).ok())
            == Some(wallet.address())
    }

    /// Whether it says that it comes from a contract that may not be deployed yet.
    pub fn is_wrapped(&self) -> bool {
        self.0.ends_with(&ERC6492_SUFFIX)
    }

    /// Asks the wallet's contract, under ERC-1271 and ERC-6492. Owners change, so the answer is
    /// never cached.
    pub async fn is_accepted_by(
        &self,
        wallet: Wallet,
        digest: B256,
        node: Node<'_>,
    ) -> Result<bool, RpcError> {
        let Some((factory, setup, signature)) = self.unwrapped() else { return Ok(false) };
        let arguments = (wallet.address(), digest, signature, factory, setup).abi_encode_params();
        match node.run([CHECK, &arguments].concat().into()).await?[..] {
            [verdict @ (0 | 1)] => Ok(verdict == 1),
            _ => Err(RpcError::Malformed),
        }
    }

    /// What a wallet that has been deployed expects.
    pub fn without_wrapper(&self) -> Bytes {
        self.unwrapped().map_or_else(|| self.0.clone(), |(_, _, signature)| signature)
    }

    /// The factory, the call that sets the wallet up, and the wallet's own signature.
    fn unwrapped(&self) -> Option<(Address, Bytes, Bytes)> {
        let Some(wrapper) = self.0.strip_suffix(&ERC6492_SUFFIX) else {
            return Some((Address::ZERO, Bytes::new(), self.0.clone()));
        };
        // The two parts may overlap in the wrapper, and so be larger than it.
        <(Address, Bytes, Bytes)>::abi_decode_params(wrapper)
            .ok()
            .filter(|(_, setup, signature)| setup.len() + signature.len() <= MAX_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use alloy::primitives::{U256, eip191_hash_message};
    use k256::{
        Secp256k1,
        elliptic_curve::{Curve, bigint::Encoding},
    };

    use super::*;

    const WALLET: &str = "0x4a62316623ad457F02cDC5D997deD67a383EC569";
    const SIGNATURE: &str = "0x7cf8532dc758683169e2ec835123cc6dbf592368e68017c29507d270ca5fdbeb\
                             0b483672afe8a6aa0173b0688b4f8a0fefab3f5d38ffe0074c72ad3466209f071c";

    fn recovers(signature: &str, text: &str) -> bool {
        let signature: WalletSignature = signature.parse().unwrap();
        signature.is_by_key_of(WALLET.parse().unwrap(), eip191_hash_message(text))
    }

    #[test]
    fn every_form_of_a_key_signature_is_taken() {
        let usual: Signature = SIGNATURE.parse().unwrap();
        let order = U256::from_be_bytes(Secp256k1::ORDER.to_be_bytes());
        let forms = [
            ("v = 28", SIGNATURE.to_owned()),
            ("v = 1", format!("{}01", &SIGNATURE[..130])),
            ("v = 38", format!("{}26", &SIGNATURE[..130])),
            ("no 0x", SIGNATURE[2..].to_owned()),
            ("upper case", SIGNATURE.to_uppercase()),
            ("ERC-2098", hex::encode_prefixed(usual.as_erc2098())),
            ("high s", Signature::new(usual.r(), order - usual.s(), !usual.v()).to_string()),
        ];
        for (form, signature) in forms {
            assert!(recovers(&signature, "Anteroom test"), "{form}");
            assert!(!recovers(&signature, "Another text"), "{form}");
        }
    }

    #[test]
    fn other_lengths_recover_nobody() {
        for length in [0, 1, 63, 66] {
            assert!(!recovers(&format!("0x{}", "1b".repeat(length)), "Anteroom test"));
        }
    }
}
