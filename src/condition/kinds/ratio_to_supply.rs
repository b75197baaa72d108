//! `ratio_to_supply`: at least `minFraction` of an ERC-20 token's total supply.

use alloy::{primitives::U256, sol};
use serde::Deserialize;
use serde_json::{Value, json};

use super::fields::{AddressAsSent, EvmChain, Positive, balanceOfCall};
use crate::{
    condition::{ChainId, ChainState, Check, Halt, Judgement, Quantity},
    primitives::{Invalid, Wallets, json},
};

sol!(function totalSupply() returns (uint256););

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct RatioToSupply {
    chain_id: EvmChain,
    contract_address: AddressAsSent,
    min_fraction: Positive,
}

pub fn parse(fields: json::Object) -> Result<Box<dyn Check>, Invalid> {
    let check: RatioToSupply = json::decode(fields)?;
    if !check.min_fraction.0.is_reached_by(U256::ONE, 0) {
        return Err(Invalid::field("minFraction", r#"must be at most 1: "0.01" is one percent"#));
    }
    Ok(Box::new(check))
}

impl Check for RatioToSupply {
    fn chain(&self) -> ChainId {
        self.chain_id.into()
    }

    fn judge(&self, wallets: &Wallets, state: &ChainState) -> Result<Judgement, Halt> {
        let token = self.contract_address.address;
        let (balance, supply) = Halt::both(
            state.word_about(token, wallets.wallet.address(), |owner| balanceOfCall { owner }),
            state.word(token, &totalSupplyCall {}),
        )?;
        let least = self.min_fraction.0.times(&Quantity::from_base_units(supply, 0));
        // Of a supply of zero, everyone would hold any fraction.
        Ok((!supply.is_zero() && balance.is_some_and(|balance| least.is_reached_by(balance, 0)))
            .into())
    }

    fn evaluated(&self, _: &Wallets, _: &ChainState) -> Value {
        json!({
            "chainId": self.chain_id,
            "contractAddress": self.contract_address,
            "operator": "gte_fraction",
            "minFraction": self.min_fraction,
        })
    }
}
