//! Merkle proofs (EIP-1186) for a receipt. One is offered only after it has been found to prove,
//! from the block's state root, the very value that was judged.

use std::collections::{HashMap, HashSet};

use alloy::primitives::{Address, B256, Bytes, KECCAK256_EMPTY, U256, keccak256};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    chain::{AccountProof, Node, RpcError, mapping_key},
    condition::{CodeState, Provable},
    receipt::{balance_in_word, proven_account, proven_word},
};

const KEYS_PER_REQUEST: usize = 100;
const REQUESTS_AT_ONCE: usize = 8;

const NOT_PROVABLE: &str = "There is no proof for this type of condition, or on this chain";
const NO_SLOT: &str = "No storage slot was found that holds this token's balances";
const NOT_SERVED: &str = "The node gave no proof for this block";
const NOT_THE_VALUE: &str = "The node's proof does not show the value that was judged";

#[derive(Default)]
pub struct Proofs(HashMap<Provable, Result<Value, &'static str>>);

/// A fact, and where in its account's storage it stands, if it does.
struct Place {
    fact: Provable,
    key: Option<B256>,
    mapping_slot: Option<U256>,
}

impl Proofs {
    pub async fn fetch(node: Node<'_>, facts: HashSet<Provable>) -> Result<Self, RpcError> {
        let mut proofs = HashMap::new();
        let (mut slots, mut by_account) = (HashMap::new(), HashMap::<Address, Vec<Place>>::new());
        for fact in facts.into_iter().filter(|_| node.chain.standard_state) {
            let (account, key, mapping_slot) = match fact {
                Provable::Balance { owner, .. } | Provable::Code { owner, .. } => {
                    (owner, None, None)
                }
                Provable::Revocation { manager, key, .. } => (manager, Some(key), None),
                Provable::TokenBalance { token, owner, .. } => {
                    let slot = match slots.get(&token) {
                        Some(known) => *known,
                        None => node.balance_slot(token, owner).await?,
                    };
                    slots.insert(token, slot);
                    let Some(slot) = slot else {
                        proofs.insert(fact, Err(NO_SLOT));
                        continue;
                    };
                    (token, Some(mapping_key(owner, slot)), Some(slot))
                }
            };
            by_account.entry(account).or_default().push(Place { fact, key, mapping_slot });
        }
        let requests = by_account.iter().flat_map(|(account, places)| {
            places.chunks(KEYS_PER_REQUEST).map(move |places| prove(node, *account, places))
        });
        let proven: Vec<_> =
            stream::iter(Vec::from_iter(requests)).buffered(REQUESTS_AT_ONCE).try_concat().await?;
        proofs.extend(proven);
        Ok(Self(proofs))
    }

    /// A result's `proof` field.
    pub fn of(&self, fact: Option<Provable>) -> Value {
        match fact.and_then(|fact| self.0.get(&fact)).cloned().unwrap_or(Err(NOT_PROVABLE)) {
            Ok(proof) => proof,
            Err(reason) => json!({ "available": false, "reason": reason }),
        }
    }
}

async fn prove(
    node: Node<'_>,
    account: Address,
    places: &[Place],
) -> Result<Vec<(Provable, Result<Value, &'static str>)>, RpcError> {
    let keys: Vec<_> = places.iter().filter_map(|place| place.key).collect();
    let answer = node.proof(account, &keys).await?;
    let mut entries = answer.iter().flat_map(|answer| &answer.storage_proof);
    let mut proof_of = |place: &Place| {
        let entry = place.key.and_then(|_| entries.next());
        present(node, account, place, answer.as_ref().ok_or(NOT_SERVED)?, entry)
            .ok_or(NOT_THE_VALUE)
    };
    Ok(places.iter().map(|place| (place.fact, proof_of(place))).collect())
}

/// `None` unless the proof bears the fact out.
fn present(
    node: Node<'_>,
    address: Address,
    place: &Place,
    answer: &AccountProof,
    entry: Option<&Value>,
) -> Option<Value> {
    let account = proven_account(node.head.state_root?, address, &answer.account_proof).ok()?;
    let word = || {
        proven_word(
            account.storage_root,
            place.key?,
            &Vec::<Bytes>::deserialize(&entry?["proof"]).ok()?,
        )
        .ok()
    };
    let of_account = || {
        json!({
            "nonce": answer.nonce, "balance": answer.balance,
            "storageHash": answer.storage_hash, "codeHash": answer.code_hash,
        })
    };
    let (subject, holds, fields) = match place.fact {
        Provable::TokenBalance { balance, .. } => {
            // A small slot is a number, and one that no JSON number can hold is hex.
            let slot =
                place.mapping_slot.map(|slot| u32::try_from(slot).map_or(json!(slot), Value::from));
            let fields = json!({ "mappingSlot": slot, "storageHash": answer.storage_hash });
            (None, balance_in_word(word()?) == balance, fields)
        }
        Provable::Revocation { is_revoked, .. } => {
            let fields = json!({ "storageHash": answer.storage_hash });
            (Some("delegation_revocation"), word()? == U256::from(is_revoked), fields)
        }
        Provable::Balance { balance, .. } => {
            (Some("account_balance"), account.balance == balance, of_account())
        }
        Provable::Code { is_empty, delegate, .. } => {
            let (mut fields, code) = (of_account(), delegate.map(CodeState::designator));
            let is_designated =
                code.as_ref().is_none_or(|code| keccak256(code) == account.code_hash);
            // A hash alone cannot tell a delegated key from a contract.
            if let Some(code) = code {
                fields["code"] = json!(Bytes::from(code));
            }
            (
                Some("account_code"),
                is_designated && is_empty == (account.code_hash == KECCAK256_EMPTY),
                fields,
            )
        }
    };
    let mut proof = json!({ "available": true, "subject": subject, "blockNumber": format!("{:#x}", node.head.number()) });
    let object = proof.as_object_mut()?;
    object.extend(fields.as_object()?.clone());
    object.insert("accountProof".into(), json!(answer.account_proof));
    object.insert("storageProof".into(), json!(entry.map(|entry| [entry])));
    object.retain(|_, value| !value.is_null());
    holds.then_some(proof)
}
