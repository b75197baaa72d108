//! An Ed25519 key, as a SLIM identity and as the signer of an owner's documents.

use anteroom::primitives::{Clock, DidKey, SystemClock};
use anyhow::Result;
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::prelude::*;
use serde_json::{Value, json};

const VALID_FOR_SECS: u64 = 300;

pub struct Key {
    /// PKCS#8, as `openssl genpkey -algorithm ed25519` writes it.
    pub pem: String,
    pair: Ed25519KeyPair,
}

impl Key {
    pub fn random() -> Result<Self> {
        let der = BASE64_STANDARD.encode(Ed25519KeyPair::generate()?.to_pkcs8v1()?);
        Self::from_pem(format!("-----BEGIN PRIVATE KEY-----\n{der}\n-----END PRIVATE KEY-----\n"))
    }

    pub fn from_pem(pem: String) -> Result<Self> {
        Ok(Self { pair: slim_auth::did_key::ed25519_key_pair_from_pkcs8_pem(&pem)?, pem })
    }

    pub fn did(&self) -> DidKey {
        DidKey(self.pair.public_key().as_ref().try_into().expect("an Ed25519 key has 32 bytes"))
    }

    /// The `auth` section of an app that has this key and trusts `others`.
    pub fn auth(&self, others: &[DidKey]) -> Value {
        let jwk = |did: &DidKey| {
            let x = BASE64_URL_SAFE_NO_PAD.encode(did.0);
            json!({ "kty": "OKP", "crv": "Ed25519", "alg": "EdDSA", "kid": did, "x": x })
        };
        let keys: Vec<_> = others.iter().chain([&self.did()]).map(jwk).collect();
        json!({
            "type": "jwt",
            "private_key": { "data": self.pem },
            "trusted_keys": { "data": json!({ "keys": keys }).to_string() },
        })
    }

    /// `action` is `add` or `delete`.
    pub fn grant(&self, channel: &str, invitee: &str, action: &str) -> Vec<u8> {
        let fields =
            json!({ "channel": channel, "invitee": invitee, "action": action, "role": "member" });
        self.sign("SLIM-CHANNEL-GRANT/1", fields)
    }

    /// `document` has its fields in signing order. It gets a `not_after` and a `nonce` if it lacks them.
    pub fn sign(&self, tag: &str, mut document: Value) -> Vec<u8> {
        let fields = document.as_object_mut().expect("a document is an object");
        let not_after = SystemClock.now().secs() + VALID_FOR_SECS;
        for (name, default) in
            [("not_after", json!(not_after)), ("nonce", json!(rand::random::<u128>().to_string()))]
        {
            let value = fields.shift_remove(name).unwrap_or(default);
            fields.insert(name.into(), value);
        }
        let text = |value: &Value| match value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        let signed: Vec<_> =
            [tag.to_owned()].into_iter().chain(fields.values().map(text)).collect();
        let signature = BASE64_STANDARD.encode(self.pair.sign(signed.join("\0").as_bytes()));
        fields.insert("signature".into(), signature.into());
        document.to_string().into_bytes()
    }
}
