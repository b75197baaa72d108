//! A signed message, as Solana, Sui and Tron wallets make one.

use alloy::primitives::keccak256;
use base64::prelude::{BASE64_STANDARD, Engine};
use sui_crypto::{SuiVerifier, UserSignatureVerifier};
use sui_sdk_types::{MultisigMemberSignature, PersonalMessage, SignatureScheme, UserSignature};

use super::IdentityError;
use crate::{
    chain::WalletSignature,
    primitives::{LinkedWallet, SolanaAddress, SuiAddress, TronAddress},
};

pub fn verify(wallet: LinkedWallet, message: &str, signature: &str) -> Result<(), IdentityError> {
    let is_signed = match wallet {
        LinkedWallet::Solana(address) => solana(address, message, signature),
        LinkedWallet::Sui(address) => sui(address, message, signature),
        LinkedWallet::Tron(address) => tron(address, message, signature),
    };
    if is_signed? { Ok(()) } else { Err(IdentityError::WrongSignature) }
}

/// Over the bare text. The strict check refuses the weak keys for which anyone can sign.
fn solana(address: SolanaAddress, message: &str, signature: &str) -> Result<bool, IdentityError> {
    let bytes = BASE64_STANDARD.decode(signature).ok().and_then(|bytes| bytes.try_into().ok());
    let bytes = bytes.ok_or(IdentityError::MalformedSignature("is not 64 bytes in base64"))?;
    let key = ed25519_dalek::VerifyingKey::from_bytes(&address.0);
    let signature = ed25519_dalek::Signature::from_bytes(&bytes);
    Ok(key.and_then(|key| key.verify_strict(message.as_bytes(), &signature)).is_ok())
}

/// The signature carries its public key, which proves nothing until it is found to be the wallet's.
fn sui(address: SuiAddress, message: &str, signature: &str) -> Result<bool, IdentityError> {
    let malformed =
        || IdentityError::MalformedSignature("is not a serialised Sui signature in base64");
    let bytes = BASE64_STANDARD.decode(signature).map_err(|_| malformed())?;
    if bytes.first() == Some(&SignatureScheme::ZkLogin.to_u8()) {
        return Err(IdentityError::ZkLogin);
    }
    let signature = UserSignature::from_bytes(&bytes).map_err(|_| malformed())?;
    if let UserSignature::Multisig(multisig) = &signature
        && multisig.signatures().iter().any(|it| matches!(it, MultisigMemberSignature::ZkLogin(_)))
    {
        return Err(IdentityError::ZkLogin);
    }
    let message = PersonalMessage(message.as_bytes().into());
    Ok(signature.derive_addresses().any(|derived| derived.as_bytes() == address.0.as_slice())
        && UserSignatureVerifier::new().verify_personal_message(&message, &signature).is_ok())
}

/// tronweb's `signMessageV2`.
fn tron(address: TronAddress, message: &str, signature: &str) -> Result<bool, IdentityError> {
    let signature: WalletSignature =
        signature.parse().map_err(IdentityError::MalformedSignature)?;
    let digest = keccak256(format!("\x19TRON Signed Message:\n{}{message}", message.len()));
    Ok(signature.is_by_key_of(address.0.into(), digest))
}
