//! The JSON that server and client share, in SkyeSkiff's shapes. The doc comments here are the
//! descriptions in the OpenAPI document.

mod answers;
mod error;
mod requests;
mod schemas;

pub use self::{answers::*, error::*, requests::*};

/// Where the room API lives.
pub const API: &str = "/api/skyeskiff";
