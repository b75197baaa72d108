//! `evm_view_call`: a function of the creator's choice returns `true` for the wallet.

use alloy::primitives::U256;
use serde::Deserialize;
use serde_json::{Value, json};

use super::fields::{AddressAsSent, EvmChain};
use crate::{
    condition::{ChainId, ChainState, Check, Halt, Judgement},
    primitives::{Invalid, Wallets, json},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct EvmViewCall {
    chain_id: EvmChain,
    contract_address: AddressAsSent,
    selector: String,
}

pub fn parse(fields: json::Object) -> Result<Box<dyn Check>, Invalid> {
    let check: EvmViewCall = json::decode(fields)?;
    let is_name = |name: &str| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
    };
    if !check.selector.strip_suffix("(address)").is_some_and(is_name) {
        let reason = r#"must name a function of one address, as in "hasAccess(address)""#;
        return Err(Invalid::field("selector", reason));
    }
    Ok(Box::new(check))
}

impl Check for EvmViewCall {
    fn chain(&self) -> ChainId {
        self.chain_id.into()
    }

    fn judge(&self, wallets: &Wallets, state: &ChainState) -> Result<Judgement, Halt> {
        let answer = state.view(self.contract_address.address, &self.selector, wallets.wallet)?;
        Ok((answer == Some(U256::ONE)).into())
    }

    fn evaluated(&self, _: &Wallets, _: &ChainState) -> Value {
        json!({
            "chainId": self.chain_id,
            "contractAddress": self.contract_address,
            "selector": self.selector,
            "operator": "returns_true",
        })
    }
}
