//! An EVM chain's raw state: Merkle proofs, and where a token keeps its balances.

use alloy::{
    primitives::{Address, B256, Bytes, U64, U256, keccak256, uint},
    sol_types::{SolCall, SolValue},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Node, RpcError};
use crate::condition::balanceOfCall;

/// Past the storage gaps of upgradeable tokens.
const PLAIN_SLOTS: u64 = 256;
/// The ERC-7201 namespace of OpenZeppelin 5's upgradeable ERC-20.
const OPENZEPPELIN_SLOT: U256 =
    uint!(0x52c63247e1f47db19d5ce0460030c497f067ca4cebf71ba98eeadabe20bace00_U256);

/// As much as any other read gets.
const PROBE_GAS: u64 = 1_000_000;

/// The answer of `eth_getProof`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AccountProof {
    pub nonce: U64,
    pub balance: U256,
    pub storage_hash: B256,
    pub code_hash: B256,
    pub account_proof: Vec<Bytes>,
    /// `{ key, value, proof }` for each key asked, in order. Nodes differ on leading zeros.
    pub storage_proof: Vec<Value>,
}

/// Where a Solidity mapping at `slot` keeps the entry of `owner`.
pub fn mapping_key(owner: Address, slot: U256) -> B256 {
    keccak256((owner, slot).abi_encode())
}

impl Node<'_> {
    /// `None` if the node offers no proof, or none for this block.
    pub async fn proof(
        &self,
        account: Address,
        keys: &[B256],
    ) -> Result<Option<AccountProof>, RpcError> {
        unless_unsupported(self.rpc.call("eth_getProof", (account, keys, self.block)).await)
    }

    /// The slot of the mapping whose entries `balanceOf` returns unchanged, if there is one.
    ///
    /// A zero balance would match every empty slot. So the token is asked with a different random
    /// number in each likely place, and its answer names the right one. A token that computes its
    /// balances answers with none of them.
    pub async fn balance_slot(
        &self,
        token: Address,
        owner: Address,
    ) -> Result<Option<U256>, RpcError> {
        let slots = (0..PLAIN_SLOTS).map(U256::from).chain([OPENZEPPELIN_SLOT]);
        let marked: Vec<_> =
            slots.map(|slot| (slot, B256::from(U256::from(rand::random::<u64>())))).collect();
        let overrides: Value = marked
            .iter()
            .map(|(slot, mark)| (mapping_key(owner, *slot).to_string(), json!(mark)))
            .collect();
        let data = Bytes::from(balanceOfCall { owner }.abi_encode());
        let call = json!({ "to": token, "data": data, "gas": U64::from(PROBE_GAS) });
        let params = (call, self.block, json!({ token.to_string(): { "stateDiff": overrides } }));
        let answer: Option<Bytes> = unless_unsupported(self.rpc.call("eth_call", params).await)?;
        let is_answer =
            |mark: &B256| answer.as_ref().is_some_and(|answer| answer.starts_with(mark.as_slice()));
        Ok(marked.into_iter().find(|(_, mark)| is_answer(mark)).map(|(slot, _)| slot))
    }
}

/// A node's "no" is final here. Its "slow down" is not, and neither is its silence.
fn unless_unsupported<T>(answer: Result<T, RpcError>) -> Result<Option<T>, RpcError> {
    const LIMIT_EXCEEDED: i64 = -32005;
    match answer {
        Err(RpcError::Refused { code, .. }) if code != LIMIT_EXCEEDED => Ok(None),
        Err(RpcError::Status(400 | 403 | 405)) => Ok(None),
        other => other.map(Some),
    }
}
