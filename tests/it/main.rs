//! The integration tests, in one binary. `make test` installs the programs that they start.

#[macro_use]
mod support;

mod agents;
mod api;
#[cfg(feature = "slim")]
mod channels;
mod cli;
mod conditions;
mod config;
mod documents;
mod door;
mod insumer;
mod local_attester;
mod money;
mod production;
mod receipts;
mod simulation;
mod smart_wallets;
mod store;
mod verify;
