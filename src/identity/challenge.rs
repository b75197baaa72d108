//! The life of a challenge: issued, spent by one request, and reopened for that same request
//! alone if the call took nothing.
//!
//! A challenge is spent before the work that it allows, so a crash can only make it refuse.

use std::{sync::Arc, time::Duration};

use alloy::primitives::{B256, eip191_hash_message};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Action, IdentityError, message::Message};
use crate::{
    chain::{Chains, WalletSignature},
    condition::ChainId,
    primitives::{Clock, Timestamp, Wallet},
    room::{ChannelId, SessionId},
    store::{Partition, Store, StoreError, Version, Write},
};

pub const CHALLENGE_LIFETIME: Duration = Duration::from_secs(120);

/// After this long a repeat may start the request afresh, since its first try may have died. The
/// gate lets only one try take effect.
const PATIENCE: Duration = Duration::from_secs(15);

const KEY: &str = "open";

pub struct Challenge {
    pub message: String,
    pub nonce: B256,
}

/// What a request says about its sender.
#[derive(Debug, Clone)]
pub struct Proof {
    pub wallet: Wallet,
    pub nonce: Option<String>,
    pub signature: Option<String>,
}

/// What a request wants its proof to allow.
#[derive(Debug, Clone, Copy)]
pub struct Claim {
    pub action: Action,
    pub room: SessionId,
    /// The hash of the request's path and whole body.
    pub request: B256,
    /// Its idempotency key or its payment, by which a copy of it is told from a replay.
    pub repeatable_as: Option<B256>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    wallet: Wallet,
    action: Action,
    /// Of the text as it was sent, which is never built a second time.
    digest: B256,
    expires_at: Timestamp,
    only_room: Option<SessionId>,
    only_request: Option<B256>,
    /// The last try got a quote, and has been counted against the rate limit.
    quoted: bool,
    /// By what, and when, if a repeatable request has spent it. Any other just deletes it.
    spent: Option<(B256, Timestamp)>,
}

/// An open challenge that fits a request. Its signature has yet to be checked.
pub struct Unspent {
    pub nonce: B256,
    partition: Partition,
    version: Version,
    stored: Stored,
    signature: WalletSignature,
    claim: Claim,
    is_signed_by_key: bool,
}

impl Unspent {
    /// Whether the signature can only be judged by asking a chain.
    pub fn needs_chain(&self) -> bool {
        !self.is_signed_by_key
    }
}

/// The wallet is in control, and no other request can use this challenge.
pub struct Spent {
    partition: Partition,
    /// Of the record that spending left, if it left one.
    version: Option<Version>,
    stored: Stored,
}

impl Spent {
    pub fn follows_a_quote(&self) -> bool {
        self.stored.quoted
    }
}

pub struct Challenges {
    store: Store,
    chains: Arc<Chains>,
    service: Url,
    clock: Arc<dyn Clock>,
}

impl Challenges {
    pub fn new(store: Store, chains: Arc<Chains>, service: Url, clock: Arc<dyn Clock>) -> Self {
        Self { store, chains, service, clock }
    }

    pub async fn issue(
        &self,
        wallet: Wallet,
        action: Action,
        channel: Option<ChannelId>,
    ) -> Result<Challenge, StoreError> {
        let nonce = B256::new(rand::random());
        let issued_at = Timestamp::from_secs(self.clock.now().secs());
        let expires_at = issued_at + CHALLENGE_LIFETIME;
        let service = &self.service;
        let message =
            Message { service, wallet, action, channel, nonce, issued_at, expires_at }.to_string();
        let stored = Stored {
            wallet,
            action,
            digest: eip191_hash_message(&message),
            expires_at,
            only_room: channel.map(ChannelId::session),
            only_request: None,
            quoted: false,
            spent: None,
        };
        self.open(partition(nonce), None, &stored).await?;
        Ok(Challenge { message, nonce })
    }

