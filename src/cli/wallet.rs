use std::io::{self, IsTerminal};

use alloy::signers::{SignerSync, local::PrivateKeySigner};
use anyhow::{Context, Result, bail, ensure};
use k256::{ecdsa::SigningKey, elliptic_curve::rand_core::OsRng};
use serde_json::json;

use super::{key::KeyArgs, say};
use crate::primitives::{Wallet, json};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a new key and its address, as JSON
    New,
    /// Print the address of the key in ANTEROOM_PRIVATE_KEY
    Address,
    /// Sign a challenge with the key in ANTEROOM_PRIVATE_KEY, and print the signature
    ///
    /// Standard input is the service's whole answer to POST /api/skyeskiff/challenge, or just its
    /// message.
    Sign {
        /// Print { wallet, nonce, signature }, to which the rest of a request can be added
        #[arg(long)]
        json: bool,
    },
}

pub fn run(key: KeyArgs, command: Command) -> Result<()> {
    match command {
        Command::New => {
            let signer = PrivateKeySigner::from(SigningKey::random(&mut OsRng));
            let address = Wallet::from(signer.address());
            say!("{:#}", json!({ "address": address, "privateKey": signer.to_bytes() }));
        }
        Command::Address => say!("{}", Wallet::from(key.signer()?.address())),
        Command::Sign { json } => sign(&key.signer()?, json)?,
    }
    Ok(())
}

fn sign(signer: &PrivateKeySigner, as_json: bool) -> Result<()> {
    let wallet = Wallet::from(signer.address());
    ensure!(!io::stdin().is_terminal(), "pipe the challenge into this command");
    let message =
        message_in(&io::read_to_string(io::stdin()).context("cannot read the challenge")?)?;

    let nonce = message.lines().find_map(|line| line.strip_prefix("Nonce: "));
    if let Some(Ok(named)) = nonce.and(message.lines().nth(1)).map(str::parse::<Wallet>) {
        ensure!(named == wallet, "the challenge is for {named}, but the key is that of {wallet}");
    }
    let signature = signer.sign_message_sync(message.as_bytes())?.to_string();
    if as_json {
        let nonce = nonce.context("the message is no challenge: it has no nonce")?;
        say!("{}", json!({ "wallet": wallet, "nonce": nonce, "signature": signature }));
    } else {
        say!("{signature}");
    }
    Ok(())
}

fn message_in(input: &str) -> Result<String> {
    let input = input.trim_start_matches('\u{feff}').trim();
    ensure!(!input.is_empty(), "there is nothing to sign on standard input");
    if !input.starts_with(['{', '"']) {
        // A challenge has no CR and no final newline, so these came from an editor or a shell.
        return Ok(input.replace("\r\n", "\n"));
    }
    let answer = json::parse(input.as_bytes()).context("cannot read the challenge")?;
    match (answer["message"].as_str().or(answer.as_str()), answer["error"]["message"].as_str()) {
        (Some(message), _) => Ok(message.to_owned()),
        (None, Some(refusal)) => bail!("the service gave no challenge: {refusal}"),
        (None, None) => bail!("the JSON on standard input has no \"message\""),
    }
}
