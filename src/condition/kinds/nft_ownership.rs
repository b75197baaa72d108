//! `nft_ownership`: at least one token of an ERC-721 collection.

use serde::Deserialize;
use serde_json::{Value, json};

use super::fields::{AddressAsSent, EvmChain, balanceOfCall};
use crate::{
    condition::{ChainId, ChainState, Check, Halt},
    primitives::{Invalid, Wallet, json},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct NftOwnership {
    chain_id: EvmChain,
    contract_address: AddressAsSent,
}

pub fn parse(fields: json::Object) -> Result<Box<dyn Check>, Invalid> {
    Ok(Box::new(json::decode::<NftOwnership>(fields)?))
}

impl Check for NftOwnership {
    fn chain(&self) -> ChainId {
        self.chain_id.into()
    }

    fn evaluated(&self) -> Value {
        json!({
            "chainId": self.chain_id,
            "contractAddress": self.contract_address,
            "operator": "gt",
            "threshold": 0,
        })
    }

    fn judge(&self, wallet: Wallet, state: &ChainState) -> Result<bool, Halt> {
        let collection = self.contract_address.address;
        let count = state.word_about(collection, wallet, |owner| balanceOfCall { owner })?;
        Ok(count.is_some_and(|count| !count.is_zero()))
    }
}
