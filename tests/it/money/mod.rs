//! Credits and x402. Each story ends by checking the books.

mod crashes;
mod credits;
mod idempotency;
mod ledger;
mod official_clients;
mod purchases;
mod refusals;
mod settlement;
mod solana;
mod x402;
