//! The operator's commands. They work on the store directly, beside a running service or without.

use std::{
    fs::File,
    num::NonZeroU64,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};

use super::{say, serve::ConfigArgs};
use crate::{
    billing::{Audit, Credits, Ledger, Usdc},
    primitives::{Clock, SystemClock, Wallet},
    service::{
        Config, KeyFile,
        backup::{self, Tally},
    },
    store::{Store, Tenancy},
};

#[derive(clap::Subcommand)]
pub enum LedgerCommand {
    /// Prove that the ledger adds up. Exits with 1 if it does not
    Audit {
        /// Print the totals and faults as JSON
        #[arg(long)]
        json: bool,
    },
    /// Give a wallet credits
    Grant {
        wallet: Wallet,
        credits: NonZeroU64,
        /// Why, for the ledger
        #[arg(long)]
        note: Option<String>,
    },
    /// Write the balances, payments and live rooms to a new file. The service may be running
    Export { file: PathBuf },
    /// Read an export, or - for standard input, into an empty store, and audit it. Stop the service first
    Import { file: PathBuf },
}

#[derive(clap::Subcommand)]
pub enum KeysCommand {
    /// Make new signing keys. The old public keys stay published, and `anteroom verify` tries them
    Rotate,
}

pub async fn ledger(config: ConfigArgs, command: LedgerCommand) -> Result<()> {
    let (config, clock) = (config.load()?, Arc::new(SystemClock));
    let store = match command {
        LedgerCommand::Import { .. } => config.open_store(Tenancy::Sole, clock.clone()).await?,
        _ => existing_store(&config).await?,
    };
    let ledger = Ledger::new(store.clone(), clock.clone());
    match command {
        LedgerCommand::Export { file } => {
            let exported = backup::export(&store, &file, clock.now()).await;
            let Tally { accounts, rooms } =
                exported.with_context(|| format!("cannot export to {file:?}"))?;
            say!(
                "{file:?} has {accounts} accounts and {rooms} live rooms. Keep the key file with it."
            );
        }
        LedgerCommand::Import { file } => {
            let source = if file == Path::new("-") { Path::new("/dev/stdin") } else { &file };
            let imported = async { backup::import(&store, File::open(source)?, clock.now()).await };
            let Tally { accounts, rooms } =
                imported.await.with_context(|| format!("cannot import {file:?}"))?;
            say!("Imported {accounts} accounts and {rooms} rooms.");
            let audit = ledger.audit().await?;
            show(&audit)?;
            ensure!(audit.faults.is_empty(), "the ledger does not add up");
        }
        LedgerCommand::Grant { wallet, credits, note } => {
            let balance = ledger.grant(wallet, Credits(credits.get()), note).await;
            let balance = balance
                .context("the grant is not confirmed: look at the audit before you repeat it")?;
            say!("{wallet} now has {}", balance.available);
        }
        LedgerCommand::Audit { json } => {
            let audit = ledger.audit().await?;
            if json {
                say!("{}", serde_json::to_string(&audit)?);
            } else {
                show(&audit)?;
            }
            ensure!(audit.faults.is_empty(), "the ledger does not add up");
        }
    }
    Ok(())
}

pub async fn keys(config: ConfigArgs, KeysCommand::Rotate: KeysCommand) -> Result<()> {
    let config = config.load()?;
    let file = config.key_file();
    KeyFile::rotate(&file, &existing_store(&config).await?).await?;
    say!("{file:?} has new keys. Give it to every replica, and restart them together.");
    Ok(())
}

/// With a mistyped path, an audit would pass on an empty store, and a grant would go nowhere.
async fn existing_store(config: &Config) -> Result<Store> {
    if config.store.is_none() && !Store::embedded_file(&config.data_dir).exists() {
        bail!(
            "there is no store in {:?}: start the service once, or run this with its --config and in its directory",
            config.data_dir
        );
    }
    let store = config.open_store(Tenancy::Guest, Arc::new(SystemClock)).await?;
    backup::ensure_whole(&store).await.context("cannot use the store")?;
    Ok(store)
}

fn show(audit: &Audit) -> Result<()> {
    let dollars = |base_units: u128| Usdc(base_units.try_into().unwrap_or(u64::MAX));
    let Audit { accounts, entries, bought, granted, refunded, left, held, spent, .. } = audit;
    say!("Accounts: {accounts}, with {entries} entries");
    say!("Credits in: {bought} bought + {granted} granted + {refunded} refunded");
    say!("Credits now: {left} left + {held} held + {spent} spent");
    say!(
        "USDC received: {} for credits, {} over x402",
        dollars(audit.paid_for_credits),
        dollars(audit.paid_over_x402)
    );
    for fault in &audit.faults {
        say!("FAULT {fault}");
    }
    if audit.faults.is_empty() {
        say!("The ledger adds up.");
    }
    Ok(())
}
