//! Moderating channels with SLIM's libraries. It knows nothing of owners or rooms.
//!
//! A [`Host`] is one app on a [`Node`], and moderates any number of [`Channel`]s. We stand between
//! the library and the node, to [`screen`] what comes in and to end the library's long waits.

mod caller;
mod channel;
mod host;
mod identity;
mod node;
mod relay;
mod screen;
mod session;
mod steps;
mod storage;

use slim_datapath::api::ProtoName;

pub use self::{
    caller::{CallError, Caller},
    channel::{ChangeError, Channel},
    host::Host,
    identity::{Credentials, Trust},
    node::Node,
    storage::Storage,
};
use crate::primitives::{SlimIdentity, SlimName};

/// What one of the libraries reported, with its causes.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct SlimError(String);

impl SlimError {
    pub fn of(error: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self(format!("{:#}", anyhow::Error::new(error)))
    }
}

/// A name, and the id of one app under it. SLIM derives an id from its app's identity.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Address {
    pub name: SlimName,
    /// `None` stands for whichever app has the name.
    id: Option<u128>,
}

impl Address {
    pub fn covers(&self, other: &Self) -> bool {
        self.name == other.name && self.id.is_none_or(|id| other.id == Some(id))
    }

    /// `None` if its text is missing, or is not that of the name by which it is routed.
    fn of(routed: &ProtoName) -> Option<Self> {
        routed.str_name.as_ref()?;
        let (org, namespace, app) = routed.str_components();
        let name = format!("{org}/{namespace}/{app}").parse().ok()?;
        let address = Self { name, id: routed.has_id().then(|| routed.id()) };
        address.is_routed_as(routed).then_some(address)
    }

    fn is_routed_as(&self, routed: &ProtoName) -> bool {
        self.to_proto().match_prefix(routed) && self.id.is_none_or(|id| id == routed.id())
    }

    pub fn to_proto(&self) -> ProtoName {
        let name = ProtoName::from_strings(self.name.parts());
        match self.id {
            Some(id) => name.with_id(id),
            None => name,
        }
    }
}

impl From<SlimName> for Address {
    fn from(name: SlimName) -> Self {
        Self { name, id: None }
    }
}

impl From<&SlimIdentity> for Address {
    fn from(identity: &SlimIdentity) -> Self {
        let id = identity.did.map(|did| slim_session::name_id::app_id(&did.to_string()));
        Self { name: identity.participant.clone(), id }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Member {
    pub address: Address,
    /// `false` after three missed heartbeats.
    pub is_online: bool,
}
