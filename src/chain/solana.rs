//! Reading Solana. There are no reads at a past slot, so a receipt's slot is a floor.

use alloy::primitives::U256;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    ChainUnavailable, Reader, Rpc, RpcError,
    endpoints::{Endpoint, Endpoints},
    reader::{anchor, one_by_one},
};
use crate::{
    condition::{Read, Reading},
    outbound::OutboundError,
    primitives::{SolanaAddress, Timestamp, json},
};

const MAINNET_GENESIS: &str = "5eykt4UsFv8P8NJdTREpY1vzqKqZKvdpKuc147dw2N9d";
const SOL_DECIMALS: u8 = 9;
const COMMITMENT: &str = "confirmed";
/// An index may list assets that prove not to count, and anyone can send a wallet those.
const ASSETS_PER_PAGE: usize = 250;
const MAX_ASSET_PAGES: usize = 20;

pub struct SolanaChain {
    pub(super) nodes: Endpoints,
    /// Endpoints with the Digital Asset Standard's methods.
    pub(super) asset_index: Option<Endpoints>,
}

#[derive(Clone, Copy)]
pub struct SolanaNode<'a> {
    rpc: &'a Rpc,
    asset_index: Option<&'a Endpoints>,
    slot: u64,
    time: Timestamp,
}

impl SolanaChain {
    pub fn has_asset_index(&self) -> bool {
        self.asset_index.is_some()
    }

    pub async fn ask<T: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<T, ChainUnavailable> {
        self.nodes.first_to_answer(|endpoint| endpoint.rpc.call(method, &params)).await
    }

    pub async fn at_head<'a, T, Work>(
        &'a self,
        work: impl Fn(SolanaNode<'a>) -> Work,
    ) -> Result<T, ChainUnavailable>
    where
        Work: Future<Output = Result<T, RpcError>>,
    {
        self.nodes
            .first_to_answer(|endpoint| async { work(self.node(endpoint).await?).await })
            .await
    }

    async fn node<'a>(&'a self, endpoint: &'a Endpoint) -> Result<SolanaNode<'a>, RpcError> {
        let rpc = &endpoint.rpc;
        // Anyone can have any amount of SOL on a test network.
        let identify = async {
            RpcError::unless_chain(rpc.call("getGenesisHash", json!([])).await?, MAINNET_GENESIS)
        };
        let ((), slot) = tokio::try_join!(
            endpoint.ensure_identity(self.nodes.now(), identify),
            rpc.call("getSlot", [json!({ "commitment": COMMITMENT })]),
        )?;
        let time = self
            .nodes
            .ensure_recent(Timestamp::from_secs(rpc.call("getBlockTime", [slot]).await?))?;
        Ok(SolanaNode { rpc, asset_index: self.asset_index.as_ref(), slot, time })
    }
}

impl Reader for SolanaNode<'_> {
    fn anchor(&self) -> json::Object {
        anchor([("slot", self.slot.into())])
    }

    fn time(&self) -> Timestamp {
        self.time
    }

    async fn read(&self, reads: &[Read]) -> Result<Vec<Reading>, RpcError> {
        one_by_one(reads, |read| async move {
            match *read {
                Read::SolanaBalance { owner, mint: None } => self.sol(owner).await,
                Read::SolanaBalance { owner, mint: Some(mint) } => self.tokens(owner, mint).await,
                Read::SolanaNft { owner, address } => self.nft(owner, address).await,
                _ => Err(RpcError::Malformed),
            }
        })
        .await
    }
}

impl SolanaNode<'_> {
    async fn sol(&self, owner: SolanaAddress) -> Result<Reading, RpcError> {
        let options = json!({ "commitment": COMMITMENT, "minContextSlot": self.slot });
        let answer: Value = self.rpc.call("getBalance", (owner, options)).await?;
        let lamports = answer["value"].as_u64().ok_or(RpcError::Malformed)?;
        Ok(Reading::Amount { base_units: U256::from(lamports), decimals: SOL_DECIMALS })
    }

    /// An owner can have several accounts for one mint, under either token program.
    async fn tokens(&self, owner: SolanaAddress, mint: SolanaAddress) -> Result<Reading, RpcError> {
        let options = json!({ "encoding": "jsonParsed", "commitment": COMMITMENT, "minContextSlot": self.slot });
        let params = (owner, json!({ "mint": mint }), options);
        let answer: Value = match self.rpc.call("getTokenAccountsByOwner", params).await {
            Err(RpcError::Refused { code: -32602, message })
                if message.expose().contains("mint") =>
            {
                return Ok(Reading::NoContract);
            }
            // An owner must not be able to hold up its room by opening thousands of accounts.
            Err(RpcError::Transport(OutboundError::TooLarge)) => return Ok(Reading::Owns(false)),
            other => other?,
        };
        let accounts = answer["value"].as_array().ok_or(RpcError::Malformed)?;
        let held: Vec<_> = accounts
            .iter()
            .map(|it| &it["account"]["data"]["parsed"]["info"]["tokenAmount"])
            .collect();
        let decimals = match held.first() {
            Some(held) => held["decimals"].as_u64(),
            None => self.rpc.call::<Value>("getTokenSupply", [mint]).await?["value"]["decimals"]
                .as_u64(),
        };
        let amount = |held: &&Value| held["amount"].as_str()?.parse::<u64>().ok().map(U256::from);
        let reading = || {
            let base_units = held.iter().map(amount).sum::<Option<U256>>()?;
            Some(Reading::Amount { base_units, decimals: decimals?.try_into().ok()? })
        };
        reading().ok_or(RpcError::Malformed)
    }

    /// `address` is a verified collection, or one asset.
    async fn nft(&self, owner: SolanaAddress, address: SolanaAddress) -> Result<Reading, RpcError> {
        let (owner, address) = (&owner.to_string(), &address.to_string());
        let is_owned =
            |asset: &Value| asset["ownership"]["owner"] == *owner && asset["burnt"] != true;
        // Anyone can put a collection's address on an asset. Only its authority can verify that.
        let is_in_collection = |asset: &Value| {
            let mut groups = asset["grouping"].as_array().into_iter().flatten();
            groups.any(|it| {
                it["group_key"] == "collection"
                    && it["group_value"] == *address
                    && it["verified"] != false
            })
        };
        let search = &|page| {
            json!({
                "ownerAddress": owner,
                "grouping": ["collection", address],
                "burnt": false,
                "page": page,
                "limit": ASSETS_PER_PAGE,
            })
        };
        let owns =
            self.asset_index.ok_or(RpcError::Malformed)?.first_to_answer(|index| async move {
                for page in 1..=MAX_ASSET_PAGES {
                    let found: Value = index.rpc.call("searchAssets", search(page)).await?;
                    let items = found["items"].as_array().ok_or(RpcError::Malformed)?;
                    if items.iter().any(|asset| is_owned(asset) && is_in_collection(asset)) {
                        return Ok(true);
                    }
                    if items.len() < ASSETS_PER_PAGE {
                        break;
                    }
                }
                match index.rpc.call::<json::Object>("getAsset", json!({ "id": address })).await {
                    Err(RpcError::Refused { message, .. }) if is_not_found(message.expose()) => {
                        Ok(false)
                    }
                    asset => Ok(is_owned(&asset?.into())),
                }
            });
        owns.await.map(Reading::Owns).map_err(|_| RpcError::NoAssetIndex)
    }
}

fn is_not_found(message: &str) -> bool {
    message.to_lowercase().contains("asset not found")
}
