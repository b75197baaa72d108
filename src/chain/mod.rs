//! The chains that this deployment reads.
//!
//! An endpoint is believed only if it serves the right chain and has a recent head. No URL ever
//! leaves this module: errors and logs name an endpoint by its place in the configured list.

mod batch;
mod endpoints;
mod evm;
mod rpc;
mod signature;
mod solana;
mod table;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use url::Url;

use self::endpoints::Endpoints;
pub use self::{
    endpoints::ChainUnavailable,
    evm::{EvmChain, Header, Node},
    rpc::{Rpc, RpcError},
    signature::WalletSignature,
    solana::SolanaChain,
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
    solana: Option<SolanaChain>,
}

impl Chains {
    /// With nothing listed, every chain is read through its public endpoint. With anything
    /// listed, only the listed chains are read.
    pub fn new(
        listed: &BTreeMap<ChainId, ChainSettings>,
        http: &reqwest::Client,
        clock: &Arc<dyn Clock>,
    ) -> Self {
        let connect = |id, name, public_rpc: &str| {
            let settings = match listed.get(&id) {
                Some(settings) => settings.clone(),
                None if listed.is_empty() => ChainSettings {
                    rpc: vec![Secret::new(public_rpc.parse().expect("the table holds URLs"))],
                    max_head_age: DEFAULT_MAX_HEAD_AGE,
                },
                None => return None,
            };
            let rpcs = settings.rpc.into_iter().map(|url| Rpc::new(http.clone(), url)).collect();
            Some((Endpoints::new(name, rpcs, clock.clone()), settings.max_head_age))
        };
        let evm = EVM_CHAINS.iter().filter_map(|info| {
            let (endpoints, max_head_age) =
                connect(ChainId::Evm(info.id), info.name, info.public_rpc)?;
            Some((info.id, EvmChain::new(info, endpoints, max_head_age)))
        });
        let solana = connect(ChainId::Solana, "Solana", table::SOLANA_RPC);
        Self { evm: evm.collect(), solana: solana.map(|(endpoints, _)| SolanaChain(endpoints)) }
    }

    pub fn evm(&self, id: ChainId) -> Option<&EvmChain> {
        let ChainId::Evm(id) = id else { return None };
        self.evm.get(&id)
    }

    pub fn solana(&self) -> Option<&SolanaChain> {
        self.solana.as_ref()
    }

    pub fn ids(&self) -> impl Iterator<Item = ChainId> {
        self.evm.keys().copied().map(ChainId::Evm)
    }
}
