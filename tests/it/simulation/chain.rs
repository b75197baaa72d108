//! A chain that makes a block each second, with a node, a facilitator and an attester that fail and lag.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use alloy::{
    hex,
    primitives::{B256, Bytes, U64, U256, keccak256},
    sol_types::{SolCall, SolEvent},
};
use anteroom::{
    attest::{AttestError, Attester},
    billing::{
        Usdc,
        usdc::{AuthorizationUsed, Transfer, UsdcToken, authorizationStateCall},
        x402::{Authorization, Facilitator, Payment, Settlement, Verification},
    },
    chain::{RpcError, Transport},
    condition::{Condition, Question},
    primitives::{Clock, Invalid, Secret, Timestamp, Wallet},
    receipt::{Receipt, Verdict},
};
use async_trait::async_trait;
use parking_lot::Mutex;
use rand::Rng;

use super::{promises::Judge, world::Process};
use crate::support::{PAY_TO, RPC_KEY, USDC, Value, json};

pub struct Movement {
    pub from: Wallet,
    pub value: Usdc,
    pub nonce: Option<B256>,
    /// A block's number is its time in seconds.
    pub block: u64,
}

#[derive(Default)]
pub struct Chain {
    pub movements: HashMap<B256, Movement>,
    /// The blocks in which each wallet began or ceased to qualify. All do at first.
    pub trades: HashMap<Wallet, Vec<u64>>,
}

impl Chain {
    /// Into a block `after` seconds from now, if the token takes it then.
    fn submit(
        &mut self,
        authorization: &Authorization,
        now: Timestamp,
        after: u64,
    ) -> Option<B256> {
        let (Authorization { from, value, nonce, .. }, block) =
            (*authorization, now.secs() + 1 + after);
        let hash = keccak256(nonce);
        if self.movements.contains_key(&hash)
            || Timestamp::from_secs(block) >= authorization.lapses_at()
        {
            return None;
        }
        self.movements.insert(hash, Movement { from, value, nonce: Some(nonce), block });
        Some(hash)
    }

    fn receipt(&self, hash: B256, head: u64) -> Option<Value> {
        let it = self.movements.get(&hash).filter(|it| it.block <= head)?;
        let log = |topics: [B256; 3], data: &[u8]| json!({ "address": USDC, "topics": topics, "data": Bytes::copy_from_slice(data), "transactionHash": hash });
        let from = it.from.address().into_word();
        let used = it.nonce.map(|nonce| log([AuthorizationUsed::SIGNATURE_HASH, from, nonce], &[]));
        let transfer = log(
            [Transfer::SIGNATURE_HASH, from, PAY_TO.into_word()],
            &U256::from(it.value.0).to_be_bytes::<32>(),
        );
        let logs: Vec<_> = used.into_iter().chain([transfer]).collect();
        Some(
            json!({ "status": "0x1", "blockNumber": U64::from(it.block), "blockHash": hash_of(it.block), "logs": logs }),
        )
    }

    fn answer(&self, method: &str, params: &Value, head: u64) -> Value {
        let number = |it: &Value| u64::from_str_radix(it.as_str()?.strip_prefix("0x")?, 16).ok();
        let word = |it: &Value| it.as_str().unwrap().parse::<B256>().unwrap();
        match method {
            "eth_chainId" => json!("0x2105"),
            "eth_getBlockByNumber" => {
                let block = number(&params[0]).unwrap_or(head);
                json!({ "hash": hash_of(block), "number": U64::from(block), "timestamp": U64::from(block) })
            }
            "eth_getTransactionReceipt" => json!(self.receipt(word(&params[0]), head)),
            "eth_getLogs" => {
                let receipt = self.receipt(keccak256(word(&params[0]["topics"][2])), head);
                json!(Vec::from_iter(receipt.map(|it| it["logs"][0].clone())))
            }
            // The one batch that billing sends: whether a nonce is used, and its payer's balance.
            _ => {
                let code = hex::decode(params[0]["data"].as_str().unwrap()).unwrap();
                let call =
                    code.windows(4).rposition(|it| it == authorizationStateCall::SELECTOR).unwrap();
                let block = number(&params[1]).unwrap();
                let is_used = self
                    .movements
                    .get(&keccak256(&code[call + 36..call + 68]))
                    .is_some_and(|it| it.block <= block);
                let reading =
                    |value: u64| [&[0, 0, 32][..], &U256::from(value).to_be_bytes::<32>()].concat();
                json!(Bytes::from([vec![0], reading(is_used.into()), reading(u64::MAX)].concat()))
            }
        }
    }
}

