//! Small value types that every layer shares. No I/O.

mod invalid;
pub mod json;
mod linked;
mod secret;
mod slim;
mod time;
mod wallet;

pub use invalid::Invalid;
pub use linked::{
    Family, LinkedWallet, SolanaAddress, SuiAddress, TronAddress, Wallets, is_same_wallet,
};
pub use secret::Secret;
pub use slim::{DidKey, MAX_SLIM_MEMBERS, SlimIdentity, SlimName};
pub use time::{Clock, SystemClock, Timestamp};
pub use wallet::{Wallet, parse_address};

/// Implements serde for a type that travels as its `Display` and `FromStr` text.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?
                    .parse()
                    .map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_text;

/// The bytes of a compiled contract. `make generated` writes the `.hex` files from the `.sol` files.
macro_rules! bytecode {
    ($file:literal) => {{
        const HEX: &[u8] = include_bytes!($file);
        match &alloy::hex::const_decode_to_array::<{ HEX.len() / 2 }>(HEX) {
            Ok(code) => code,
            Err(_) => panic!(concat!($file, " is not hex")),
        }
    }};
}
pub(crate) use bytecode;
