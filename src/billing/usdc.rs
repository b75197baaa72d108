//! Circle's own USDC on the chains where it is taken. A token is judged by its address alone.

use alloy::{
    primitives::{Address, B256, U64, address},
    sol,
    sol_types::{Eip712Domain, SolEvent, eip712_domain},
};
use serde::Deserialize;

use super::Usdc;
use crate::condition::ChainId;

pub const SOLANA_MINT: &str = "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v";

/// The EIP-712 name and version, which are the same on all six chains.
pub const DOMAIN_NAME: &str = "USD Coin";
pub const DOMAIN_VERSION: &str = "2";

#[derive(Debug)]
pub struct UsdcToken {
    pub chain_id: u64,
    pub address: Address,
    /// How deep a purchase must be, its own block counted as the first.
    pub confirmations: u64,
    pub takes_x402: bool,
}

const fn token(chain_id: u64, address: Address, confirmations: u64, takes_x402: bool) -> UsdcToken {
    UsdcToken { chain_id, address, confirmations, takes_x402 }
}

/// Base is first because clients take the first offer that they can sign.
pub static USDC_TOKENS: [UsdcToken; 6] = [
    token(8453, address!("0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913"), 10, true),
    token(137, address!("0x3c499c542cEF5E3811e1192ce70d8cC03d5c3359"), 32, true),
    token(42161, address!("0xaf88d065e77c8cC2239327C5EDb3A432268e5831"), 20, true),
    token(1, address!("0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48"), 6, false),
    token(10, address!("0x0b2C639c533813f4Aa9D7837CAf62653d097Ff85"), 10, false),
    token(43114, address!("0xB97EF9Ef8734C71904D8002F8b6Bc66Dd9c48a6E"), 1, false),
];

impl UsdcToken {
    pub fn on(chain: ChainId) -> Option<&'static Self> {
        USDC_TOKENS.iter().find(|token| token.chain() == chain)
    }

    pub fn chain(&self) -> ChainId {
        ChainId::Evm(self.chain_id)
    }

    /// The chain's name in x402.
    pub fn network(&self) -> String {
        format!("eip155:{}", self.chain_id)
    }

    pub fn domain(&self) -> Eip712Domain {
        eip712_domain! {
            name: DOMAIN_NAME,
            version: DOMAIN_VERSION,
            chain_id: self.chain_id,
            verifying_contract: self.address,
        }
    }
}

sol! {
    event Transfer(address indexed from, address indexed to, uint256 value);
    event AuthorizationUsed(address indexed authorizer, bytes32 indexed nonce);
    event AuthorizationCanceled(address indexed authorizer, bytes32 indexed nonce);

    function balanceOf(address owner) returns (uint256);
    function authorizationState(address authorizer, bytes32 nonce) returns (bool);
    function transferWithAuthorization(address from, address to, uint256 value, uint256 validAfter, uint256 validBefore, bytes32 nonce, bytes signature);

    struct TransferWithAuthorization {
        address from;
        address to;
        uint256 value;
        uint256 validAfter;
        uint256 validBefore;
        bytes32 nonce;
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Log {
    pub address: Address,
    pub topics: Vec<B256>,
    data: alloy::primitives::Bytes,
    pub transaction_hash: B256,
    #[serde(default)]
    pub removed: bool,
}

impl Log {
    fn as_event<E: SolEvent>(&self, token: &UsdcToken) -> Option<E> {
        let is_ours = self.address == token.address && !self.removed && self.topics.len() == 3;
        let is_event = is_ours && self.topics[0] == E::SIGNATURE_HASH;
        is_event.then(|| E::decode_raw_log(&self.topics, &self.data).ok()).flatten()
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TransactionReceipt {
    status: U64,
    pub block_number: U64,
    pub block_hash: B256,
    logs: Vec<Log>,
}

/// USDC that a transaction moved.
#[derive(Debug, Clone, Copy)]
pub struct Movement {
    /// The token's holder. Whoever sent the transaction may be only a relay.
    pub from: Address,
    pub to: Address,
    pub amount: Usdc,
    /// The nonce of the EIP-3009 authorization that moved it, if one did.
    pub authorization: Option<B256>,
    /// The contract that logged next, which is how a Permit2 settlement shows.
    pub followed_by: Option<Address>,
}

impl TransactionReceipt {
    pub fn succeeded(&self) -> bool {
        self.status == U64::ONE
    }

    /// Only logs are read, never calldata: they are what happened.
    pub fn movements(&self, token: &UsdcToken) -> impl Iterator<Item = Movement> {
        let logs = if self.succeeded() { &self.logs[..] } else { &[] };
        logs.iter().enumerate().filter_map(move |(index, log)| {
            let Transfer { from, to, value } = log.as_event(token)?;
            let mark = logs[..index].last().and_then(|it| it.as_event::<AuthorizationUsed>(token));
            Some(Movement {
                from,
                to,
                amount: Usdc::saturating_from(value),
                authorization: mark.filter(|mark| mark.authorizer == from).map(|mark| mark.nonce),
                followed_by: logs.get(index + 1).map(|next| next.address),
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_domain_separators_are_those_of_the_real_tokens() {
        let offered = USDC_TOKENS.iter().filter(|token| token.takes_x402);
        let separators: Vec<_> =
            offered.map(|token| token.domain().separator().to_string()).collect();
        let on_chain = [
            "0x02fa7265e7c5d81118673727957699e4d68f74cd74b7db77da710fe8a2c7834f",
            "0xcaa2ce1a5703ccbe253a34eb3166df60a705c561b44b192061e28f2a985be2ca",
            "0x08d11903f8419e68b1b8721bcbe2e9fc68569122a77ef18c216f10b3b5112c78",
        ];
        assert_eq!(separators, on_chain);
    }
}
