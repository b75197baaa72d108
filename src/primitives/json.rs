//! JSON as it comes from outside, and the canonical form that is hashed and signed.

use std::fmt;

use alloy::primitives::B256;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{DeserializeOwned, Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::Invalid;

pub type Object = Map<String, Value>;

/// Parses a document that a person or a program wrote.
///
/// A byte-order mark is skipped, and `2.0` is the integer 2, as in JavaScript. A repeated key is
/// refused, since two readers could disagree on which one counts. Nesting stops at 128 levels.
pub fn parse(bytes: &[u8]) -> Result<Value, Invalid> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    serde_json::from_slice(bytes).map(|Unambiguous(value)| value).map_err(not_json)
}

/// Several documents in a row, as in JSON Lines or the output of `jq`.
pub fn parse_many(bytes: &[u8]) -> Result<Vec<Value>, Invalid> {
    let documents = serde_json::Deserializer::from_slice(bytes).into_iter();
    documents.map(|document| document.map(|Unambiguous(value)| value).map_err(not_json)).collect()
}

/// A byte-order mark says how the text is encoded. Windows PowerShell saves UTF-16.
pub fn text_of(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.trim().to_owned()
}

fn not_json(error: serde_json::Error) -> Invalid {
    Invalid::whole(format!("not valid UTF-8 JSON: {error}"))
}

/// Reads an object as `T`, and names the field at fault. `null` means absent.
pub fn decode<T: DeserializeOwned>(mut object: Object) -> Result<T, Invalid> {
    object.retain(|_, value| !value.is_null());
    serde_path_to_error::deserialize(Value::Object(object)).map_err(|error| {
        let (path, reason) = (error.path().to_string(), error.inner().to_string());
        // serde reports a missing field at the object that lacks it.
        let missing = reason.strip_prefix("missing field `").and_then(|it| it.strip_suffix('`'));
        let fault = match missing {
            Some(field) => Invalid::field(field, "is required"),
            None => Invalid::whole(reason),
        };
        if path == "." { fault } else { fault.within(path) }
    })
}

/// The RFC 8785 form.
pub fn canonical(value: &impl Serialize) -> Vec<u8> {
    serde_json_canonicalizer::to_vec(value)
        .expect("JSON values have string keys and finite numbers")
}

/// The SHA-256 of the RFC 8785 form.
pub fn canonical_hash(value: &impl Serialize) -> B256 {
    B256::new(Sha256::digest(canonical(value)).into())
}

/// Compact JSON of one of our own types.
pub fn to_vec(value: &impl Serialize) -> Vec<u8> {
    let mut text = Vec::with_capacity(256);
    write(&mut text, value);
    text
}

pub fn write(to: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(to, value).expect("our types have string keys and finite numbers");
}

struct Unambiguous(Value);

impl<'de> Deserialize<'de> for Unambiguous {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(UnambiguousVisitor).map(Self)
    }
}

struct UnambiguousVisitor;

impl<'de> Visitor<'de> for UnambiguousVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        const EXACT_UP_TO: f64 = (1u64 << 53) as f64;
        let is_integer = value.fract() == 0.0 && value.abs() <= EXACT_UP_TO;
        Ok(if is_integer { (value as i64).into() } else { value.into() })
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut array = Vec::new();
        while let Some(Unambiguous(item)) = items.next_element()? {
            array.push(item);
        }
        Ok(array.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut object = Object::new();
        while let Some((key, Unambiguous(value))) = entries.next_entry::<String, _>()? {
            if object.contains_key(&key) {
                return Err(A::Error::custom(format!("the key {key:?} appears twice")));
            }
            object.insert(key, value);
        }
        Ok(object.into())
    }
}