fn hash_of(block: u64) -> B256 {
    U256::from(block).into()
}

/// One process's way to the chain.
#[derive(Clone)]
pub struct Outside {
    pub process: Process,
    pub chain: Arc<Mutex<Chain>>,
    pub judge: Arc<Mutex<Judge>>,
}

impl Outside {
    fn now(&self) -> Timestamp {
        self.process.world.now()
    }
}

#[async_trait]
impl Transport for Outside {
    async fn send(&self, _: &str, request: &Value) -> Result<Vec<u8>, RpcError> {
        let method = request["method"].as_str().unwrap();
        let mut dice = self.process.dice(method);
        self.process.wait(dice.delay(40)).await;
        let lag = if dice.fault(0.05) { dice.rng.random_range(1..20) } else { 0 };
        let result = self.chain.lock().answer(method, &request["params"], self.now().secs() - lag);
        self.process.wait(dice.delay(40)).await;
        if dice.fault(0.02) {
            return Err(RpcError::Status(502));
        }
        if dice.fault(0.02) {
            return Err(RpcError::Refused { code: -32005, message: Secret::new(RPC_KEY.into()) });
        }
        Ok(json!({ "jsonrpc": "2.0", "result": result }).to_string().into())
    }
}

#[async_trait]
impl Facilitator for Outside {
    async fn verify(&self, _: &UsdcToken, _: &Payment) -> Verification {
        let mut dice = self.process.dice("verify");
        self.process.wait(dice.delay(100)).await;
        if dice.fault(0.02) { Verification::Unavailable } else { Verification::Valid }
    }

    async fn settle(&self, _: &UsdcToken, payment: &Payment) -> Settlement {
        let mut dice = self.process.dice("settle");
        self.process.wait(dice.delay(100)).await;
        let submit =
            |after| self.chain.lock().submit(&payment.payload.authorization, self.now(), after);
        let settlement = if dice.fault(0.02) {
            Settlement::NotSent
        } else if dice.fault(0.01) {
            Settlement::Refused("insufficient_funds".into())
        } else if dice.fault(0.1) {
            // It may land at once, late, or too late.
            submit(dice.rng.random_range(0..12u64).pow(2));
            Settlement::Unknown
        } else {
            submit(0)
                .map_or(Settlement::Refused("invalid_transaction_state".into()), Settlement::Paid)
        };
        self.process.wait(std::time::Duration::from_secs(1) + dice.delay(100)).await;
        settlement
    }

    async fn serves(&self, _: &UsdcToken) -> bool {
        true
    }
}

/// Its receipts are not signed. The judge knows which ones it has issued.
#[async_trait]
impl Attester for Outside {
    fn validate(&self, _: &[Condition]) -> Result<(), Invalid> {
        Ok(())
    }

    async fn attest(&self, questions: Vec<Question>) -> Result<Vec<Verdict>, AttestError> {
        let mut dice = self
            .process
            .dice(&format!("attest {:?}", questions.first().map(|it| it.wallets.wallet)));
        self.process.wait(dice.delay(200)).await;
        let block =
            self.now().secs() - if dice.fault(0.1) { dice.rng.random_range(1..20) } else { 0 };
        let (mut verdicts, sold) = (Vec::new(), self.sellers_at(block));
        for wallet in questions.iter().map(|question| question.wallets.wallet) {
            let result = json!({ "wallet": wallet, "met": !sold.contains(&wallet), "chainId": 8453, "blockNumber": block });
            self.judge.lock().receipts.insert(result.to_string());
            let receipt = Receipt::from_json(result.to_string());
            verdicts.push(Verdict::new(wallet, &[result], self.now(), receipt));
        }
        self.process.wait(if dice.fault(0.05) { dice.ms(15_000) } else { dice.ms(200) }).await;
        if dice.fault(0.03) {
            Err(AttestError::NoVerdict("a simulated fault".into()))
        } else {
            Ok(verdicts)
        }
    }

    fn jwks_url(&self) -> &str {
        ""
    }
}

impl Outside {
    fn sellers_at(&self, block: u64) -> HashSet<Wallet> {
        let has_sold = |trades: &[u64]| trades.iter().filter(|at| **at <= block).count() % 2 == 1;
        self.chain
            .lock()
            .trades
            .iter()
            .filter(|(_, trades)| has_sold(trades))
            .map(|(wallet, _)| *wallet)
            .collect()
    }
}
