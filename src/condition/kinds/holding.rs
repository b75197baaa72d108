//! How much of a token or a coin an agent holds, on any chain.

use std::sync::Arc;

use alloy::primitives::{Address, U256};

use super::fields::{balanceOfCall, decimalsCall, missing};
use crate::{
    condition::{ChainId, ChainState, Halt, Provable, Quantity, Read, Reading},
    primitives::{Family, Invalid, SolanaAddress, TronAddress, Wallets, parse_address},
};

const EVM_COIN_DECIMALS: u8 = 18;
const TRX_DECIMALS: u8 = 6;
/// The one EVM chain without a native coin.
const TEMPO: ChainId = ChainId::Evm(4217);

/// In each family, `None` is the chain's own coin.
enum Asset {
    Evm(Option<Address>),
    Tron(Option<Address>),
    Solana(Option<SolanaAddress>),
    Sui(Arc<str>),
}

pub struct Holding {
    asset: Asset,
    /// Only a cross-check: the chain's own figure is always the one used.
    claimed_decimals: Option<u8>,
}

impl Holding {
    pub fn new(
        chain: ChainId,
        contract: &str,
        claimed_decimals: Option<u8>,
    ) -> Result<Self, Invalid> {
        let token = Some(contract).filter(|text| *text != "native");
        let asset = match chain {
            TEMPO if token.is_none() => Err("Tempo has no native coin: name a token"),
            ChainId::Evm(_) => token
                .map(parse_address)
                .transpose()
                .map(Asset::Evm)
                .map_err(|_| r#"must be a token's address (0x and 40 hex digits) or "native""#),
            ChainId::Tron => token
                .map(str::parse::<TronAddress>)
                .transpose()
                .map(|it| Asset::Tron(it.map(|it| it.0))),
            ChainId::Solana => token.map(str::parse).transpose().map(Asset::Solana),
            ChainId::Sui => contract
                .parse::<sui_sdk_types::StructTag>()
                .map(|_| Asset::Sui(contract.into()))
                .map_err(|_| r#"must be a coin type, such as "0x2::sui::SUI""#),
        };
        let asset = asset.map_err(|reason| Invalid::field("contractAddress", reason))?;
        Ok(Self { asset, claimed_decimals })
    }

    pub fn reaches(
        &self,
        least: &Quantity,
        wallets: &Wallets,
        state: &ChainState,
    ) -> Result<bool, Halt> {
        let Some((balance, decimals)) = self.read(wallets, state)? else { return Ok(false) };
        if self.claimed_decimals.is_some_and(|claimed| claimed != decimals) {
            let reason = format!("the token has {decimals} decimals: correct this or leave it out");
            return Err(Halt::Rejected(Invalid::field("decimals", reason)));
        }
        Ok(least.is_reached_by(balance, decimals))
    }

    pub fn provable(&self, wallets: &Wallets, state: &ChainState) -> Option<Provable> {
        let (Asset::Evm(token), Ok(Some((balance, _)))) = (&self.asset, self.read(wallets, state))
        else {
            return None;
        };
        let owner = wallets.wallet.address();
        Some(match *token {
            Some(token) => Provable::TokenBalance { token, owner, balance },
            None => Provable::Balance { owner, balance },
        })
    }

    /// Base units and decimals. `None` if there is nothing to read for this wallet.
    fn read(&self, wallets: &Wallets, state: &ChainState) -> Result<Option<(U256, u8)>, Halt> {
        let read = match &self.asset {
            Asset::Evm(token) => {
                return erc20_or_coin(*token, wallets.wallet.address(), EVM_COIN_DECIMALS, state);
            }
            Asset::Tron(token) => {
                let owner = wallets.tron_wallet.ok_or_else(|| missing(Family::Tron))?;
                return erc20_or_coin(*token, owner.0, TRX_DECIMALS, state);
            }
            Asset::Solana(mint) => {
                let owner = wallets.solana_wallet.ok_or_else(|| missing(Family::Solana))?;
                Read::SolanaBalance { owner, mint: *mint }
            }
            Asset::Sui(coin) => {
                let owner = wallets.sui_wallet.ok_or_else(|| missing(Family::Sui))?;
                Read::SuiBalance { owner, coin: coin.clone() }
            }
        };
        match state.get([&read])? {
            [Reading::Amount { base_units, decimals }] => Ok(Some((*base_units, *decimals))),
            [Reading::Owns(false)] => Ok(None),
            _ => Err(Halt::Unreadable("there is no such token".into())),
        }
    }
}

fn erc20_or_coin(
    token: Option<Address>,
    owner: Address,
    coin_decimals: u8,
    state: &ChainState,
) -> Result<Option<(U256, u8)>, Halt> {
    let Some(token) = token else { return Ok(Some((state.balance(owner)?, coin_decimals))) };
    let (balance, decimals) = Halt::both(
        state.word_about(token, owner, |owner| balanceOfCall { owner }),
        state.word(token, &decimalsCall {}),
    )?;
    let decimals = decimals
        .try_into()
        .map_err(|_| Halt::Unreadable(format!("the token at {token} claims over 255 decimals")))?;
    Ok(balance.map(|balance| (balance, decimals)))
}
