//! `token_balance`: at least `threshold` of a token or of the native coin.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{fields::Positive, holding::Holding};
use crate::{
    condition::{ChainId, ChainState, Check, Halt, Judgement, Provable},
    primitives::{Invalid, Wallets, json},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Fields {
    chain_id: ChainId,
    contract_address: String,
    threshold: Positive,
    decimals: Option<u8>,
}

struct TokenBalance(Fields, Holding);

pub fn parse(fields: json::Object) -> Result<Box<dyn Check>, Invalid> {
    let fields: Fields = json::decode(fields)?;
    let holding = Holding::new(fields.chain_id, &fields.contract_address, fields.decimals)?;
    Ok(Box::new(TokenBalance(fields, holding)))
}

impl Check for TokenBalance {
    fn chain(&self) -> ChainId {
        self.0.chain_id
    }

    fn judge(&self, wallets: &Wallets, state: &ChainState) -> Result<Judgement, Halt> {
        Ok(self.1.reaches(&self.0.threshold.0, wallets, state)?.into())
    }

    fn evaluated(&self, _: &Wallets, _: &ChainState) -> Value {
        json!({
            "chainId": self.0.chain_id,
            "contractAddress": self.0.contract_address,
            "operator": "gte",
            "threshold": self.0.threshold,
        })
    }

    fn provable(&self, wallets: &Wallets, state: &ChainState) -> Option<Provable> {
        self.1.provable(wallets, state)
    }
}
