//! Who is this? A wallet shows that it is in control by signing a one-time challenge.

mod challenge;
mod message;

pub use self::{
    challenge::{CHALLENGE_LIFETIME, Challenge, Challenges, Claim, Proof, Spent, Unspent},
    message::Action,
};
use crate::{chain::ChainUnavailable, store::StoreError};

#[derive(Debug, thiserror::Error)]
pub enum IdentityError {
    #[error("is required: ask for a challenge, sign its message, and send signature and nonce")]
    Missing(&'static str),
    #[error("{0}: send the wallet's EIP-191 signature of the challenge's message")]
    MalformedSignature(&'static str),
    #[error("names no open challenge: each lasts 120 s and works once, so ask for a new one")]
    UnknownChallenge,
    /// The identical request, with the same idempotency key, has spent the challenge.
    #[error("the same request is still being carried out")]
    Repeated,
    #[error("belongs to a challenge for another {0}: ask for a new one")]
    ChallengeForAnother(&'static str),
    #[error("is not this wallet's signature of the challenge's message, exactly as returned")]
    WrongSignature,
    #[error("a smart wallet is checked on Base, which this service is not set up to read")]
    BaseNotServed,
    #[error(transparent)]
    Chain(#[from] ChainUnavailable),
    #[error(transparent)]
    Store(#[from] StoreError),
}
