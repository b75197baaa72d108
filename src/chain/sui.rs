//! Reading Sui, through GraphQL: its JSON-RPC is retired.

use alloy::primitives::U256;
use serde_json::{Value, json};

use super::{
    ChainUnavailable, Reader, Rpc, RpcError,
    endpoints::Endpoints,
    reader::{anchor, one_by_one},
};
use crate::{
    condition::{Read, Reading},
    primitives::{Timestamp, json},
};

const MAINNET_GENESIS: &str = "4btiuiMPvEENsttpZC7CZ53DruC3MAgfznDbASZ7DR6S";

const TIP: &str = "query { chainIdentifier checkpoint { sequenceNumber digest timestamp } }";
const BALANCE: &str = "query ($owner: SuiAddress!, $coin: String!, $at: UInt53!) {
    address(address: $owner, atCheckpoint: $at) { balance(coinType: $coin) { totalBalance } }
    coinMetadata(coinType: $coin) { decimals }
}";

pub struct SuiChain(pub(super) Endpoints);

pub struct SuiNode<'a> {
    rpc: &'a Rpc,
    checkpoint: u64,
    digest: String,
    time: Timestamp,
}

impl SuiChain {
    pub async fn at_head<'a, T, Work>(
        &'a self,
        work: impl Fn(SuiNode<'a>) -> Work,
    ) -> Result<T, ChainUnavailable>
    where
        Work: Future<Output = Result<T, RpcError>>,
    {
        self.0
            .first_to_answer(|endpoint| async { work(self.node(&endpoint.rpc).await?).await })
            .await
    }

    async fn node<'a>(&self, rpc: &'a Rpc) -> Result<SuiNode<'a>, RpcError> {
        let tip = query(rpc, TIP, json!({})).await?;
        RpcError::unless_chain(tip["chainIdentifier"].clone(), MAINNET_GENESIS)?;
        let read = |it: &Value| {
            let (digest, time) =
                (it["digest"].as_str()?.to_owned(), it["timestamp"].as_str()?.parse().ok()?);
            Some(SuiNode { rpc, checkpoint: it["sequenceNumber"].as_u64()?, digest, time })
        };
        let node = read(&tip["checkpoint"]).ok_or(RpcError::Malformed)?;
        self.0.ensure_recent(node.time).map(|_| node)
    }
}

impl Reader for SuiNode<'_> {
    fn anchor(&self) -> json::Object {
        anchor([
            ("checkpointSequence", self.checkpoint.into()),
            ("checkpointDigest", self.digest.clone().into()),
        ])
    }

    fn time(&self) -> Timestamp {
        self.time
    }

    async fn read(&self, reads: &[Read]) -> Result<Vec<Reading>, RpcError> {
        one_by_one(reads, |read| async move {
            let Read::SuiBalance { owner, coin } = read else { return Err(RpcError::Malformed) };
            let variables = json!({ "owner": owner, "coin": coin, "at": self.checkpoint });
            let answer = query(self.rpc, BALANCE, variables).await?;
            if answer["coinMetadata"].is_null() {
                return Ok(Reading::NoContract);
            }
            let amount = || {
                // With no error beside it, `null` says that the owner has none of this coin.
                let base_units: u128 = match &answer.get("address")?["balance"]["totalBalance"] {
                    Value::Null => 0,
                    total => total.as_str()?.parse().ok()?,
                };
                let decimals = answer["coinMetadata"]["decimals"].as_u64()?.try_into().ok()?;
                Some(Reading::Amount { base_units: U256::from(base_units), decimals })
            };
            amount().ok_or(RpcError::Malformed)
        })
        .await
    }
}

/// A field that failed is `null` beside an entry in `errors`, and must not pass for an answer.
async fn query(rpc: &Rpc, query: &str, variables: Value) -> Result<Value, RpcError> {
    let mut answer = rpc.post("", &json!({ "query": query, "variables": variables })).await?;
    let has_errors =
        answer.get("errors").and_then(Value::as_array).is_some_and(|errors| !errors.is_empty());
    answer.remove("data").filter(|data| data.is_object() && !has_errors).ok_or(RpcError::Malformed)
}
