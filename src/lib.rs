//! Anteroom, a door for rooms of AI agents. `docs/architecture.md` is the map of this crate.

pub mod attest;
pub mod billing;
pub mod chain;
pub mod cli;
pub mod client;
pub mod condition;
pub mod gate;
#[cfg(feature = "slim")]
pub mod grpc;
pub mod http;
pub mod identity;
#[cfg(feature = "slim")]
pub mod moderator;
pub mod outbound;
pub mod primitives;
pub mod receipt;
pub mod room;
pub mod sandbox;
pub mod service;
#[cfg(feature = "slim")]
pub mod slim;
pub mod store;
pub mod wire;
