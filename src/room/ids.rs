//! A room has two names: whoever knows the channel id may ask to join, and the session id only
//! reads. A call id names one attempt at a paid call.

use std::{fmt, str::FromStr};

use alloy::primitives::{B128, B256};
use sha2::{Digest, Sha256};

use crate::primitives::serde_as_text;

macro_rules! prefixed_id {
    ($name:ident, $prefix:literal) => {
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(B128);

        impl $name {
            /// For looking a room up: text that is no id is just another name that no room has.
            pub fn or_unknown(text: &str) -> Self {
                text.parse().unwrap_or_default()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, concat!($prefix, "{:x}"), self.0)
            }
        }

        impl FromStr for $name {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let digits = text.trim().strip_prefix($prefix).filter(|digits| digits.len() == 32);
                let id = digits.and_then(|digits| digits.parse().ok()).map(Self);
                id.ok_or(concat!("must be ", $prefix, " and 32 hex digits"))
            }
        }

        serde_as_text!($name);
    };
}

prefixed_id!(ChannelId, "ch_");
prefixed_id!(SessionId, "ses_");
prefixed_id!(CallId, "call_");

/// Either name of a room.
#[derive(Debug, Clone, Copy)]
pub enum RoomId {
    Channel(ChannelId),
    Session(SessionId),
}

impl RoomId {
    pub fn channel(self) -> Option<ChannelId> {
        if let Self::Channel(channel) = self { Some(channel) } else { None }
    }

    pub fn session(self) -> SessionId {
        match self {
            Self::Channel(channel) => channel.session(),
            Self::Session(session) => session,
        }
    }
}

impl From<ChannelId> for RoomId {
    fn from(channel: ChannelId) -> Self {
        Self::Channel(channel)
    }
}

impl From<SessionId> for RoomId {
    fn from(session: SessionId) -> Self {
        Self::Session(session)
    }
}

impl CallId {
    pub fn random() -> Self {
        Self(B128::new(rand::random()))
    }
}

impl ChannelId {
    /// One declare can thus open only one room, however often it is carried out. The request
    /// holds a random nonce, so nobody else can work the id out.
    pub fn opened_by(request: B256) -> Self {
        Self(derive("channel", request.as_slice()))
    }

    /// One-way, so a room is stored under its session id, is found by either id without an index,
    /// and can never have a second session.
    pub fn session(self) -> SessionId {
        SessionId(derive("session", self.0.as_slice()))
    }

    /// For showing to a SLIM node, which may neither join the room nor read it.
    pub(super) fn alias(self) -> B128 {
        derive("alias", self.0.as_slice())
    }
}

fn derive(purpose: &str, seed: &[u8]) -> B128 {
    B128::from_slice(&Sha256::new().chain_update(purpose).chain_update(seed).finalize()[..16])
}
