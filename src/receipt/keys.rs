//! The keys that sign receipts, and the published keys that check them.

use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED, KeyPair, ML_DSA_65, ML_DSA_65_SIGNING, ParsedPublicKey, PqdsaKeyPair,
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::{DecodingKey, jwk::Jwk};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Es256Key,
    scheme::{PQ_KID, V2_KID},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Algorithm {
    Es256,
    MlDsa65,
}

impl Algorithm {
    pub fn jose_name(self) -> &'static str {
        match self {
            Self::Es256 => "ES256",
            Self::MlDsa65 => "ML-DSA-65",
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("not a usable {0} private key")]
    BadPrivateKey(&'static str),
    #[error(r#"not a JWKS: it must be a JSON object with a "keys" array"#)]
    NotAKeySet,
}

pub struct SigningKeys {
    es256: Es256Key,
    ml_dsa: PqdsaKeyPair,
    published: [Value; 2],
}

impl SigningKeys {
    pub fn new(es256_pkcs8: &[u8], ml_dsa_seed: &[u8]) -> Result<Self, KeyError> {
        let es256 = Es256Key::new(es256_pkcs8, |_| V2_KID.into())?;
        let ml_dsa = PqdsaKeyPair::from_seed(&ML_DSA_65_SIGNING, ml_dsa_seed)
            .map_err(|_| KeyError::BadPrivateKey(Algorithm::MlDsa65.jose_name()))?;
        // RFC 9964, which jsonwebtoken does not know.
        let post_quantum = json!({
            "kty": "AKP",
            "alg": Algorithm::MlDsa65.jose_name(),
            "use": "sig",
            "kid": PQ_KID,
            "pub": BASE64_URL_SAFE_NO_PAD.encode(ml_dsa.public_key()),
        });
        Ok(Self { published: [json!(es256.jwk), post_quantum], es256, ml_dsa })
    }

    /// The public halves, as JWKs.
    pub fn published(&self) -> &[Value] {
        &self.published
    }

    pub(super) fn sign(&self, algorithm: Algorithm, message: &[u8]) -> Vec<u8> {
        match algorithm {
            Algorithm::Es256 => self.es256.sign(message),
            Algorithm::MlDsa65 => {
                let mut signature = vec![0; ML_DSA_65_SIGNING.signature_len()];
                self.ml_dsa.sign(message, &mut signature).expect("a key that loaded can sign");
                signature
            }
        }
    }
}

/// A public key as it stays published after a rotation: under its RFC 7638 thumbprint, since its
/// successor has taken its name.
pub fn retired(jwk: &Value) -> Value {
    let mut retired = jwk.clone();
    retired["kid"] = thumbprint(jwk).into();
    retired
}

pub fn thumbprint(jwk: &Value) -> String {
    let members: &[&str] =
        if jwk["kty"] == "AKP" { &["alg", "kty", "pub"] } else { &["crv", "kty", "x", "y"] };
    let required: Value = members.iter().map(|name| (*name, jwk[name].clone())).collect();
    BASE64_URL_SAFE_NO_PAD.encode(crate::primitives::json::canonical_hash(&required))
}

/// The usable keys of a JWKS. Entries of other kinds are skipped, as RFC 7517 asks.
#[derive(Default)]
pub struct KeySet(Vec<PublicKey>);

struct PublicKey {
    kid: String,
    algorithm: Algorithm,
    key: ParsedPublicKey,
    is_retired: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SignatureFault {
    UnknownKey,
    Mismatch,
}

impl KeySet {
    /// Without the retired keys: for receipts that are supposed to have been signed just now.
    pub fn current(mut self) -> Self {
        self.0.retain(|key| !key.is_retired);
        self
    }

    pub fn from_jwks(jwks: &Value) -> Result<Self, KeyError> {
        let entries = jwks["keys"].as_array().ok_or(KeyError::NotAKeySet)?;
        Ok(Self(entries.iter().filter_map(PublicKey::from_jwk).collect()))
    }

    /// A receipt names a scheme and not a key, so after the key of that name the retired ones are tried.
    pub(super) fn verify(
        &self,
        kid: &str,
        algorithm: Algorithm,
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), SignatureFault> {
        let fitting = || self.0.iter().filter(|key| key.algorithm == algorithm);
        let named = fitting().find(|key| key.kid == kid).ok_or(SignatureFault::UnknownKey)?;
        let mut candidates = [named].into_iter().chain(fitting().filter(|key| key.is_retired));
        let verifies = candidates.any(|it| it.key.verify_sig(message, signature).is_ok());
        if verifies { Ok(()) } else { Err(SignatureFault::Mismatch) }
    }
}

impl PublicKey {
    fn from_jwk(jwk: &Value) -> Option<Self> {
        let (algorithm, key) = if jwk["crv"] == "P-256" {
            let point = DecodingKey::from_jwk(&Jwk::deserialize(jwk).ok()?).ok()?;
            let point = point.try_get_as_bytes().ok()?;
            (Algorithm::Es256, ParsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, point))
        } else if jwk["alg"] == Algorithm::MlDsa65.jose_name() {
            let bytes = BASE64_URL_SAFE_NO_PAD.decode(jwk["pub"].as_str()?).ok()?;
            (Algorithm::MlDsa65, ParsedPublicKey::new(&ML_DSA_65, bytes))
        } else {
            return None;
        };
        let kid = jwk["kid"].as_str()?.to_owned();
        Some(Self { is_retired: kid == thumbprint(jwk), kid, algorithm, key: key.ok()? })
    }
}
