//! What the chain says has become of an authorization.

use alloy::{
    primitives::{B256, U64},
    sol_types::SolEvent,
};
use serde_json::json;

use super::{Authorization, Claimed};
use crate::{
    billing::{
        Usdc,
        usdc::{
            AuthorizationCanceled, AuthorizationUsed, Log, TransactionReceipt, UsdcToken,
            authorizationStateCall, balanceOfCall,
        },
    },
    chain::{Node, RpcError},
    condition::Read,
};

/// Within what public endpoints allow one `eth_getLogs` to span.
const BLOCKS_PER_SEARCH: u64 = 500;
/// A reorganisation may put the settlement below the block in which we saw the nonce unused.
const REORGANISATION_DEPTH: u64 = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Paid(B256),
    Lapsed,
    /// The payer has cancelled it, or spent its nonce on something else.
    Withdrawn,
    /// It is unused, and could still be settled.
    Unused,
    /// It is used, and the node does not yet show how.
    Unclear,
}

pub struct Standing {
    pub block: u64,
    pub is_used: bool,
    pub balance: Usdc,
}

pub async fn standing_of(
    node: Node<'_>,
    token: &UsdcToken,
    authorization: &Authorization,
) -> Result<Standing, RpcError> {
    let (payer, nonce) = (authorization.from.address(), authorization.nonce);
    let reads = [
        Read::call(token.address, &authorizationStateCall { authorizer: payer, nonce }),
        Read::call(token.address, &balanceOfCall { owner: payer }),
    ];
    let words: Option<Vec<_>> = node.read_all(&reads).await?.iter().map(|it| it.word()).collect();
    let Some(&[used, balance]) = words.as_deref() else { return Err(RpcError::Malformed) };
    let balance = Usdc::saturating_from(balance);
    Ok(Standing { block: node.head.number(), is_used: !used.is_zero(), balance })
}

/// A node that has not yet seen `attempt`, a transaction that is known to be mined, cannot tell.
pub async fn fate_of(
    node: Node<'_>,
    token: &UsdcToken,
    claimed: &Claimed,
    attempt: Option<B256>,
) -> Result<Fate, RpcError> {
    if let Some(hash) = attempt {
        let receipt: Option<TransactionReceipt> =
            node.rpc.call("eth_getTransactionReceipt", [hash]).await?;
        if receipt.is_none_or(|receipt| receipt.block_number > U64::from(node.head.number())) {
            return Ok(Fate::Unclear);
        }
    }
    let authorization = &claimed.authorization;
    if !standing_of(node, token, authorization).await?.is_used {
        // The block's time decides, as it does for the token. Ours does not count.
        let has_lapsed = node.head.time() >= authorization.lapses_at();
        return Ok(if has_lapsed { Fate::Lapsed } else { Fate::Unused });
    }
    // "Used" is also what a cancelled nonce says, so only the transfer itself proves a payment.
    let Some(log) = find_use(node, token, claimed).await? else { return Ok(Fate::Unclear) };
    let hash = log.transaction_hash;
    let receipt: Option<TransactionReceipt> =
        node.rpc.call("eth_getTransactionReceipt", [hash]).await?;
    Ok(match receipt.filter(TransactionReceipt::succeeded) {
        Some(receipt) if pays(&receipt, token, authorization) => Fate::Paid(hash),
        Some(_) => Fate::Withdrawn,
        None => Fate::Unclear,
    })
}

pub fn pays(
    receipt: &TransactionReceipt,
    token: &UsdcToken,
    authorization: &Authorization,
) -> bool {
    let Authorization { from, to, value, nonce, .. } = *authorization;
    let expected = (from.address(), to, value, Some(nonce));
    receipt.movements(token).any(|it| (it.from, it.to, it.amount, it.authorization) == expected)
}

async fn find_use(
    node: Node<'_>,
    token: &UsdcToken,
    claimed: &Claimed,
) -> Result<Option<Log>, RpcError> {
    let (head, authorization) = (node.head.number(), &claimed.authorization);
    let events = [AuthorizationUsed::SIGNATURE_HASH, AuthorizationCanceled::SIGNATURE_HASH];
    let start = claimed.unused_at.saturating_sub(REORGANISATION_DEPTH);
    for first in (start..=head).step_by(BLOCKS_PER_SEARCH as usize) {
        let filter = json!({
            "address": token.address,
            "topics": [events, authorization.from.address().into_word(), authorization.nonce],
            "fromBlock": U64::from(first),
            "toBlock": U64::from(head.min(first + BLOCKS_PER_SEARCH - 1)),
        });
        let logs: Vec<Log> = node.rpc.call("eth_getLogs", [filter]).await?;
        if let Some(log) = logs.into_iter().find(|log| !log.removed) {
            return Ok(Some(log));
        }
    }
    Ok(None)
}
