//! The service on a throwaway local chain, for trying things out. Nothing outlives it.

mod anvil;
mod dev_chain;
mod process;

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use alloy::{
    primitives::{Address, B256, U256, address, keccak256},
    signers::local::PrivateKeySigner,
};
use anyhow::{Context, Result, ensure};
use axum::{Json, routing::get};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;
use url::Url;

pub use self::{
    anvil::Anvil,
    dev_chain::{DevChain, MARKET, Mined, NFT, USDC},
    process::Tethered,
};
use crate::{
    gate::Limits,
    outbound,
    primitives::{Secret, SystemClock, Wallet},
    service::{BillingConfig, ChainConfig, ChannelsConfig, Config, List, PayTo, Service},
};

/// Where the sandbox takes its payments.
pub const PAY_TO: Address = address!("0x0000000000000000000000000000000000000402");

const CHAIN_ID: u64 = 8453;
const DESCRIPTION_PATH: &str = "/sandbox.json";
const CALLS_PER_MINUTE: u64 = 1_000_000;

/// Name, whole USDC, and whether it holds the NFT.
const TEST_WALLETS: [(&str, u64, bool); 4] =
    [("alice", 1000, true), ("bob", 500, true), ("carol", 500, false), ("dave", 20, false)];

/// What a newcomer needs to know. The sandbox serves it at `/sandbox.json`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    pub url: String,
    pub rpc_url: Url,
    pub chain_id: u64,
    pub usdc: String,
    pub nft: String,
    pub pay_to: String,
    pub wallets: Vec<TestWallet>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TestWallet {
    pub name: String,
    pub address: Wallet,
    /// Derived from the name, so it is the same in every sandbox, and no secret.
    pub private_key: B256,
    /// At the start, in whole USDC.
    pub usdc: u64,
    pub nft: bool,
}

pub struct Sandbox {
    pub description: Description,
    pub chain: DevChain,
    service: Service,
    anvil: Anvil,
    data_dir: TempDir,
}

impl Sandbox {
    /// `channels` is the Channel Manager's YAML file, for rooms with encrypted channels.
    pub async fn start(listen: SocketAddr, channels: Option<PathBuf>) -> Result<Self> {
        ensure!(
            listen.ip().is_loopback(),
            "a sandbox gives its keys away, so it stays on loopback"
        );
        let anvil = Anvil::start(Path::new("anvil"), CHAIN_ID, &[]).await?;
        let chain = DevChain::connect(anvil.url.clone())?;
        chain.install_tokens(USDC).await?;
        let wallets = fund_test_wallets(&chain).await?;
        let facilitator = test_key("facilitator")?;
        chain.give_gas_money(facilitator.address()).await?;
        chain.request::<serde_json::Value>("evm_setIntervalMining", [1]).await?;

        let data_dir = TempDir::with_prefix("anteroom-sandbox-")?;
        let rpc = List(vec![Secret::new(anvil.url.clone())]);
        let config = Config {
            listen,
            data_dir: data_dir.path().into(),
            limits: Limits {
                challenges_per_minute: CALLS_PER_MINUTE,
                paid_calls_per_minute: CALLS_PER_MINUTE,
                unsigned_calls_per_minute: CALLS_PER_MINUTE,
                ..Limits::default()
            },
            chains: [(CHAIN_ID.to_string(), ChainConfig { rpc, ..ChainConfig::default() })].into(),
            billing: BillingConfig {
                pay_to: Some(PayTo(PAY_TO.into())),
                facilitator_key: Some(Secret::new(facilitator.to_bytes().to_string())),
                ..BillingConfig::default()
            },
            channels: ChannelsConfig { config_file: channels },
            ..Config::default()
        };
        let mut service = Service::bind(&config, Arc::new(SystemClock)).await?;
        let description = Description {
            url: service.url.clone(),
            rpc_url: anvil.url.clone(),
            chain_id: CHAIN_ID,
            usdc: USDC.to_string(),
            nft: NFT.to_string(),
            pay_to: PAY_TO.to_string(),
            wallets,
        };
        service.router = service.router.route(DESCRIPTION_PATH, get(Json(description.clone())));
        Ok(Self { description, chain, service, anvil, data_dir })
    }

    pub async fn run(self, stop: CancellationToken) -> Result<()> {
        let Self { service, anvil: _anvil, data_dir: _data_dir, .. } = self;
        service.run(stop).await
    }
}

/// The chain of the sandbox that is running at `url`.
pub async fn chain_of(url: &Url) -> Result<DevChain> {
    let describe = async {
        let request = outbound::client()?.get(url.join(DESCRIPTION_PATH)?);
        request
            .send()
            .await?
            .error_for_status()?
            .json::<Description>()
            .await
            .map_err(anyhow::Error::from)
    };
    let description = describe.await.ok().with_context(|| {
        format!("no sandbox answers at {url}: start `anteroom sandbox`, or name it with --url")
    })?;
    DevChain::connect(description.rpc_url)
}

fn test_key(name: &str) -> Result<PrivateKeySigner> {
    Ok(PrivateKeySigner::from_bytes(&keccak256(format!("anteroom sandbox {name}")))?)
}

async fn fund_test_wallets(chain: &DevChain) -> Result<Vec<TestWallet>> {
    let mut wallets = Vec::new();
    for (name, usdc, nft) in TEST_WALLETS {
        let key = test_key(name)?;
        let (address, private_key) = (key.address(), key.to_bytes());
        chain.give_gas_money(address).await?;
        chain.mint_usdc(address, U256::from(usdc * 1_000_000)).await?;
        if nft {
            chain.mint_nft(address).await?;
        }
        wallets.push(TestWallet {
            name: name.into(),
            address: address.into(),
            private_key,
            usdc,
            nft,
        });
    }
    Ok(wallets)
}
