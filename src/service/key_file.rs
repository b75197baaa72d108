//! A deployment's signing keys. They live in a file of mode 600, which is made on first start.
//!
//! The store remembers their public halves. A service with other keys would issue receipts that
//! its neighbours' JWKS does not verify, so it refuses to start.

use std::{
    fs,
    io::{ErrorKind, Write as _},
    path::Path,
};

use alloy::primitives::{B256, Bytes};
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{
    identity::TokenKey,
    primitives::json,
    receipt::{Es256Key, SigningKeys, retired},
    store::{Partition, Record, Store, Write},
};

const FORMAT_VERSION: u32 = 1;
const PUBLIC_KEYS: &str = "public-keys";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KeyFile {
    format: u32,
    /// PKCS #8.
    receipt_es256: Bytes,
    receipt_ml_dsa_seed: B256,
    /// For rosters and passes. PKCS #8.
    token_es256: Bytes,
    /// The public keys of earlier receipts, as JWKs.
    retired: Vec<Value>,
}

impl KeyFile {
    pub async fn open(path: &Path, store: &Store) -> Result<Self> {
        let way_out = "Give this service the deployment's latest `key_file`. Only if that is lost, run `anteroom keys rotate`";
        loop {
            let record = store.get(&partition(), PUBLIC_KEYS).await?;
            let known: Vec<Value> = Record::decode_or_default(record.clone())?;
            if !path.exists() {
                ensure!(
                    known.is_empty(),
                    "there is no {path:?}, but this store has been used with keys. {way_out}"
                );
                Self::generate(Vec::new()).save(path, false)?;
            }
            let keys = Self::load(path)?;
            let published = keys.published()?;
            if known == published {
                return Ok(keys);
            }
            if !retire(&known).all(|key| keys.retired.contains(&key)) {
                bail!("{path:?} does not hold the keys that this store is used with. {way_out}");
            }
            let mut write = Write::to(partition());
            write.expect(PUBLIC_KEYS, record.map(|record| record.version));
            write.put_json(PUBLIC_KEYS, &published, None);
            store.commit(write).await?;
        }
    }

    /// Replaces the keys, and keeps every earlier public key of receipts. Gives the new JWKS.
    pub async fn rotate(path: &Path, store: &Store) -> Result<Value> {
        let mut earlier: Vec<Value> =
            Record::decode_or_default(store.get(&partition(), PUBLIC_KEYS).await?)?;
        if path.exists() {
            earlier.extend(Self::load(path)?.published()?);
        }
        let mut kept = Vec::new();
        for key in retire(&earlier) {
            if !kept.contains(&key) {
                kept.push(key);
            }
        }
        let keys = Self::generate(kept);
        keys.save(path, true)?;
        keys.jwks()
    }

    pub fn receipt_keys(&self) -> Result<SigningKeys> {
        Ok(SigningKeys::new(&self.receipt_es256, self.receipt_ml_dsa_seed.as_slice())?)
    }

    pub fn token_key(&self) -> Result<TokenKey> {
        TokenKey::new(&self.token_es256).context("not a usable ES256 private key")
    }

    pub fn jwks(&self) -> Result<Value> {
        Ok(json!({ "keys": self.published()? }))
    }

    fn published(&self) -> Result<Vec<Value>> {
        Ok([self.receipt_keys()?.published(), &[self.token_key()?.published()], &self.retired]
            .concat())
    }

    fn generate(retired: Vec<Value>) -> Self {
        Self {
            format: FORMAT_VERSION,
            receipt_es256: Es256Key::generate().into(),
            receipt_ml_dsa_seed: B256::new(rand::random()),
            token_es256: Es256Key::generate().into(),
            retired,
        }
    }

    fn load(path: &Path) -> Result<Self> {
        let load = || {
            let document = json::parse(&fs::read(path)?)?;
            ensure!(
                document["format"].as_u64().is_none_or(|format| format <= FORMAT_VERSION.into()),
                "a later Anteroom wrote it: upgrade this one"
            );
            // serde's own text could quote a key.
            Self::deserialize(document)
                .map_err(|_| anyhow!("it is damaged: restore it from a backup"))
        };
        load().with_context(|| format!("cannot use the key file {path:?}"))
    }

    /// The file appears whole or not at all. Unless it is to be replaced, one that another replica
    /// has made meanwhile stands.
    fn save(&self, path: &Path, replace: bool) -> Result<()> {
        let save = || -> std::io::Result<()> {
            let directory = std::path::absolute(path)?.with_file_name("");
            fs::create_dir_all(&directory)?;
            let mut file = NamedTempFile::new_in(&directory)?;
            file.write_all(&serde_json::to_vec_pretty(self)?)?;
            file.as_file().sync_all()?;
            match if replace { file.persist(path) } else { file.persist_noclobber(path) } {
                Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => Err(failed.error),
                _ => fs::File::open(directory)?.sync_all(),
            }
        };
        save().with_context(|| format!("cannot write the key file {path:?}"))
    }
}

/// Rosters and passes live for minutes, so their key is not kept.
fn retire(published: &[Value]) -> impl Iterator<Item = Value> {
    published.iter().filter(|key| !TokenKey::is_one(key)).map(retired)
}

fn partition() -> Partition {
    Partition::durable("service".into())
}
