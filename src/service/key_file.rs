//! The file that holds a deployment's signing keys. It is made on first start, with mode 600.

use std::{
    fs,
    io::{ErrorKind, Write},
    path::Path,
};

use alloy::primitives::{B256, Bytes};
use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::{primitives::json, receipt::SigningKeys};

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KeyFile {
    format: u32,
    /// PKCS #8.
    receipt_es256: Bytes,
    receipt_ml_dsa_seed: B256,
}

impl KeyFile {
    pub fn load_or_create(path: &Path) -> Result<Self> {
        if !path.exists() {
            Self::generate().create(path).with_context(|| format!("cannot create {path:?}"))?;
        }
        Self::load(path).with_context(|| format!("cannot use the key file {path:?}"))
    }

    pub fn receipt_keys(&self) -> Result<SigningKeys> {
        Ok(SigningKeys::new(&self.receipt_es256, self.receipt_ml_dsa_seed.as_slice())?)
    }

    fn generate() -> Self {
        Self {
            format: FORMAT_VERSION,
            receipt_es256: SigningKeys::generate_es256().into(),
            receipt_ml_dsa_seed: B256::new(rand::random()),
        }
    }

    fn load(path: &Path) -> Result<Self> {
        let document = json::parse(&fs::read(path)?)?;
        ensure!(
            document["format"].as_u64().is_none_or(|format| format <= FORMAT_VERSION.into()),
            "a later Anteroom wrote it: upgrade this one"
        );
        // serde's own text could quote a key.
        Self::deserialize(document).map_err(|_| anyhow!("it is damaged: restore it from a backup"))
    }

    /// The file appears whole or not at all. If another replica makes it first, that one stands.
    fn create(&self, path: &Path) -> Result<()> {
        let directory = std::path::absolute(path)?.with_file_name("");
        fs::create_dir_all(&directory)?;
        let mut file = NamedTempFile::new_in(&directory)?;
        file.write_all(&serde_json::to_vec_pretty(self)?)?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(path) {
            Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => {
                Err(failed.error.into())
            }
            _ => Ok(fs::File::open(directory)?.sync_all()?),
        }
    }
}
