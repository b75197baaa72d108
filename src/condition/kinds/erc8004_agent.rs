//! `erc8004_agent`: the wallet owns an ERC-8004 agent id, or is bound to it.

use std::{fmt, str::FromStr};

use alloy::{
    primitives::{Address, U256, address},
    sol,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::fields::ensure_chain;
use crate::{
    condition::{ChainId, ChainState, Check, Halt, Judgement, Read},
    primitives::{Invalid, Wallets, json, serde_as_text},
};

const REGISTRY: Address = address!("0x8004A169FB4a3325136EB29fA0ceB6D2e539a432");

sol! {
    function ownerOf(uint256 id) returns (address);
    function getAgentWallet(uint256 id) returns (address);
}

#[derive(Debug, Clone, Copy)]
pub struct AgentId(U256);

impl fmt::Display for AgentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for AgentId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // One spelling only, since receipts are compared with the condition as it was sent.
        let id = U256::from_str_radix(text, 10).ok().filter(|id| id.to_string() == text);
        id.map(Self).ok_or(r#"must be a whole number as a decimal string, such as "42""#)
    }
}

serde_as_text!(AgentId);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Erc8004Agent {
    chain_id: Option<ChainId>,
    agent_id: AgentId,
}

pub fn parse(fields: json::Object) -> Result<Box<dyn Check>, Invalid> {
    let check: Erc8004Agent = json::decode(fields)?;
    ensure_chain(check.chain_id, ChainId::BASE)?;
    Ok(Box::new(check))
}

impl Check for Erc8004Agent {
    fn chain(&self) -> ChainId {
        ChainId::BASE
    }

    fn judge(&self, wallets: &Wallets, state: &ChainState) -> Result<Judgement, Halt> {
        let id = self.agent_id.0;
        // For an unknown id `ownerOf` reverts, while `getAgentWallet` still answers. So it is the
        // second that shows whether the registry works.
        let ([owner], bound) = Halt::both(
            state.get([&Read::call(REGISTRY, &ownerOfCall { id })]),
            state.word(REGISTRY, &getAgentWalletCall { id }),
        )?;
        let wallet = U256::from_be_slice(wallets.wallet.address().as_slice());
        let ways = [(owner.word(), "owner"), (Some(bound), "agent_wallet")];
        let way = ways.into_iter().find_map(|(found, way)| (found == Some(wallet)).then_some(way));
        Ok(Judgement { met: way.is_some(), note: way.map(|way| ("matchedVia", way)) })
    }

    fn evaluated(&self, wallets: &Wallets, _: &ChainState) -> Value {
        json!({
            "chainId": ChainId::BASE,
            "registry": REGISTRY,
            "agentId": self.agent_id,
            "wallet": wallets.wallet,
            "operator": "owner_or_bound",
        })
    }
}
