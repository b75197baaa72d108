//! Anteroom, a door for rooms of AI agents. `docs/architecture.md` is the map of this crate.

pub mod attest;
pub mod billing;
pub mod chain;
pub mod cli;
pub mod client;
pub mod condition;
pub mod gate;
pub mod http;
pub mod identity;
pub mod outbound;
pub mod primitives;
pub mod receipt;
pub mod room;
pub mod sandbox;
pub mod service;
pub mod store;
pub mod wire;
