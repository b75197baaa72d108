//! The signed documents: a create request, a delete request and a grant.
//!
//! A [`Verifier`] says what their bytes mean and whether the signature holds. Whether a document
//! fits the request, is in time and is unused is not its business.

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, de::DeserializeOwned};

use crate::primitives::{DidKey, json};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadDocument {
    #[error("unsupported owner identifier format: {0}")]
    UnsupportedOwner(String),
    #[error("malformed: {0}")]
    Malformed(String),
    #[error("the signature does not verify against the signer's key")]
    WrongSignature,
}

#[derive(Debug, Clone, Deserialize)]
pub struct CreateRequest {
    pub audience: String,
    pub channel: String,
    pub owner: String,
    pub mls_enabled: bool,
    pub ttl_seconds: Option<u64>,
    pub owner_callback_name: Option<String>,
    pub not_after: u64,
    pub nonce: String,
}

#[derive(Debug, Clone, Deserialize)]
pub struct DeleteRequest {
    pub audience: String,
    pub channel: String,
    pub not_after: u64,
    pub nonce: String,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Grant {
    pub channel: String,
    pub invitee: String,
    pub action: Action,
    pub role: String,
    pub not_after: u64,
    pub nonce: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Add,
    Delete,
}

pub trait Verifier: Send + Sync {
    /// It is signed by the owner that it names.
    fn create_request(&self, proof: &[u8]) -> Result<CreateRequest, BadDocument>;
    fn delete_request(&self, proof: &[u8], signer: &str) -> Result<DeleteRequest, BadDocument>;
    fn grant(&self, grant: &[u8], owner: &str) -> Result<Grant, BadDocument>;
}

/// SLIM's own format: JSON, with an Ed25519 signature over a tag and the values, joined by NULs.
pub struct DidKeyVerifier;

impl Verifier for DidKeyVerifier {
    fn create_request(&self, proof: &[u8]) -> Result<CreateRequest, BadDocument> {
        let (it, signature) = parse::<CreateRequest>(proof)?;
        // It would be signed just as an absent one is.
        if it.owner_callback_name.as_deref() == Some("") {
            return Err(malformed("owner_callback_name is empty: leave it out"));
        }
        let signed = [
            "SLIM-CHANNEL-CREATE/1",
            &it.audience,
            &it.channel,
            &it.owner,
            &it.mls_enabled.to_string(),
            &it.ttl_seconds.map(|ttl| ttl.to_string()).unwrap_or_default(),
            it.owner_callback_name.as_deref().unwrap_or_default(),
            &it.not_after.to_string(),
            &it.nonce,
        ];
        verify(&signed, &signature, &it.owner).map(|()| it)
    }

    fn delete_request(&self, proof: &[u8], signer: &str) -> Result<DeleteRequest, BadDocument> {
        let (it, signature) = parse::<DeleteRequest>(proof)?;
        let signed = [
            "SLIM-CHANNEL-DELETE/1",
            &it.audience,
            &it.channel,
            &it.not_after.to_string(),
            &it.nonce,
        ];
        verify(&signed, &signature, signer).map(|()| it)
    }

    fn grant(&self, grant: &[u8], owner: &str) -> Result<Grant, BadDocument> {
        let (it, signature) = parse::<Grant>(grant)?;
        let action = if it.action == Action::Add { "add" } else { "delete" };
        let signed = [
            "SLIM-CHANNEL-GRANT/1",
            &it.channel,
            &it.invitee,
            action,
            &it.role,
            &it.not_after.to_string(),
            &it.nonce,
        ];
        verify(&signed, &signature, owner).map(|()| it)
    }
}

/// The document, and the text of its signature.
fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, String), BadDocument> {
    let serde_json::Value::Object(mut fields) = json::parse(bytes).map_err(malformed)? else {
        return Err(malformed("it must be a JSON object"));
    };
    let Some(serde_json::Value::String(signature)) = fields.shift_remove("signature") else {
        return Err(malformed("signature: is required, as text"));
    };
    Ok((json::decode(fields).map_err(malformed)?, signature))
}

fn verify(values: &[&str], signature: &str, signer: &str) -> Result<(), BadDocument> {
    if values.iter().any(|value| value.contains('\0')) {
        return Err(malformed("a field contains a NUL byte"));
    }
    let DidKey(key) = signer.parse().map_err(|_| BadDocument::UnsupportedOwner(signer.into()))?;
    let signature = BASE64_STANDARD
        .decode(signature)
        .map_err(|_| malformed("the signature is not in padded base64"))?;
    UnparsedPublicKey::new(&ED25519, key)
        .verify(values.join("\0").as_bytes(), &signature)
        .map_err(|_| BadDocument::WrongSignature)
}

fn malformed(reason: impl ToString) -> BadDocument {
    BadDocument::Malformed(reason.to_string())
}
