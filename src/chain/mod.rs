//! The chains that this deployment reads.
//!
//! An endpoint is believed only if it serves the right chain and has a recent head. No URL ever
//! leaves this module: errors and logs name an endpoint by its place in the configured list.

mod batch;
mod endpoints;
mod evm;
mod heads;
mod reader;
mod rpc;
mod signature;
mod solana;
mod storage;
mod sui;
mod table;
mod tron;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use reqwest::header::HeaderMap;
use url::Url;

use self::endpoints::Endpoints;
pub use self::{
    endpoints::ChainUnavailable,
    evm::{EvmChain, Header, Node},
    reader::{Reader, Snapshot},
    rpc::{Rpc, RpcError, Transport},
    signature::WalletSignature,
    solana::SolanaChain,
    storage::{AccountProof, mapping_key},
    sui::SuiChain,
    table::{ChainInfo, EVM_CHAINS, SUI_COIN, coin_of, name_of},
    tron::TronChain,
};
use crate::{
    condition::ChainId,
    primitives::{Clock, Secret},
};

pub const DEFAULT_MAX_HEAD_AGE: Duration = Duration::from_secs(120);

#[derive(Debug, Clone)]
pub struct ChainSettings {
    pub rpc: Vec<Secret<Url>>,
    pub max_head_age: Duration,
    /// On Solana: endpoints with the Digital Asset Standard's methods.
    pub asset_index: Vec<Secret<Url>>,
    /// Sent with every request.
    pub headers: Secret<HeaderMap>,
}

impl ChainSettings {
    pub fn new(rpc: Vec<Secret<Url>>, max_head_age: Duration) -> Self {
        Self { rpc, max_head_age, asset_index: Vec::new(), headers: Secret::new(HeaderMap::new()) }
    }
}

pub struct Chains {
    evm: BTreeMap<u64, EvmChain>,
    solana: Option<SolanaChain>,
    sui: Option<SuiChain>,
    tron: Option<TronChain>,
}

impl Chains {
    /// With nothing listed, every chain is read through its public endpoint. With anything
    /// listed, only the listed chains are read.
    pub fn new(
        listed: &BTreeMap<ChainId, ChainSettings>,
        http: &reqwest::Client,
        clock: &Arc<dyn Clock>,
    ) -> Self {
        Self::through(listed, clock, |url, headers| Rpc::with_headers(http.clone(), url, headers))
    }

    /// `reach` gives the way to an endpoint.
    pub fn through(
        listed: &BTreeMap<ChainId, ChainSettings>,
        clock: &Arc<dyn Clock>,
        reach: impl Fn(Secret<Url>, Secret<HeaderMap>) -> Rpc,
    ) -> Self {
        let endpoints = |name, urls: &[Secret<Url>], settings: &ChainSettings| {
            let rpc = |url: &Secret<Url>| reach(url.clone(), settings.headers.clone());
            Endpoints::new(
                name,
                urls.iter().map(rpc).collect(),
                settings.max_head_age,
                clock.clone(),
            )
        };
        let connect = |id, name, public: &str| {
            let public = || {
                let url = Secret::new(public.parse().expect("the table holds URLs"));
                ChainSettings::new(vec![url], DEFAULT_MAX_HEAD_AGE)
            };
            let settings = listed.get(&id).cloned().or_else(|| listed.is_empty().then(public))?;
            Some(endpoints(name, &settings.rpc, &settings))
        };
        let evm = |info: &'static ChainInfo| {
            Some((
                info.id,
                EvmChain::new(info, connect(ChainId::Evm(info.id), info.name, info.public_rpc)?),
            ))
        };
        let indexed =
            listed.get(&ChainId::Solana).filter(|settings| !settings.asset_index.is_empty());
        let asset_index =
            indexed.map(|settings| endpoints("Solana's DAS", &settings.asset_index, settings));
        Self {
            evm: EVM_CHAINS.iter().filter_map(evm).collect(),
            solana: connect(ChainId::Solana, "Solana", table::SOLANA_RPC)
                .map(|nodes| SolanaChain { nodes, asset_index }),
            sui: connect(ChainId::Sui, "Sui", table::SUI_GRAPHQL).map(SuiChain),
            tron: connect(ChainId::Tron, "Tron", table::TRON_API).map(TronChain),
        }
    }

    pub fn evm(&self, id: ChainId) -> Option<&EvmChain> {
        let ChainId::Evm(id) = id else { return None };
        self.evm.get(&id)
    }

    pub fn solana(&self) -> Option<&SolanaChain> {
        self.solana.as_ref()
    }

    pub fn sui(&self) -> Option<&SuiChain> {
        self.sui.as_ref()
    }

    pub fn tron(&self) -> Option<&TronChain> {
        self.tron.as_ref()
    }

    pub fn serves(&self, id: ChainId) -> bool {
        match id {
            ChainId::Evm(id) => self.evm.contains_key(&id),
            ChainId::Solana => self.solana.is_some(),
            ChainId::Sui => self.sui.is_some(),
            ChainId::Tron => self.tron.is_some(),
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = ChainId> {
        let others = [ChainId::Solana, ChainId::Sui, ChainId::Tron];
        self.evm.keys().copied().map(ChainId::Evm).chain(others).filter(|id| self.serves(*id))
    }
}
