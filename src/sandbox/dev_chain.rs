//! A local chain's test tokens, and moving them with real transactions.

use std::time::Duration;

use alloy::{
    hex,
    primitives::{Address, B256, Bytes, U64, U256, address},
    sol,
    sol_types::SolCall,
};
use anyhow::{Context, Result, ensure};
use backon::{ConstantBuilder, Retryable};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use url::Url;

use crate::{
    billing::{Usdc, usdc::USDC_TOKENS},
    chain::Rpc,
    outbound,
    primitives::{Secret, Wallet, bytecode},
};

/// Where USDC is on Base, so that real conditions work unchanged.
pub const USDC: Address = USDC_TOKENS[0].address;
pub const NFT: Address = address!("0x0000000000000000000000000000000000000721");
/// Buys whatever is sold, and pays for minting.
pub const MARKET: Address = address!("0x000000000000000000000000000000000000bEEF");

const TOKEN_CODE: &[u8] = bytecode!("TestToken.hex");
const NFT_CODE: &[u8] = bytecode!("TestNft.hex");

const PURCHASE_DEPTH: u64 = USDC_TOKENS[0].confirmations;
const GAS_MONEY_WEI: u64 = 10_000_000_000_000_000_000;
const GAS_LIMIT: u64 = 6_000_000;
const UNTIL_MINED: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(20)).with_max_times(1500);

sol! {
    interface Token {
        function balanceOf(address owner) returns (uint256);
        function mint(address to, uint256 value);
        function transfer(address to, uint256 value) returns (bool);
    }

    interface Nft {
        function mint(address to);
        function transferAll(address to);
    }
}

/// A transaction that has been mined, and has succeeded.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mined {
    pub transaction_hash: B256,
    pub block_number: U64,
    pub contract_address: Option<Address>,
    status: U64,
}

/// An anvil node, which lets us send as any account.
#[derive(Clone)]
pub struct DevChain(Rpc);

impl DevChain {
    pub fn connect(url: Url) -> Result<Self> {
        Ok(Self(Rpc::new(outbound::client()?, Secret::new(url))))
    }

    /// Puts the test token at `usdc`, and the test collection at [`NFT`].
    pub async fn install_tokens(&self, usdc: Address) -> Result<()> {
        self.request::<Value>("anvil_autoImpersonateAccount", [true]).await?;
        self.set_code(usdc, TOKEN_CODE).await?;
        self.set_code(NFT, NFT_CODE).await
    }

    pub async fn set_code(&self, account: Address, code: &[u8]) -> Result<()> {
        self.request::<Value>("anvil_setCode", (account, hex::encode_prefixed(code)))
            .await
            .map(drop)
    }

    pub async fn mint_usdc(&self, to: Address, value: U256) -> Result<Mined> {
        self.send(MARKET, USDC, &Token::mintCall { to, value }).await
    }

    pub async fn transfer_usdc(&self, from: Address, to: Address, value: U256) -> Result<Mined> {
        self.send(from, USDC, &Token::transferCall { to, value }).await
    }

    /// A transfer, and enough blocks on top for it to be claimed as credits at once.
    pub async fn pay(&self, from: Address, to: Address, amount: Usdc) -> Result<B256> {
        let payment = self.transfer_usdc(from, to, amount.base_units()).await?;
        self.mine(PURCHASE_DEPTH).await?;
        Ok(payment.transaction_hash)
    }

    /// The blocks all get the present time, so that the chain's clock does not run ahead.
    pub async fn mine(&self, blocks: u64) -> Result<()> {
        self.request::<Value>("anvil_mine", [blocks, 0]).await.map(drop)
    }

    pub async fn usdc_of(&self, wallet: Wallet) -> Result<Usdc> {
        self.balance_of(USDC, wallet.address()).await.map(Usdc::saturating_from)
    }

    pub async fn mint_nft(&self, to: Address) -> Result<Mined> {
        self.send(MARKET, NFT, &Nft::mintCall { to }).await
    }

    pub async fn transfer_nfts(&self, from: Address, to: Address) -> Result<Mined> {
        self.send(from, NFT, &Nft::transferAllCall { to }).await
    }

    pub async fn balance_of(&self, token: Address, owner: Address) -> Result<U256> {
        self.view(token, &Token::balanceOfCall { owner }).await
    }

    pub async fn view<C: SolCall>(&self, to: Address, call: &C) -> Result<C::Return> {
        let call = json!({ "to": to, "data": Bytes::from(call.abi_encode()) });
        Ok(C::abi_decode_returns(&self.request::<Bytes>("eth_call", (call, "latest")).await?)?)
    }

    pub async fn send(&self, from: Address, to: Address, call: &impl SolCall) -> Result<Mined> {
        self.transact(from, Some(to), call.abi_encode().into()).await
    }

    /// Returns once the transaction is in a block. With no `to`, it deploys `data`.
    pub async fn transact(&self, from: Address, to: Option<Address>, data: Bytes) -> Result<Mined> {
        self.give_gas_money(from).await?;
        let transaction =
            json!({ "from": from, "to": to, "data": data, "gas": U64::from(GAS_LIMIT) });
        let hash: B256 = self.request("eth_sendTransaction", [transaction]).await?;
        let receipt = async || {
            let receipt: Option<Mined> = self.request("eth_getTransactionReceipt", [hash]).await?;
            receipt.context("the transaction was not mined")
        };
        let mined = receipt.retry(UNTIL_MINED).await?;
        ensure!(mined.status == U64::ONE, "the transaction {hash} reverted");
        Ok(mined)
    }

    /// Tops the account up to 10 ETH once it is below 1.
    pub async fn give_gas_money(&self, account: Address) -> Result<()> {
        let balance: U256 = self.request("eth_getBalance", (account, "latest")).await?;
        if balance < U256::from(GAS_MONEY_WEI / 10) {
            self.request::<Value>("anvil_setBalance", (account, U256::from(GAS_MONEY_WEI))).await?;
        }
        Ok(())
    }

    pub async fn request<T: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<T> {
        let answer = self.0.call(method, params).await;
        answer.with_context(|| format!("the local chain did not carry out {method}"))
    }
}
