//! A P-256 signing key, parsed once. The JOSE library parses its key for each token, which costs
//! more than the signature.

use aws_lc_rs::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair},
};
use jsonwebtoken::{
    EncodingKey,
    jwk::{Jwk, PublicKeyUse},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{KeyError, keys::Algorithm, token};

pub struct Es256Key {
    pair: EcdsaKeyPair,
    /// The public half.
    pub jwk: Jwk,
}

impl Es256Key {
    /// `kid_of` names it, given its JWK.
    pub fn new(pkcs8: &[u8], kid_of: impl FnOnce(&Value) -> String) -> Result<Self, KeyError> {
        let pair = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, pkcs8).ok();
        let jwk = Jwk::from_encoding_key(
            &EncodingKey::from_ec_der(pkcs8),
            jsonwebtoken::Algorithm::ES256,
        );
        let (pair, mut jwk) =
            pair.zip(jwk.ok()).ok_or(KeyError::BadPrivateKey(Algorithm::Es256.jose_name()))?;
        jwk.common.key_id = Some(kid_of(&json!(jwk)));
        jwk.common.public_key_use = Some(PublicKeyUse::Signature);
        Ok(Self { pair, jwk })
    }

    /// A new private key, in PKCS #8.
    pub fn generate() -> Vec<u8> {
        let generated =
            EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &SystemRandom::new());
        generated.expect("the system has a source of randomness").as_ref().to_vec()
    }

    pub fn sign_token(&self, typ: &str, claims: &impl Serialize) -> String {
        let kid = self.jwk.common.key_id.as_deref().unwrap_or_default();
        token::sign(Algorithm::Es256, typ, kid, &token::encode_claims(claims), |it| self.sign(it))
    }

    pub(super) fn sign(&self, message: &[u8]) -> Vec<u8> {
        self.pair
            .sign(&SystemRandom::new(), message)
            .expect("a key that loaded can sign")
            .as_ref()
            .to_vec()
    }
}
