//! Who paid us what in an EVM transaction.

use alloy::primitives::{Address, B256, U64, address};

use super::{Deposit, Receipt, fault};
use crate::{
    billing::{
        BillingError, Owner, Usdc,
        usdc::{Movement, TransactionReceipt, UsdcToken},
    },
    chain::{EvmChain, Header},
    primitives::{Invalid, Wallet},
};

/// It logs right after each x402 settlement that goes through Permit2.
const X402_PERMIT2_PROXY: Address = address!("0x402085c248EeA27D92E8b30b2C58ed07f9E20001");

pub async fn read(
    chain: &EvmChain,
    token: &UsdcToken,
    confirmations: u64,
    pay_to: Wallet,
    hash: &str,
) -> Result<Receipt, BillingError> {
    // A node finds a transaction under any spelling of its hash, so only the bytes may be the key.
    let hash: B256 = hash.parse().map_err(|_| fault("must be 0x and 64 hex digits"))?;
    let found = chain
        .at_head(|node| async move {
            let receipt: Option<TransactionReceipt> =
                node.rpc.call("eth_getTransactionReceipt", [hash]).await?;
            let Some(receipt) = receipt else { return Ok(None) };
            let block: Option<Header> =
                node.rpc.call("eth_getBlockByNumber", (receipt.block_number, false)).await?;
            // After a reorganisation, a node may still serve the receipt of the abandoned block.
            let is_canonical = block.is_some_and(|block| block.hash == receipt.block_hash);
            let depth = U64::from(node.head.number() + 1).saturating_sub(receipt.block_number);
            Ok(Some((if is_canonical { depth.to() } else { 0 }, receipt)))
        })
        .await?;
    let (depth, receipt) = found.ok_or(BillingError::UnknownTransaction)?;
    let deposits = deposits_in(&receipt, token, pay_to)?;
    if depth < confirmations {
        return Err(BillingError::TooShallow { has: depth, needs: confirmations });
    }
    Ok(Receipt { chain_name: chain.info.name, transaction: hash.to_string(), deposits })
}

/// One deposit for each sender, in the order of their first transfers.
fn deposits_in(
    receipt: &TransactionReceipt,
    token: &UsdcToken,
    pay_to: Wallet,
) -> Result<Vec<Deposit>, Invalid> {
    if !receipt.succeeded() {
        return Err(fault("this transaction failed, and moved nothing"));
    }
    // A mint or a bridge's delivery comes from the zero address, which is nobody.
    let is_to_us =
        |it: &Movement| it.to == pay_to.address() && !it.from.is_zero() && it.from != it.to;
    let is_settlement =
        |it: &Movement| it.authorization.is_some() || it.followed_by == Some(X402_PERMIT2_PROXY);
    let (settlements, transfers): (Vec<_>, Vec<_>) =
        receipt.movements(token).filter(is_to_us).partition(is_settlement);

    let mut deposits: Vec<Deposit> = Vec::new();
    for Movement { from, amount, .. } in transfers {
        let owner = Owner::Evm(from.into());
        match deposits.iter_mut().find(|deposit| deposit.owner == owner) {
            Some(deposit) => deposit.paid = Usdc(deposit.paid.0.saturating_add(amount.0)),
            None => deposits.push(Deposit { owner, paid: amount, by_memo: false }),
        }
    }
    match (deposits.is_empty(), settlements.is_empty()) {
        (false, _) => Ok(deposits),
        (true, false) => Err(fault(
            "this is a transfer by signed authorization, as x402 makes, and buys no credits: \
             send USDC with a plain transfer",
        )),
        (true, true) => Err(fault(format!(
            "this transaction sends no native USDC ({}) from a wallet to {}",
            token.address,
            pay_to.checksummed()
        ))),
    }
}
