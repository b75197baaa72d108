//! Authentication for Coinbase's hosted facilitator, which wants a new JWT for each request.

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, Ed25519KeyPair};
use base64::prelude::{BASE64_STANDARD, Engine};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use reqwest::Method;
use rustls_pki_types::{PrivateKeyDer, pem::PemObject};
use serde_json::json;
use url::{Position, Url};

const TOKEN_LIFETIME_SECS: u64 = 120;

pub struct CdpKey {
    id: String,
    algorithm: Algorithm,
    key: EncodingKey,
}

impl CdpKey {
    /// `secret` is a P-256 key in PEM, or base64 of an Ed25519 seed and its public key.
    pub fn new(id: String, secret: &str) -> Option<Self> {
        let (algorithm, key) = if secret.starts_with("-----BEGIN") {
            // Coinbase hands the key out inside JSON, and it is often copied with its `\n` escapes.
            let der = PrivateKeyDer::from_pem_slice(secret.replace("\\n", "\n").as_bytes()).ok()?;
            let pair = EcdsaKeyPair::from_private_key_der(
                &ECDSA_P256_SHA256_FIXED_SIGNING,
                der.secret_der(),
            );
            (Algorithm::ES256, EncodingKey::from_ec_der(pair.ok()?.to_pkcs8v1().ok()?.as_ref()))
        } else {
            let bytes = BASE64_STANDARD.decode(secret).ok()?;
            let (seed, public) = bytes.split_at_checked(32)?;
            let pair = Ed25519KeyPair::from_seed_and_public_key(seed, public);
            (Algorithm::EdDSA, EncodingKey::from_ed_der(pair.ok()?.to_pkcs8v1().ok()?.as_ref()))
        };
        Some(Self { id, algorithm, key })
    }

    pub(super) fn token_for(&self, method: &Method, url: &Url) -> String {
        let header = Header {
            kid: Some(self.id.clone()),
            nonce: Some(format!("{:032x}", rand::random::<u128>())),
            ..Header::new(self.algorithm)
        };
        let now = jsonwebtoken::get_current_timestamp();
        let claims = json!({
            "sub": self.id,
            "iss": "cdp",
            "aud": ["cdp_service"],
            "nbf": now,
            "exp": now + TOKEN_LIFETIME_SECS,
            "uris": [format!("{method} {}", &url[Position::BeforeHost..Position::AfterPath])],
        });
        jsonwebtoken::encode(&header, &claims, &self.key).expect("a key that loaded can sign")
    }
}
