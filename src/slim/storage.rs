//! What a moderator keeps on disk: its groups, its own records, and who it is.

use std::path::Path;

use anyhow::{Context, ensure};
use slim_auth::{
    auth_provider::AuthProvider,
    traits::{ExportedIdentity, TokenProvider},
};
use slim_persistence::{MlsEncryptionKey, PersistentStore, SlimGroupStateStorage, SlimKvStore};

use super::SlimError;
use crate::primitives::{Secret, SlimName, json};

const IDENTITY_KEY: &str = "identity";

/// One SQLite file, whose values are encrypted.
#[derive(Clone)]
pub struct Storage {
    pub(super) groups: SlimGroupStateStorage,
    pub records: SlimKvStore,
}

impl Storage {
    pub fn open(
        directory: &Path,
        name: &str,
        passphrase: Option<&Secret<String>>,
    ) -> Result<Self, SlimError> {
        let key = passphrase.map(|it| MlsEncryptionKey::Passphrase(it.expose().clone()));
        let (groups, records) =
            PersistentStore::open(directory, name, key).map_err(SlimError::of)?;
        Ok(Self { groups, records })
    }

    /// The stored groups know the moderator by the name, identity and MLS key of its first start.
    pub fn first_identity(
        &self,
        name: &SlimName,
        provider: AuthProvider,
    ) -> anyhow::Result<AuthProvider> {
        let Some(stored) = self.records.get(IDENTITY_KEY)? else {
            self.records.put(IDENTITY_KEY, &json::to_vec(&(name, provider.export_identity())))?;
            return Ok(provider);
        };
        let (first_name, first): (SlimName, ExportedIdentity) = serde_json::from_slice(&stored)?;
        let now = provider.export_identity().context("this identity cannot be stored")?;
        // A shared secret's id is made up at each start, and a key has no credential to store.
        let is_same = first.credential == now.credential
            && (first.id == now.id || !now.credential.is_empty());
        ensure!(
            first_name == *name && is_same,
            "it was made under another `local-name` or `auth`. Restore those, or give an empty directory"
        );
        Ok(provider.with_restored_identity(first)?)
    }
}