    pub async fn find(&self, proof: &Proof, claim: Claim) -> Result<Unspent, IdentityError> {
        let signature = proof.signature.as_deref().ok_or(IdentityError::Missing("signature"))?;
        let nonce = proof.nonce.as_deref().ok_or(IdentityError::Missing("nonce"))?;
        let signature: WalletSignature =
            signature.parse().map_err(IdentityError::MalformedSignature)?;
        let nonce = nonce.trim().parse().map_err(|_| IdentityError::UnknownChallenge)?;

        let partition = partition(nonce);
        let record = self.store.get(&partition, KEY).await?;
        let record = record.ok_or(IdentityError::UnknownChallenge)?;
        let stored: Stored = record.decode()?;
        if stored.expires_at <= self.clock.now() {
            return Err(IdentityError::UnknownChallenge);
        }
        if let Some((by, at)) = stored.spent {
            if (stored.only_request, Some(by)) != (Some(claim.request), claim.repeatable_as) {
                return Err(IdentityError::UnknownChallenge);
            }
            if self.clock.now() < at + PATIENCE {
                return Err(IdentityError::Repeated);
            }
        }
        let mismatches = [
            ("wallet", stored.wallet != proof.wallet),
            ("action", stored.action != claim.action),
            ("room", stored.only_room.is_some_and(|room| room != claim.room)),
            ("request", stored.only_request.is_some_and(|request| request != claim.request)),
        ];
        if let Some((what, _)) = mismatches.into_iter().find(|(_, differs)| *differs) {
            return Err(IdentityError::ChallengeForAnother(what));
        }
        Ok(Unspent {
            nonce,
            is_signed_by_key: signature.is_by_key_of(stored.wallet, stored.digest),
            partition,
            version: record.version,
            stored,
            signature,
            claim,
        })
    }

    /// Checks the signature and then spends the challenge. A wrong signature spends nothing.
    pub async fn spend(&self, challenge: Unspent) -> Result<Spent, IdentityError> {
        if challenge.needs_chain() {
            self.ask_contract(&challenge).await?;
        }
        let Unspent { partition, version, stored, claim, .. } = challenge;
        let (only_request, spent) =
            (Some(claim.request), claim.repeatable_as.map(|by| (by, self.clock.now())));
        let stored = Stored { only_request, spent, ..stored };
        let mut write = Write::to(partition.clone());
        write.expect(KEY, Some(version));
        match spent {
            Some(_) => write.put_json(KEY, &stored, Some(stored.expires_at)),
            None => write.delete(KEY),
        }
        let version = spent.map(|_| write.version());
        if self.store.commit(write).await? {
            return Ok(Spent { partition, version, stored });
        }
        // A copy of the request got there first.
        Err(spent.map_or(IdentityError::UnknownChallenge, |_| IdentityError::Repeated))
    }

    /// Lets the identical request, and no other, try again, unless a repeat has taken over.
    pub async fn reopen(&self, challenge: Spent, quoted: bool) -> Result<(), StoreError> {
        let stored = Stored { quoted, spent: None, ..challenge.stored };
        self.open(challenge.partition, challenge.version, &stored).await
    }

    async fn open(
        &self,
        partition: Partition,
        before: Option<Version>,
        stored: &Stored,
    ) -> Result<(), StoreError> {
        let mut write = Write::to(partition);
        write.expect(KEY, before);
        write.put_json(KEY, stored, Some(stored.expires_at));
        self.store.commit(write).await.map(drop)
    }

    async fn ask_contract(&self, challenge: &Unspent) -> Result<(), IdentityError> {
        let Unspent { signature, stored, .. } = challenge;
        let accepted = match self.chains.evm(ChainId::BASE) {
            Some(base) => {
                base.at_head(|node| signature.is_accepted_by(stored.wallet, stored.digest, node))
                    .await?
            }
            None if signature.is_wrapped() => return Err(IdentityError::BaseNotServed),
            None => false,
        };
        if accepted { Ok(()) } else { Err(IdentityError::WrongSignature) }
    }
}

fn partition(nonce: B256) -> Partition {
    Partition::volatile(format!("challenge:{nonce:x}"))
}
