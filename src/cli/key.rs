//! The wallet's key. It never comes from an argument, where other users and the shell's history
//! would see it.

use std::{
    env, fs,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use alloy::signers::local::PrivateKeySigner;
use anyhow::{Context, Result, ensure};

use crate::primitives::json;

const KEY: &str = "ANTEROOM_PRIVATE_KEY";
const PASSWORD: &str = "ANTEROOM_KEYSTORE_PASSWORD";

#[derive(clap::Args)]
pub struct KeyArgs {
    /// An encrypted key file, as geth, Foundry and ethers write, in place of ANTEROOM_PRIVATE_KEY. Its
    /// password is asked for, or is in ANTEROOM_KEYSTORE_PASSWORD
    #[arg(long, global = true, value_name = "FILE")]
    keystore: Option<PathBuf>,
}

impl KeyArgs {
    pub fn is_given(&self) -> bool {
        self.keystore.is_some() || env::var_os(KEY).is_some()
    }

    pub fn signer(&self) -> Result<PrivateKeySigner> {
        let Some(file) = &self.keystore else {
            let missing = || {
                format!(
                    "set {KEY} to a private key, or give --keystore; `anteroom wallet new` makes a key"
                )
            };
            let key = env::var(KEY).ok().with_context(missing)?;
            return key
                .trim()
                .parse()
                .ok()
                .with_context(|| format!("{KEY} must be a private key: 64 hex digits"));
        };
        ensure!(file.is_file(), "--keystore names no file");
        let password = env::var(PASSWORD).or_else(|_| {
            ensure!(io::stderr().is_terminal(), "set {PASSWORD} to the keystore's password");
            Ok(rpassword::prompt_password("Keystore password: ")?)
        })?;
        // The library's own error could quote the file.
        let signer = decrypt(file, &password).ok();
        signer.with_context(|| {
            format!("cannot open {file:?}: the password is wrong, or it is no version 3 keystore")
        })
    }
}

/// ethers writes `Crypto` for `crypto`, and the library reads only files.
fn decrypt(file: &Path, password: &str) -> Result<PrivateKeySigner> {
    let fields: json::Object = serde_json::from_str(&json::text_of(&fs::read(file)?))?;
    let fields: json::Object =
        fields.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect();
    let copy = tempfile::NamedTempFile::new()?;
    fs::write(&copy, json::to_vec(&fields))?;
    Ok(PrivateKeySigner::decrypt_keystore(&copy, password)?)
}
