//! `farcaster_id`: the wallet is the custody address of a Farcaster id.

use alloy::{
    primitives::{Address, address},
    sol,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::fields::ensure_chain;
use crate::{
    condition::{ChainId, ChainState, Check, Halt, Judgement},
    primitives::{Invalid, Wallets, json},
};

const OPTIMISM: ChainId = ChainId::Evm(10);
const ID_REGISTRY: Address = address!("0x00000000Fc6c5F01Fc30151999387Bb99A9f489b");

sol!(function idOf(address owner) returns (uint256););

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct FarcasterId {
    chain_id: Option<ChainId>,
}

pub fn parse(fields: json::Object) -> Result<Box<dyn Check>, Invalid> {
    let check: FarcasterId = json::decode(fields)?;
    ensure_chain(check.chain_id, OPTIMISM)?;
    Ok(Box::new(check))
}

impl Check for FarcasterId {
    fn chain(&self) -> ChainId {
        OPTIMISM
    }

    fn judge(&self, wallets: &Wallets, state: &ChainState) -> Result<Judgement, Halt> {
        let id =
            state.word_about(ID_REGISTRY, wallets.wallet.address(), |owner| idOfCall { owner })?;
        Ok(id.is_some_and(|id| !id.is_zero()).into())
    }

    fn evaluated(&self, _: &Wallets, _: &ChainState) -> Value {
        json!({ "operator": "registered" })
    }
}
