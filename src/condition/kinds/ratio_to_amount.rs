//! `ratio_to_amount`: at least `multiple` times `amount` of a token or of the native coin.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    fields::{EvmChain, Positive},
    holding::Holding,
};
use crate::{
    condition::{ChainId, ChainState, Check, Halt, Judgement, Provable},
    primitives::{Invalid, Wallets, json},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Fields {
    chain_id: EvmChain,
    contract_address: String,
    multiple: Positive,
    amount: Positive,
    decimals: Option<u8>,
}

struct RatioToAmount(Fields, Holding);

pub fn parse(fields: json::Object) -> Result<Box<dyn Check>, Invalid> {
    let fields: Fields = json::decode(fields)?;
    let holding = Holding::new(fields.chain_id.into(), &fields.contract_address, fields.decimals)?;
    Ok(Box::new(RatioToAmount(fields, holding)))
}

impl Check for RatioToAmount {
    fn chain(&self) -> ChainId {
        self.0.chain_id.into()
    }

    fn judge(&self, wallets: &Wallets, state: &ChainState) -> Result<Judgement, Halt> {
        Ok(self.1.reaches(&self.0.multiple.0.times(&self.0.amount.0), wallets, state)?.into())
    }

    fn evaluated(&self, _: &Wallets, _: &ChainState) -> Value {
        json!({
            "chainId": self.0.chain_id,
            "contractAddress": self.0.contract_address,
            "operator": "gte_multiple",
            "multiple": self.0.multiple,
            "amount": self.0.amount,
        })
    }

    fn provable(&self, wallets: &Wallets, state: &ChainState) -> Option<Provable> {
        self.1.provable(wallets, state)
    }
}
