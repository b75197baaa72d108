//! A JWT's compact form. A receipt's two share one payload, and no JOSE library here knows ML-DSA-65.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::keys::Algorithm;
use crate::primitives::json;

/// The payload of a token, ready to be signed.
pub fn encode_claims(claims: &impl serde::Serialize) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(json::to_vec(claims))
}

pub fn sign(
    algorithm: Algorithm,
    typ: &str,
    kid: &str,
    payload: &str,
    signer: impl FnOnce(&[u8]) -> Vec<u8>,
) -> String {
    let header = json!({ "alg": algorithm.jose_name(), "typ": typ, "kid": kid });
    let mut token = [&encode_claims(&header), payload].join(".");
    let signature = signer(token.as_bytes());
    token.push('.');
    BASE64_URL_SAFE_NO_PAD.encode_string(signature, &mut token);
    token
}

/// A token that has been taken apart, but not checked.
pub struct Token<'a> {
    header: Value,
    pub payload: &'a str,
    pub signed_part: &'a str,
    pub signature: Vec<u8>,
}

impl<'a> Token<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (signed_part, signature) = text.rsplit_once('.')?;
        let (header, payload) = signed_part.split_once('.')?;
        let signature = BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?;
        Some(Self { header: decode_part(header)?, payload, signed_part, signature })
    }

    /// The `kid`, provided that the header names this algorithm.
    pub fn kid_for(&self, algorithm: Algorithm) -> Option<&str> {
        self.header["kid"].as_str().filter(|_| self.header["alg"] == algorithm.jose_name())
    }

    pub fn claims(&self) -> Option<Value> {
        decode_part(self.payload)
    }
}

fn decode_part(part: &str) -> Option<Value> {
    json::parse(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok().filter(Value::is_object)
}
