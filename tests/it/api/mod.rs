//! The API as its callers see it. Every story runs on both stores, against a real anvil.

mod challenges;
mod declare;
mod join;
mod limits;
mod outages;
mod races;
mod removal;
mod requests;
mod reverify;
