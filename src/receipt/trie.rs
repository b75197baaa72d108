//! Reading a value out of an EIP-1186 Merkle proof.
//!
//! The walk is our own because a proof has to show absence positively: one that merely stops
//! short proves nothing, and must not pass for a zero balance.

use alloy::{
    primitives::{Address, B256, Bytes, U256, keccak256},
    rlp::Decodable,
};
use alloy_trie::{
    EMPTY_ROOT_HASH, Nibbles, TrieAccount,
    nodes::{RlpNode, TrieNode},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the proof does not lead from the block's state root to a value")]
pub struct BrokenProof;

/// An account that does not exist is an empty one.
pub fn proven_account(
    state_root: B256,
    address: Address,
    proof: &[Bytes],
) -> Result<TrieAccount, BrokenProof> {
    decode_or_default(lookup(state_root, address.as_slice(), proof)?)
}

pub fn proven_word(storage_root: B256, key: B256, proof: &[Bytes]) -> Result<U256, BrokenProof> {
    decode_or_default(lookup(storage_root, key.as_slice(), proof)?)
}

/// USDC keeps a blacklist flag in the top bit of the word that holds a balance.
pub fn balance_in_word(word: U256) -> U256 {
    word & (U256::MAX >> 1)
}

fn decode_or_default<T: Decodable + Default>(value: Option<Vec<u8>>) -> Result<T, BrokenProof> {
    value.map_or(Ok(T::default()), |rlp| alloy::rlp::decode_exact(rlp).map_err(|_| BrokenProof))
}

fn lookup(root: B256, key: &[u8], proof: &[Bytes]) -> Result<Option<Vec<u8>>, BrokenProof> {
    if root == EMPTY_ROOT_HASH {
        return Ok(None);
    }
    let (mut path, mut next) = (Nibbles::unpack(keccak256(key)), RlpNode::word_rlp(&root));
    let mut nodes = proof.iter();
    loop {
        // A node of under 32 bytes stands in its parent. Some proofs repeat it, and some do not.
        let encoded = match next.as_hash() {
            Some(hash) => &nodes.find(|node| keccak256(node) == hash).ok_or(BrokenProof)?[..],
            None => &next[..],
        };
        (path, next) = match TrieNode::decode(&mut &encoded[..]).map_err(|_| BrokenProof)? {
            TrieNode::Leaf(leaf) => return Ok((leaf.key == path).then_some(leaf.value)),
            TrieNode::Extension(node) if path.starts_with(&node.key) => {
                (path.slice(node.key.len()..), node.child)
            }
            TrieNode::Extension(_) | TrieNode::EmptyRoot => return Ok(None),
            TrieNode::Branch(node) => {
                let nibble = path.first().ok_or(BrokenProof)?;
                let child = node
                    .as_ref()
                    .children()
                    .find(|(at, _)| *at == nibble)
                    .and_then(|(_, child)| child.cloned());
                let Some(child) = child else { return Ok(None) };
                (path.slice(1..), child)
            }
        };
    }
}
