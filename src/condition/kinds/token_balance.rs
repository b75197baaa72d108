//! `token_balance`: at least `threshold` of an ERC-20 token or of the native coin.

use alloy::primitives::U256;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::fields::{AddressAsSent, EvmChain, Positive, balanceOfCall, decimalsCall};
use crate::{
    condition::{ChainId, ChainState, Check, Halt},
    primitives::{Invalid, Wallet, json},
};

const NATIVE_DECIMALS: u8 = 18;
/// The one EVM chain without a native coin.
const TEMPO: u64 = 4217;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct TokenBalance {
    chain_id: EvmChain,
    contract_address: Asset,
    threshold: Positive,
    /// Only a cross-check: the chain's own figure is always the one used.
    decimals: Option<u8>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
enum Asset {
    Native,
    Token(AddressAsSent),
}

impl TryFrom<String> for Asset {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text == "native" {
            return Ok(Self::Native);
        }
        let token = text.try_into().map(Self::Token);
        token.map_err(|_| r#"must be a token's address (0x and 40 hex digits) or "native""#)
    }
}

impl From<Asset> for String {
    fn from(asset: Asset) -> Self {
        match asset {
            Asset::Native => "native".into(),
            Asset::Token(token) => token.into(),
        }
    }
}

pub fn parse(fields: json::Object) -> Result<Box<dyn Check>, Invalid> {
    let check: TokenBalance = json::decode(fields)?;
    if check.chain_id.0 == TEMPO && matches!(check.contract_address, Asset::Native) {
        return Err(Invalid::field("contractAddress", "Tempo has no native coin: name a token"));
    }
    Ok(Box::new(check))
}

impl TokenBalance {
    /// The balance in base units, if it can be read for this wallet, and the decimals.
    fn holding(&self, wallet: Wallet, state: &ChainState) -> Result<(Option<U256>, u8), Halt> {
        let Asset::Token(token) = &self.contract_address else {
            return Ok((Some(state.balance(wallet)?), NATIVE_DECIMALS));
        };
        let (balance, decimals) = Halt::both(
            state.word_about(token.address, wallet, |owner| balanceOfCall { owner }),
            state.word(token.address, &decimalsCall {}),
        )?;
        let decimals = decimals.try_into().map_err(|_| {
            Halt::Unreadable(format!("the token at {} claims over 255 decimals", token.address))
        })?;
        Ok((balance, decimals))
    }
}

impl Check for TokenBalance {
    fn chain(&self) -> ChainId {
        self.chain_id.into()
    }

    fn evaluated(&self) -> Value {
        json!({
            "chainId": self.chain_id,
            "contractAddress": self.contract_address,
            "operator": "gte",
            "threshold": self.threshold,
        })
    }

    fn judge(&self, wallet: Wallet, state: &ChainState) -> Result<bool, Halt> {
        let (balance, decimals) = self.holding(wallet, state)?;
        if self.decimals.is_some_and(|claimed| claimed != decimals) {
            let reason = format!("the token has {decimals} decimals: correct this or leave it out");
            return Err(Halt::Rejected(Invalid::field("decimals", reason)));
        }
        Ok(balance.is_some_and(|balance| self.threshold.0.is_reached_by(balance, decimals)))
    }
}
