//! Proving control of a Solana, Sui or Tron wallet. A signed challenge buys a token, which a
//! declare or a join then shows.

use std::{sync::Arc, time::Duration};

use alloy::primitives::{B256, keccak256};
use serde::{Deserialize, Serialize};
use url::{Position, Url};

use super::{CHALLENGE_LIFETIME, IdentityError, linked_signature};
use crate::{
    primitives::{Clock, LinkedWallet, Timestamp},
    store::{Partition, Store, StoreError, Version, Write},
};

pub const PROOF_LIFETIME: Duration = Duration::from_mins(30);

const CHALLENGE: &str = "challenge";
const TOKEN: &str = "token";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    wallet: LinkedWallet,
    message: String,
    expires_at: Timestamp,
}

pub struct WalletProofs {
    store: Store,
    service: Url,
    clock: Arc<dyn Clock>,
}

impl WalletProofs {
    pub fn new(store: Store, service: Url, clock: Arc<dyn Clock>) -> Self {
        Self { store, service, clock }
    }

    /// The challenge's id, and the message to sign.
    pub async fn challenge(&self, wallet: LinkedWallet) -> Result<(String, String), StoreError> {
        let (id, expires_at) = (random_text(), self.clock.now() + CHALLENGE_LIFETIME);
        let message = format!(
            "{domain} asks you to prove that you control this {family:?} wallet:\n{wallet}\n\n\
             SkyeSkiff wallet proof. Whoever holds this signature can enter rooms with the wallet's \
             holdings. It moves no funds.\n\nNonce: {id}\nExpiration Time: {expires_at}",
            domain = &self.service[Position::BeforeHost..Position::AfterPort],
            family = wallet.family(),
        );
        self.put(&id, CHALLENGE, &Stored { wallet, message: message.clone(), expires_at }).await?;
        Ok((id, message))
    }

    /// Spends the challenge, and gives the token. A wrong signature spends nothing.
    pub async fn prove(
        &self,
        id: &str,
        wallet: LinkedWallet,
        signature: &str,
    ) -> Result<String, IdentityError> {
        let (version, challenge) =
            self.find(id, CHALLENGE, wallet).await?.ok_or(IdentityError::UnknownLinkChallenge)?;
        linked_signature::verify(wallet, &challenge.message, signature.trim())?;
        let mut write = Write::to(partition(id));
        write.expect(CHALLENGE, Some(version));
        write.delete(CHALLENGE);
        if !self.store.commit(write).await? {
            return Err(IdentityError::UnknownLinkChallenge);
        }
        let (token, expires_at) = (random_text(), self.clock.now() + PROOF_LIFETIME);
        self.put(&token, TOKEN, &Stored { wallet, message: String::new(), expires_at }).await?;
        Ok(token)
    }

    /// A token serves any number of calls while it lasts.
    pub async fn ensure_proven(
        &self,
        wallet: LinkedWallet,
        token: Option<&str>,
    ) -> Result<(), IdentityError> {
        match token {
            Some(token) if self.find(token, TOKEN, wallet).await?.is_some() => Ok(()),
            _ => Err(IdentityError::UnprovenWallet(wallet.family())),
        }
    }

    async fn put(&self, secret: &str, key: &str, stored: &Stored) -> Result<(), StoreError> {
        let mut write = Write::to(partition(secret));
        write.put_json(key, stored, Some(stored.expires_at));
        self.store.commit(write).await.map(drop)
    }

    async fn find(
        &self,
        secret: &str,
        key: &str,
        wallet: LinkedWallet,
    ) -> Result<Option<(Version, Stored)>, StoreError> {
        let Some(record) = self.store.get(&partition(secret), key).await? else { return Ok(None) };
        let stored: Stored = record.decode()?;
        let fits = stored.wallet == wallet && self.clock.now() < stored.expires_at;
        Ok(fits.then_some((record.version, stored)))
    }
}

fn random_text() -> String {
    format!("{:x}", B256::new(rand::random()))
}

/// Hashed, so that a caller's text is never a key, and the store holds no usable token.
fn partition(secret: &str) -> Partition {
    Partition::volatile(format!("link:{:x}", keccak256(secret.trim())))
}
