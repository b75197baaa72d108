//! The Channel Manager and rooms' channels, with a real SLIM node and real participants.

mod approval;
mod callers;
mod config;
mod errors;
mod impostors;
mod members;
mod restarts;
mod rooms;
mod slimctl;
pub mod stage;
