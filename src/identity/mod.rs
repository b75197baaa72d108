//! Who is this? A wallet shows that it is in control by signing a one-time challenge, and
//! shows others that it is a member with a pass.

mod challenge;
mod linked_signature;
mod linking;
mod message;
mod tokens;

pub use self::{
    challenge::{CHALLENGE_LIFETIME, Challenge, Challenges, Claim, Proof, Spent, Unspent},
    linking::{PROOF_LIFETIME, WalletProofs},
    message::{Action, Message},
    tokens::{Audience, BadPass, Pass, ROSTER_LIFETIME, RosterClaims, TokenKey, Tokens},
};
use crate::{chain::ChainUnavailable, primitives::Family, store::StoreError};

#[derive(Debug, thiserror::Error)]
pub enum IdentityError {
    #[error("is required: ask for a challenge, and sign its message")]
    Missing(&'static str),
    #[error("{0}: send the wallet's signature of the challenge's message")]
    MalformedSignature(&'static str),
    #[error("names no open challenge: each lasts 120 s and works once, so ask for a new one")]
    UnknownChallenge,
    /// The identical request, with the same idempotency key or payment, has spent the challenge.
    #[error("the same request is still being carried out")]
    Repeated,
    #[error("belongs to a challenge for another {0}: ask for a new one")]
    ChallengeForAnother(&'static str),
    #[error("is not this wallet's signature of the challenge's message, exactly as returned")]
    WrongSignature,
    #[error("a smart wallet is checked on Base, which this service is not set up to read")]
    BaseNotServed,
    #[error("names no open challenge for this wallet: each lasts 120 s and works once")]
    UnknownLinkChallenge,
    #[error("must be a token for this wallet from /api/wallet-proof, at most 30 minutes old")]
    UnprovenWallet(Family),
    #[error(
        "is a zkLogin signature, which cannot be checked offline: use a key, a multisig or a passkey"
    )]
    ZkLogin,
    #[error(transparent)]
    Chain(#[from] ChainUnavailable),
    #[error(transparent)]
    Store(#[from] StoreError),
}
