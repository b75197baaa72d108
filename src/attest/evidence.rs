//! Checking a receipt's Merkle proofs against a node of one's own, with no trust in the signer.
//!
//! Of the receipt's block only the header is needed, so any node will do. A token's decimals and
//! its storage layout are asked at the node's latest block.

use alloy::primitives::{Address, B256, Bytes, KECCAK256_EMPTY, U64, U256, keccak256};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    chain::{EvmChain, Header, mapping_key},
    condition::{CodeState, Quantity, Read, decimalsCall, revocation_key},
    receipt::{Anchor, balance_in_word, proven_account, proven_word},
};

const COIN_DECIMALS: u8 = 18;

#[derive(Debug, thiserror::Error)]
pub enum EvidenceError {
    #[error("{0}")]
    Refuted(String),
    #[error("{0}")]
    NodeCannotTell(String),
}

impl From<crate::chain::ChainUnavailable> for EvidenceError {
    fn from(error: crate::chain::ChainUnavailable) -> Self {
        Self::NodeCannotTell(error.to_string())
    }
}

impl From<crate::receipt::BrokenProof> for EvidenceError {
    fn from(error: crate::receipt::BrokenProof) -> Self {
        Self::Refuted(error.to_string())
    }
}

/// One result of a receipt, and the state root of its block.
struct Claim<'a> {
    chain: &'a EvmChain,
    result: &'a Value,
    state_root: B256,
    wallet: Address,
}

/// Whether the result's proof holds in its block, and the proven value bears out its verdict.
pub async fn check_proof(
    chain: &EvmChain,
    result: &Value,
    wallet: Address,
) -> Result<(), EvidenceError> {
    let number = Anchor::height_of(result).ok_or_else(|| malformed("blockNumber"))?;
    let header: Option<Header> =
        chain.ask("eth_getBlockByNumber", (U64::from(number), false)).await?;
    if header.is_some_and(|header| result["blockTimestamp"] != header.time().to_string()) {
        return Err(EvidenceError::Refuted(
            "the block has another time than the one signed".into(),
        ));
    }
    let state_root = header.and_then(|header| header.state_root);
    let state_root = state_root
        .ok_or_else(|| EvidenceError::NodeCannotTell(format!("the node lacks block {number}")))?;
    let claim = Claim { chain, result, state_root, wallet };

    let met = result["met"] == true;
    let agrees = match result["evaluatedCondition"]["type"].as_str() {
        Some("token_balance") => claim.holds(claim.quantity("threshold")?).await? == met,
        Some("ratio_to_amount") => {
            claim.holds(claim.quantity("multiple")?.times(&claim.quantity("amount")?)).await? == met
        }
        Some("account_code") => claim.code_fits().await? == met,
        // The proof covers revocation only. A delegation can fail for other reasons.
        Some("erc7710_delegation") if claim.is_revoked()? => !met,
        Some("erc7710_delegation") => result["failReason"] != "revoked",
        _ => return Err(malformed("type")),
    };
    if agrees {
        Ok(())
    } else {
        Err(EvidenceError::Refuted("the proven value contradicts the verdict".into()))
    }
}

impl Claim<'_> {
    async fn holds(&self, least: Quantity) -> Result<bool, EvidenceError> {
        if self.result["evaluatedCondition"]["contractAddress"] == "native" {
            let account = proven_account(self.state_root, self.wallet, &self.account_proof()?)?;
            return Ok(least.is_reached_by(account.balance, COIN_DECIMALS));
        }
        let (token, wallet) = (self.asked("contractAddress")?, self.wallet);
        // The signer names a slot too, but could name an empty one to "prove" a balance of zero.
        let (slot, decimals) = self
            .chain
            .at_head(|node| async move {
                let decimals = node.read_all(&[Read::call(token, &decimalsCall {})]).await?.pop();
                Ok((
                    node.balance_slot(token, wallet).await?,
                    decimals.and_then(|it| it.word()?.try_into().ok()),
                ))
            })
            .await?;
        let unknown = || {
            EvidenceError::NodeCannotTell(
                "the node cannot show how this token keeps balances".into(),
            )
        };
        let (slot, decimals) = slot.zip(decimals).ok_or_else(unknown)?;
        Ok(least
            .is_reached_by(balance_in_word(self.word(token, mapping_key(wallet, slot))?), decimals))
    }

    async fn code_fits(&self) -> Result<bool, EvidenceError> {
        let hash = proven_account(self.state_root, self.wallet, &self.account_proof()?)?.code_hash;
        let code = match Bytes::deserialize(&self.result["proof"]["code"]) {
            _ if hash == KECCAK256_EMPTY => Bytes::new(),
            Ok(code) => code,
            Err(_) => self.chain.ask("eth_getCode", (self.wallet, "latest")).await?,
        };
        if keccak256(&code) != hash {
            return Err(EvidenceError::NodeCannotTell(
                "the account's code of that time is not known".into(),
            ));
        }
        Ok(self.asked::<CodeState>("expect")?.fits(self.asked("delegate")?, &code))
    }

    fn is_revoked(&self) -> Result<bool, EvidenceError> {
        let key = revocation_key(self.asked("delegationHash")?);
        Ok(!self.word(self.asked("delegationManager")?, key)?.is_zero())
    }

    fn word(&self, contract: Address, key: B256) -> Result<U256, EvidenceError> {
        let storage_root =
            proven_account(self.state_root, contract, &self.account_proof()?)?.storage_root;
        let nodes: Vec<Bytes> = field(&self.result["proof"]["storageProof"][0], "proof")?;
        Ok(proven_word(storage_root, key, &nodes)?)
    }

    fn account_proof(&self) -> Result<Vec<Bytes>, EvidenceError> {
        field(&self.result["proof"], "accountProof")
    }

    fn asked<T: serde::de::DeserializeOwned>(&self, name: &str) -> Result<T, EvidenceError> {
        field(&self.result["evaluatedCondition"], name)
    }

    /// The v1 scheme signs a number where v2 signs text.
    fn quantity(&self, name: &str) -> Result<Quantity, EvidenceError> {
        match self.result["evaluatedCondition"][name].as_f64() {
            Some(number) => number.to_string().parse().map_err(|_| malformed(name)),
            None => self.asked(name),
        }
    }
}

fn field<T: serde::de::DeserializeOwned>(object: &Value, name: &str) -> Result<T, EvidenceError> {
    T::deserialize(&object[name]).map_err(|_| malformed(name))
}

fn malformed(what: &str) -> EvidenceError {
    EvidenceError::Refuted(format!("its {what} does not fit a proof"))
}
