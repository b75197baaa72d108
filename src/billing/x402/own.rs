//! Settling in our own process, with a key that pays the gas.
//!
//! The key sends nothing but `transferWithAuthorization` to USDC, under a gas cap. In particular
//! it deploys no payer's wallet, since the payer would choose the call.

use std::{collections::HashMap, sync::Arc, time::Duration};

use alloy::{
    consensus::{SignableTransaction, TxEip1559},
    eips::Encodable2718,
    primitives::{B256, Bytes, U64, U128, U256, utils::format_ether},
    signers::{SignerSync, local::PrivateKeySigner},
    sol_types::SolCall,
};
use async_trait::async_trait;
use backon::{ConstantBuilder, Retryable};
use serde::de::IgnoredAny;
use serde_json::json;

use super::{Facilitator, Payment, Settlement, Verification, fate::pays, nonces::Nonces};
use crate::{
    billing::usdc::{TransactionReceipt, USDC_TOKENS, UsdcToken, transferWithAuthorizationCall},
    chain::{ChainUnavailable, Chains, EvmChain, Node, RpcError},
    primitives::{Clock, Secret},
    store::Store,
};

/// Room for a passkey wallet that checks its signature in Solidity.
const MAX_GAS: u64 = 1_000_000;
const TYPICAL_GAS: u64 = 100_000;
const WARN_BELOW_SETTLEMENTS: u64 = 200;

/// Somebody else may take the nonce. A second transaction is safe: the token lets only one pay.
const BROADCAST_ATTEMPTS: usize = 5;
const UNTIL_MINED: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(250)).with_max_times(48);

pub struct OwnFacilitator {
    signer: Secret<PrivateKeySigner>,
    chains: Arc<Chains>,
    nonces: HashMap<u64, Nonces>,
}

enum Unfit {
    /// The token would revert, or the payer's wallet wants too much gas.
    Payment(&'static str),
    /// The fault is not the payer's.
    Service,
}

impl From<ChainUnavailable> for Unfit {
    fn from(_: ChainUnavailable) -> Self {
        Self::Service
    }
}

impl OwnFacilitator {
    pub fn new(
        signer: Secret<PrivateKeySigner>,
        chains: Arc<Chains>,
        store: &Store,
        clock: &Arc<dyn Clock>,
    ) -> Self {
        let key = signer.expose().address();
        let nonces = |it: &UsdcToken| {
            (it.chain_id, Nonces::new(store.clone(), clock.clone(), it.chain_id, key))
        };
        Self { nonces: USDC_TOKENS.iter().map(nonces).collect(), signer, chains }
    }

    /// The transaction that would settle the payment, but for its nonce.
    async fn prepare(
        &self,
        token: &UsdcToken,
        payment: &Payment,
    ) -> Result<(&EvmChain, TxEip1559), Unfit> {
        let chain = self.chains.evm(token.chain()).ok_or(Unfit::Service)?;
        let typed = payment.payload.authorization.typed();
        let call = transferWithAuthorizationCall {
            from: typed.from,
            to: typed.to,
            value: typed.value,
            validAfter: typed.validAfter,
            validBefore: typed.validBefore,
            nonce: typed.nonce,
            signature: payment.payload.signature.without_wrapper(),
        };
        let input = Bytes::from(call.abi_encode());
        let (gas, fees) = chain
            .at_head(|node| {
                let estimate = self.estimate(node, token, &input);
                async move { tokio::try_join!(estimate, self.fees(node)) }
            })
            .await?;
        let gas_limit = gas.map_err(Unfit::Payment)?;
        if !self.has_gas_for(gas_limit, &fees, chain) {
            return Err(Unfit::Service);
        }
        let transaction = TxEip1559 {
            chain_id: token.chain_id,
            to: token.address.into(),
            input,
            gas_limit,
            max_fee_per_gas: fees.most,
            max_priority_fee_per_gas: fees.tip,
            ..TxEip1559::default()
        };
        Ok((chain, transaction))
    }

    /// The gas limit, or the x402 reason why the transfer would fail.
    async fn estimate(
        &self,
        node: Node<'_>,
        token: &UsdcToken,
        input: &Bytes,
    ) -> Result<Result<u64, &'static str>, RpcError> {
        let from = self.signer.expose().address();
        let call = json!({ "from": from, "to": token.address, "data": input });
        match node.rpc.call::<U64>("eth_estimateGas", [call]).await {
            Ok(gas) if gas > U64::from(MAX_GAS) => Ok(Err("invalid_exact_evm_payload_signature")),
            Ok(gas) => Ok(Ok(gas.to::<u64>() * 5 / 4)),
            Err(RpcError::Refused { code, message }) => match reason_for(code, message.expose()) {
                Some(reason) => Ok(Err(reason)),
                None => Err(RpcError::Refused { code, message }),
            },
            Err(error) => Err(error),
        }
    }

    async fn fees(&self, node: Node<'_>) -> Result<Fees, RpcError> {
        let (tip, balance) = tokio::try_join!(
            node.rpc.call::<U128>("eth_maxPriorityFeePerGas", json!([])),
            node.rpc.call("eth_getBalance", (self.signer.expose().address(), "latest")),
        )?;
        // Twice the base fee outlasts several full blocks.
        let most = node.head.base_fee().saturating_mul(2).saturating_add(tip.to());
        Ok(Fees { tip: tip.to(), most, balance })
    }

