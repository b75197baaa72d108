//! Which bytes a receipt's signatures cover. A `kid` names the scheme, not the signer.

use std::{io, time::Duration};

use serde::Serialize;
use serde_json::{Value, ser::Formatter};

use crate::primitives::json;

pub const V1_KID: &str = "insumer-attest-v1";
pub const V2_KID: &str = "insumer-attest-v2";
pub const PQ_KID: &str = "insumer-attest-pq1";

const V2_TAG: &[u8] = b"insumer.attestation.v2\n";
const PQ_TAG: &[u8] = b"insumer.attestation.pq1\n";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scheme {
    /// Compact JSON, with keys in the order received.
    V1,
    /// A tag, then canonical JSON.
    V2,
}

/// The part of an attestation that `sig` covers, in the order that v1 signs it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Signed<'a> {
    pub id: &'a str,
    pub pass: bool,
    pub results: &'a [Value],
    pub attested_at: &'a str,
}

#[derive(Serialize)]
struct Versioned<'a> {
    v: u8,
    #[serde(flatten)]
    signed: &'a Signed<'a>,
}

impl Scheme {
    pub fn named_by(kid: &str) -> Option<Self> {
        match kid {
            V1_KID => Some(Self::V1),
            V2_KID => Some(Self::V2),
            _ => None,
        }
    }

    pub fn preimage(self, signed: &Signed<'_>) -> Vec<u8> {
        match self {
            Self::V1 => stringify(signed),
            Self::V2 => [V2_TAG, &json::canonical(&Versioned { v: 2, signed })].concat(),
        }
    }
}

pub fn post_quantum_preimage(classical: &[u8]) -> Vec<u8> {
    [PQ_TAG, classical].concat()
}

pub fn condition_hash(evaluated: &Value) -> String {
    json::canonical_hash(evaluated).to_string()
}

/// How long a receipt stays fresh. A delegation can be revoked at any moment, so it gets less.
pub fn lifetime(results: &[Value]) -> Duration {
    let is_delegation =
        |result: &Value| result["evaluatedCondition"]["type"] == "erc7710_delegation";
    Duration::from_mins(if results.iter().any(is_delegation) { 5 } else { 30 })
}

/// JavaScript's `JSON.stringify`, which differs from serde_json only in how it writes fractions.
fn stringify(value: &impl Serialize) -> Vec<u8> {
    struct JavaScript;

    impl Formatter for JavaScript {
        fn write_f64<W: io::Write + ?Sized>(&mut self, out: &mut W, value: f64) -> io::Result<()> {
            out.write_all(ryu_js::Buffer::new().format_finite(value).as_bytes())
        }
    }

    let mut text = Vec::new();
    value
        .serialize(&mut serde_json::Serializer::with_formatter(&mut text, JavaScript))
        .expect("JSON values can be written to memory");
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn v1_writes_small_and_large_thresholds_as_javascript_does() {
        let text = r#"{"z":0.000001,"a":1e-7,"m":1e+21}"#;
        assert_eq!(stringify(&json::parse(text.as_bytes()).unwrap()), text.as_bytes());
    }
}
