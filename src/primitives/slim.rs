//! How SLIM names apps and channels, and the keys that stand behind the names.

use std::{fmt, str::FromStr, sync::Arc};

/// A SLIM node passes a message on to at most 256 subscribers, and the moderator is one.
pub const MAX_SLIM_MEMBERS: usize = 255;

const MAX_NAME_BYTES: usize = 512;
const DID_KEY: &str = "did:key:z";
/// The multicodec prefix of an Ed25519 public key.
const ED25519: [u8; 2] = [0xed, 0x01];
const DID_KEY_DIGITS: usize = 47;

/// `org/namespace/name`. SLIM trims each part, so two spellings of one name are one value here.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SlimName(Arc<str>);

impl SlimName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn parts(&self) -> [&str; 3] {
        let mut parts = self.0.split('/');
        std::array::from_fn(|_| parts.next().expect("a name has three parts"))
    }

    /// Another name in the same namespace.
    pub fn sibling(&self, name: impl fmt::Display) -> Self {
        let [org, namespace, _] = self.parts();
        Self(format!("{org}/{namespace}/{name}").into())
    }

    pub fn suffixed(&self, suffix: impl fmt::Display) -> Self {
        Self(format!("{self}-{suffix}").into())
    }
}

impl FromStr for SlimName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts: Vec<_> = text.splitn(4, '/').map(str::trim).collect();
        let is_sound = |part: &&str| !part.is_empty() && !part.contains(char::is_control);
        if text.len() <= MAX_NAME_BYTES && parts.len() == 3 && parts.iter().all(is_sound) {
            return Ok(Self(parts.join("/").into()));
        }
        Err("must be a SLIM name, org/namespace/name, of at most 512 bytes")
    }
}

impl fmt::Display for SlimName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

super::serde_as_text!(SlimName);

/// An Ed25519 public key, written as a `did:key`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct DidKey(pub [u8; 32]);

impl FromStr for DidKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.strip_prefix(DID_KEY).filter(|digits| digits.len() == DID_KEY_DIGITS);
        let bytes = digits.and_then(|digits| bs58::decode(digits).into_vec().ok());
        let key = bytes.and_then(|bytes| bytes.strip_prefix(&ED25519)?.try_into().ok());
        key.map(Self).ok_or("must be the did:key of an Ed25519 key, which starts did:key:z6Mk")
    }
}

impl fmt::Display for DidKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{DID_KEY}{}", bs58::encode([&ED25519[..], &self.0].concat()).into_string())
    }
}

super::serde_as_text!(DidKey);

/// An agent on SLIM. Anyone can use any name, so only the key says who it is.
#[derive(
    Debug, Clone, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(deny_unknown_fields, expecting = "an object with `participant` and `did`")]
pub struct SlimIdentity {
    /// The name under which the agent is subscribed.
    pub participant: SlimName,
    /// The key of its `jwt` identity. Only its holder is let in under that name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub did: Option<DidKey>,
}
