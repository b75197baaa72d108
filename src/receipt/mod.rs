//! The signed receipt, in InsumerAPI's format: making one, checking one, and what it says.
//! Pure: keys and the time come in as arguments. `docs/receipts.md` describes the format.

mod es256;
mod issue;
mod keys;
mod scheme;
mod token;
mod trie;
mod verdict;
mod verify;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser::Error};
use serde_json::value::RawValue;

pub use self::{
    es256::Es256Key,
    issue::{ConditionResult, Issuer},
    keys::{KeyError, KeySet, SigningKeys, retired, thumbprint},
    trie::{BrokenProof, balance_in_word, proven_account, proven_word},
    verdict::{Anchor, Verdict},
    verify::{NotAReceipt, Policy, PostQuantum, Report, Statement, verify},
};

/// A receipt's JSON, as the very bytes that its signer sent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Receipt(Bytes);

impl Receipt {
    /// `json` must be a JSON value: it is copied into answers without another look.
    pub fn from_json(json: impl Into<Bytes>) -> Self {
        Self(json.into())
    }

    pub fn bytes(&self) -> &Bytes {
        &self.0
    }
}

impl Serialize for Receipt {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw: &RawValue = serde_json::from_slice(&self.0).map_err(S::Error::custom)?;
        raw.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Receipt {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text: Box<str> = Box::<RawValue>::deserialize(deserializer)?.into();
        Ok(Self::from_json(text.into_string()))
    }
}
