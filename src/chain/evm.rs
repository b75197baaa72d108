//! Reading an EVM chain at one block.

use alloy::{
    eips::BlockId,
    primitives::{B256, Bytes, U64, U128},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

use super::{
    ChainInfo, ChainUnavailable, Reader, Rpc, RpcError,
    endpoints::{Endpoint, Endpoints},
    reader::anchor,
};
use crate::{
    condition::{Read, Reading},
    primitives::{Timestamp, json},
};

pub struct EvmChain {
    pub info: &'static ChainInfo,
    endpoints: Endpoints,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    pub hash: B256,
    pub state_root: Option<B256>,
    number: U64,
    timestamp: U64,
    base_fee_per_gas: Option<U128>,
}

impl Header {
    pub fn number(&self) -> u64 {
        self.number.to()
    }

    pub fn base_fee(&self) -> u128 {
        self.base_fee_per_gas.unwrap_or_default().to()
    }

    pub fn time(&self) -> Timestamp {
        Timestamp::from_secs(self.timestamp.to())
    }
}

/// One endpoint, which serves the right chain, and the block to read: as a rule, its newest.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub chain: &'static ChainInfo,
    pub rpc: &'a Rpc,
    pub head: Header,
    /// Names `head` in a request.
    pub block: BlockId,
}

impl EvmChain {
    pub(super) fn new(info: &'static ChainInfo, endpoints: Endpoints) -> Self {
        Self { info, endpoints }
    }

    /// Runs `work` against a head that is fetched after this call. If that fails, the next endpoint starts
    /// it afresh.
    pub async fn at_head<'a, T, Work>(
        &'a self,
        work: impl Fn(Node<'a>) -> Work,
    ) -> Result<T, ChainUnavailable>
    where
        Work: Future<Output = Result<T, RpcError>>,
    {
        self.endpoints
            .first_to_answer(|endpoint| async { work(self.node(endpoint).await?).await })
            .await
    }

    /// Runs `work` against a block whose header is known already.
    pub async fn at_block<'a, T, Work>(
        &'a self,
        block: Header,
        work: impl Fn(Node<'a>) -> Work,
    ) -> Result<T, ChainUnavailable>
    where
        Work: Future<Output = Result<T, RpcError>>,
    {
        self.endpoints
            .first_to_answer(|endpoint| async {
                self.identify(endpoint).await?;
                work(self.node_at(endpoint, block)).await
            })
            .await
    }

    /// One request that needs no particular block.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<T, ChainUnavailable> {
        self.endpoints
            .first_to_answer(|endpoint| async {
                self.identify(endpoint).await?;
                endpoint.rpc.call(method, &params).await
            })
            .await
    }

    async fn identify(&self, endpoint: &Endpoint) -> Result<(), RpcError> {
        let ask = async {
            match endpoint.rpc.call::<U64>("eth_chainId", json!([])).await?.to::<u64>() {
                id if id == self.info.id => Ok(()),
                other => Err(RpcError::WrongChain(other.to_string())),
            }
        };
        endpoint.ensure_identity(self.endpoints.now(), ask).await
    }

    async fn node<'a>(&self, endpoint: &'a Endpoint) -> Result<Node<'a>, RpcError> {
        let latest = endpoint.heads.latest(&endpoint.rpc);
        let ((), head) = tokio::try_join!(self.identify(endpoint), latest)?;
        self.endpoints.ensure_recent(head.time())?;
        Ok(self.node_at(endpoint, head))
    }

    fn node_at<'a>(&self, endpoint: &'a Endpoint, head: Header) -> Node<'a> {
        // A hash, unlike a number, still names the same state after a reorganisation.
        let block = if self.info.standard_state { head.hash.into() } else { head.number().into() };
        Node { chain: self.info, rpc: &endpoint.rpc, head, block }
    }
}

impl Node<'_> {
    /// Runs creation code in an `eth_call` and gives what it returns. Nothing is deployed, and
    /// nothing need be on the chain beforehand.
    pub async fn run(&self, creation_code: Bytes) -> Result<Bytes, RpcError> {
        self.rpc.call("eth_call", (json!({ "data": creation_code }), self.block)).await
    }
}

impl Reader for Node<'_> {
    fn anchor(&self) -> json::Object {
        let (number, time) = (format!("{:#x}", self.head.number()), self.head.time().to_string());
        anchor([("blockNumber", number.into()), ("blockTimestamp", time.into())])
    }

    fn time(&self) -> Timestamp {
        self.head.time()
    }

    async fn read(&self, reads: &[Read]) -> Result<Vec<Reading>, RpcError> {
        self.read_all(reads).await
    }
}