    /// Warns while the key's balance is low.
    fn has_gas_for(&self, gas_limit: u64, fees: &Fees, chain: &EvmChain) -> bool {
        let cost = |gas: u64| U256::from(gas) * U256::from(fees.most);
        if fees.balance < cost(TYPICAL_GAS * WARN_BELOW_SETTLEMENTS) {
            let (address, balance) = (self.signer.expose().address(), format_ether(fees.balance));
            tracing::warn!(chain = chain.info.name, %address, balance, "the facilitator key is low on gas");
        }
        fees.balance >= cost(gas_limit)
    }

    /// The hash of a transaction that a node has accepted, or else what is known.
    async fn broadcast(
        &self,
        chain: &EvmChain,
        mut transaction: TxEip1559,
    ) -> Result<B256, Settlement> {
        let signer = self.signer.expose();
        let nonces = &self.nonces[&transaction.chain_id];
        let last = nonces.last().await;
        let mut least = last.map_or(0, |last| last.nonce + 1);
        let mut failure = Settlement::NotSent;
        for _ in 0..BROADCAST_ATTEMPTS {
            let count = chain.ask::<U64>("eth_getTransactionCount", (signer.address(), "pending"));
            let Ok(count) = count.await else { break };
            transaction.nonce = count.to::<u64>().max(std::mem::take(&mut least));
            let Ok(signature) = signer.sign_hash_sync(&transaction.signature_hash()) else { break };
            let signed = transaction.clone().into_signed(signature);
            let (hash, raw) = (*signed.hash(), Bytes::from(signed.encoded_2718()));

            // From here on a node may have it, whatever it answers.
            failure = Settlement::Unknown;
            let is_known = async || {
                chain
                    .ask::<Option<IgnoredAny>>("eth_getTransactionByHash", [hash])
                    .await
                    .is_ok_and(|it| it.is_some())
            };
            if chain.ask::<B256>("eth_sendRawTransaction", [raw]).await.is_ok() || is_known().await
            {
                nonces.note(transaction.nonce, count.to(), last).await;
                return Ok(hash);
            }
        }
        Err(failure)
    }
}

struct Fees {
    tip: u128,
    most: u128,
    balance: U256,
}

#[async_trait]
impl Facilitator for OwnFacilitator {
    async fn verify(&self, token: &UsdcToken, payment: &Payment) -> Verification {
        match self.prepare(token, payment).await {
            Ok(_) => Verification::Valid,
            Err(Unfit::Payment(reason)) => Verification::Invalid(reason.into()),
            Err(Unfit::Service) => Verification::Unavailable,
        }
    }

    async fn settle(&self, token: &UsdcToken, payment: &Payment) -> Settlement {
        let (chain, transaction) = match self.prepare(token, payment).await {
            Ok(prepared) => prepared,
            // Somebody else has used the nonce, and only the chain can say on what.
            Err(Unfit::Payment(NONCE_USED)) => return Settlement::Unknown,
            Err(Unfit::Payment(reason)) => return Settlement::Refused(reason.into()),
            Err(Unfit::Service) => return Settlement::NotSent,
        };
        let hash =
            match self.nonces[&token.chain_id].in_turn(self.broadcast(chain, transaction)).await {
                Some(Ok(hash)) => hash,
                Some(Err(known)) => return known,
                None => return Settlement::NotSent,
            };
        // `Err(None)` is "not yet", and the only thing worth waiting for.
        let mined = || async {
            let receipt =
                chain.ask::<Option<TransactionReceipt>>("eth_getTransactionReceipt", [hash]);
            receipt.await.map_err(Some)?.ok_or(None::<ChainUnavailable>)
        };
        match mined.retry(UNTIL_MINED).when(Option::is_none).await {
            Ok(receipt) if pays(&receipt, token, &payment.payload.authorization) => {
                Settlement::Paid(hash)
            }
            Ok(_) => Settlement::Reverted(hash),
            Err(_) => Settlement::Unknown,
        }
    }

    async fn serves(&self, token: &UsdcToken) -> bool {
        let Some(chain) = self.chains.evm(token.chain()) else { return false };
        if let Ok(fees) = chain.at_head(|node| self.fees(node)).await {
            self.has_gas_for(TYPICAL_GAS, &fees, chain);
        }
        true
    }
}

const NONCE_USED: &str = "invalid_exact_evm_nonce_already_used";

/// `None` unless the node says that the call itself failed.
fn reason_for(code: i64, message: &str) -> Option<&'static str> {
    let by_revert_text = [
        ("exceeds balance", "insufficient_funds"),
        ("used or canceled", NONCE_USED),
        ("is expired", "invalid_exact_evm_payload_authorization_valid_before"),
        ("not yet valid", "invalid_exact_evm_payload_authorization_valid_after"),
        ("signature", "invalid_exact_evm_payload_signature"),
    ];
    let reason = by_revert_text.into_iter().find(|(text, _)| message.contains(text));
    let has_reverted = code == 3 || message.contains("revert");
    has_reverted.then(|| reason.map_or("invalid_transaction_state", |(_, reason)| reason))
}
