//! The chains that this deployment reads.
//!
//! An endpoint is believed only if it serves the right chain and has a recent head. No URL ever
//! leaves this module: errors and logs name an endpoint by its place in the configured list.

mod batch;
mod endpoints;
mod evm;
mod rpc;
mod table;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use url::Url;

use self::endpoints::Endpoints;
pub use self::{
    endpoints::ChainUnavailable,
    evm::{EvmChain, Header, Node},
    rpc::{Rpc, RpcError},
    table::{ChainInfo, EVM_CHAINS},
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
}

pub struct Chains {
    evm: BTreeMap<u64, EvmChain>,
}

impl Chains {
    /// With nothing listed, every chain is read through its public endpoint. With anything
    /// listed, only the listed chains are read.
    pub fn new(
        listed: &BTreeMap<ChainId, ChainSettings>,
        http: &reqwest::Client,
        clock: &Arc<dyn Clock>,
    ) -> Self {
        let connect = |info: &'static ChainInfo| {
            let settings = match listed.get(&ChainId::Evm(info.id)) {
                Some(settings) => settings.clone(),
                None if listed.is_empty() => ChainSettings {
                    rpc: vec![Secret::new(info.public_rpc.parse().expect("the table holds URLs"))],
                    max_head_age: DEFAULT_MAX_HEAD_AGE,
                },
                None => return None,
            };
            let rpcs = settings.rpc.into_iter().map(|url| Rpc::new(http.clone(), url)).collect();
            let endpoints = Endpoints::new(info.name, rpcs, clock.clone());
            Some((info.id, EvmChain::new(info, endpoints, settings.max_head_age)))
        };
        Self { evm: EVM_CHAINS.iter().filter_map(connect).collect() }
    }

    pub fn evm(&self, id: ChainId) -> Option<&EvmChain> {
        let ChainId::Evm(id) = id else { return None };
        self.evm.get(&id)
    }

    pub fn ids(&self) -> impl Iterator<Item = ChainId> {
        self.evm.keys().copied().map(ChainId::Evm)
    }
}
