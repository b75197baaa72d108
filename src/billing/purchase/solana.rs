//! Who paid us what in a Solana transaction.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};
use serde_with::{DisplayFromStr, serde_as};

use super::{Deposit, Receipt, fault};
use crate::{
    billing::{BillingError, Owner, Usdc, usdc::SOLANA_MINT},
    chain::SolanaChain,
    primitives::{Invalid, SolanaAddress, Wallet},
};

const MEMO_PROGRAMS: [&str; 3] = [
    "Memo1UhkJRfHyvLMcVucJwxXeuD728EqVDDwQDxFMNo",
    "MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr",
    "Memo4c2pN8afCj432Lb7RMVKi9PbQnnW7ewFFaV3oAH",
];

#[derive(Deserialize)]
struct Confirmed {
    meta: Meta,
    transaction: Transaction,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Meta {
    err: Value,
    pre_token_balances: Vec<TokenBalance>,
    post_token_balances: Vec<TokenBalance>,
    inner_instructions: Option<Vec<Instructions>>,
}

#[derive(Deserialize)]
struct Transaction {
    signatures: Vec<String>,
    message: Instructions,
}

#[derive(Deserialize)]
struct Instructions {
    instructions: Vec<Instruction>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Instruction {
    program_id: String,
    parsed: Option<Value>,
    /// In base58, from a node that does not know the program.
    data: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TokenBalance {
    mint: String,
    owner: Option<SolanaAddress>,
    ui_token_amount: TokenAmount,
}

#[serde_as]
#[derive(Deserialize)]
struct TokenAmount {
    #[serde_as(as = "DisplayFromStr")]
    amount: u64,
}

pub async fn read(
    chain: &SolanaChain,
    pay_to: SolanaAddress,
    signature: &str,
) -> Result<Receipt, BillingError> {
    if bs58::decode(signature).onto(&mut [0; 64]) != Ok(64) {
        return Err(fault("must be a Solana signature: 64 bytes in base58").into());
    }
    let options = json!({
        "encoding": "jsonParsed",
        "commitment": "finalized",
        "maxSupportedTransactionVersion": 1,
    });
    let found: Option<Confirmed> = chain.ask("getTransaction", (signature, options)).await?;
    let confirmed = found.ok_or(BillingError::UnknownTransaction)?;
    let deposit = deposit_in(&confirmed, pay_to)?;
    // A transaction may have several signatures, and only the first is its name.
    let name = confirmed.transaction.signatures.into_iter().next();
    let transaction = name.ok_or(BillingError::UnknownTransaction)?;
    Ok(Receipt { chain_name: "Solana", transaction, deposits: vec![deposit] })
}

fn deposit_in(confirmed: &Confirmed, pay_to: SolanaAddress) -> Result<Deposit, Invalid> {
    if !confirmed.meta.err.is_null() {
        return Err(fault("this transaction failed, and moved nothing"));
    }
    let changes = usdc_changes(&confirmed.meta);
    let received = changes.get(&pay_to).and_then(|change| u64::try_from(*change).ok());
    let paid = received.filter(|amount| *amount > 0).map(Usdc).ok_or_else(|| {
        fault(format!("this transaction sends no USDC ({SOLANA_MINT}) to {pay_to}"))
    })?;

    // The sender is whoever's USDC fell. The fee payer may be only a sponsor.
    let senders: Vec<_> = changes.iter().filter(|(_, change)| **change < 0).collect();
    match (&Vec::from_iter(wallets_in_memos(confirmed))[..], &senders[..]) {
        (&[wallet], _) => Ok(Deposit { owner: Owner::Evm(wallet), paid, by_memo: true }),
        ([], [(sender, _)]) => Ok(Deposit { owner: Owner::Solana(**sender), paid, by_memo: false }),
        ([], _) => Err(fault("this payment has no single sender, and no memo that names a wallet")),
        _ => Err(fault("this payment's memo names more than one wallet")),
    }
}

/// By owner. An account that was created or closed is missing on one side, and so counts as 0.
fn usdc_changes(meta: &Meta) -> BTreeMap<SolanaAddress, i128> {
    let mut changes = BTreeMap::new();
    for (balances, sign) in [(&meta.pre_token_balances, -1), (&meta.post_token_balances, 1)] {
        for balance in balances.iter().filter(|balance| balance.mint == SOLANA_MINT) {
            let Some(owner) = balance.owner else { continue };
            *changes.entry(owner).or_default() += sign * i128::from(balance.ui_token_amount.amount);
        }
    }
    changes
}

/// Only the memo programs' own instructions count. Any program can write to the logs.
fn wallets_in_memos(confirmed: &Confirmed) -> BTreeSet<Wallet> {
    let inner = confirmed.meta.inner_instructions.iter().flatten();
    let all =
        [&confirmed.transaction.message].into_iter().chain(inner).flat_map(|it| &it.instructions);
    let text_of = |memo: &Instruction| match (&memo.parsed, &memo.data) {
        (Some(Value::String(text)), _) => Some(text.clone()),
        (_, Some(data)) => String::from_utf8(bs58::decode(data).into_vec().ok()?).ok(),
        _ => None,
    };
    let mut wallets = BTreeSet::new();
    for text in all.filter(|it| MEMO_PROGRAMS.contains(&it.program_id.as_str())).filter_map(text_of)
    {
        let words = text.split(|letter: char| !letter.is_ascii_alphanumeric());
        wallets.extend(words.filter_map(|word| word.parse::<Wallet>().ok()));
    }
    wallets
}
