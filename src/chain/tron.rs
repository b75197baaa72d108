//! Reading Tron, through its HTTP API. It serves only the latest state, so a receipt's block marks
//! the tip at about that time.

use alloy::{
    hex,
    primitives::{Address, B256, U256},
    sol_types::SolCall,
};
use serde_json::{Value, json};

use super::{
    ChainUnavailable, Reader, Rpc, RpcError,
    endpoints::{Endpoint, Endpoints},
    reader::{anchor, one_by_one},
};
use crate::{
    condition::{Read, Reading, balanceOfCall, decimalsCall},
    primitives::{Timestamp, TronAddress, json},
};

const MAINNET_GENESIS: &str = "00000000000000001ebf88508a03865c71d452e25f4d51194196a1d22b6653dc";

/// The API wants a function's name, where the EVM takes its hash.
const FUNCTIONS: [([u8; 4], &str); 2] = [
    (balanceOfCall::SELECTOR, balanceOfCall::SIGNATURE),
    (decimalsCall::SELECTOR, decimalsCall::SIGNATURE),
];

pub struct TronChain(pub(super) Endpoints);

pub struct TronNode<'a> {
    rpc: &'a Rpc,
    height: u64,
    hash: String,
    time: Timestamp,
}

impl TronChain {
    pub async fn at_head<'a, T, Work>(
        &'a self,
        work: impl Fn(TronNode<'a>) -> Work,
    ) -> Result<T, ChainUnavailable>
    where
        Work: Future<Output = Result<T, RpcError>>,
    {
        self.0.first_to_answer(|endpoint| async { work(self.node(endpoint).await?).await }).await
    }

    async fn node<'a>(&self, endpoint: &'a Endpoint) -> Result<TronNode<'a>, RpcError> {
        let rpc = &endpoint.rpc;
        let identify = async {
            let genesis = ask(rpc, "/wallet/getblockbynum", json!({ "num": 0 })).await?;
            RpcError::unless_chain(genesis["blockID"].clone(), MAINNET_GENESIS)
        };
        let ((), tip) = tokio::try_join!(
            endpoint.ensure_identity(self.0.now(), identify),
            ask(rpc, "/wallet/getnowblock", json!({})),
        )?;
        let read = |header: &Value| {
            let (hash, time) = (
                tip["blockID"].as_str()?.to_owned(),
                Timestamp::from_millis(header["timestamp"].as_i64()?),
            );
            Some(TronNode { rpc, height: header["number"].as_u64()?, hash, time })
        };
        let node = read(&tip["block_header"]["raw_data"]).ok_or(RpcError::Malformed)?;
        self.0.ensure_recent(node.time).map(|_| node)
    }
}

impl Reader for TronNode<'_> {
    fn anchor(&self) -> json::Object {
        anchor([("blockHeight", self.height.into()), ("blockHash", self.hash.clone().into())])
    }

    fn time(&self) -> Timestamp {
        self.time
    }

    async fn read(&self, reads: &[Read]) -> Result<Vec<Reading>, RpcError> {
        one_by_one(reads, |read| async move {
            match read {
                Read::Balance(owner) => self.trx(*owner).await,
                Read::Call { to, data, .. } => self.call(*to, data).await,
                _ => Err(RpcError::Malformed),
            }
        })
        .await
    }
}

impl TronNode<'_> {
    /// An unused account is `{}`, and a balance of zero is left out.
    async fn trx(&self, owner: Address) -> Result<Reading, RpcError> {
        let request = json!({ "address": TronAddress(owner), "visible": true });
        let account = ask(self.rpc, "/wallet/getaccount", request).await?;
        let is_account = account == json!({}) || account["address"].is_string();
        let sun = account.get("balance").map_or(Some(0), Value::as_u64).filter(|_| is_account);
        Ok(Reading::Returned(B256::from(U256::from(sun.ok_or(RpcError::Malformed)?)).into()))
    }

    async fn call(&self, contract: Address, data: &[u8]) -> Result<Reading, RpcError> {
        let known = FUNCTIONS
            .iter()
            .find_map(|(selector, name)| Some((name, data.strip_prefix(selector)?)));
        let (function, arguments) = known.ok_or(RpcError::Malformed)?;
        let request = json!({
            "owner_address": TronAddress(Address::ZERO),
            "contract_address": TronAddress(contract),
            "function_selector": function,
            "parameter": hex::encode(arguments),
            "visible": true,
        });
        let answer = ask(self.rpc, "/wallet/triggerconstantcontract", request).await?;
        if answer["result"]["code"] == "CONTRACT_VALIDATE_ERROR" {
            return Ok(Reading::NoContract);
        }
        // A call that reverted also has `result: true`, and its revert data stands as its result.
        let output =
            answer["constant_result"][0].as_str().filter(|_| answer["result"]["result"] == true);
        let output = output.and_then(|output| output.parse().ok()).ok_or(RpcError::Malformed)?;
        let has_failed = answer["transaction"]["ret"][0]["ret"] == "FAILED";
        Ok(if has_failed { Reading::Failed(output) } else { Reading::Returned(output) })
    }
}

/// Failures come with HTTP 200, as `{ "Error": … }`.
async fn ask(rpc: &Rpc, path: &str, request: Value) -> Result<Value, RpcError> {
    let answer = rpc.post(path, &request).await?;
    if answer.contains_key("Error") { Err(RpcError::Malformed) } else { Ok(answer.into()) }
}
