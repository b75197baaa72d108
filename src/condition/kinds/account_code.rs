//! `account_code`: the wallet is a plain key, a key delegated under EIP-7702, or a contract.

use alloy::primitives::Address;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::fields::{AddressAsSent, EvmChain};
use crate::{
    condition::{ChainId, ChainState, Check, Halt, Judgement, Provable},
    primitives::{Invalid, Wallets, json},
};

const EIP7702_PREFIX: &[u8] = &[0xef, 0x01, 0x00];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct AccountCode {
    chain_id: EvmChain,
    expect: CodeState,
    delegate: Option<AddressAsSent>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CodeState {
    None,
    Eip7702,
    Contract,
}

impl CodeState {
    /// The first word of the code is enough.
    pub fn fits(self, delegate: Option<Address>, code: &[u8]) -> bool {
        match (self, delegate_in(code)) {
            (Self::None, _) => code.is_empty(),
            (Self::Contract, found) => !code.is_empty() && found.is_none(),
            (Self::Eip7702, found) => {
                found.is_some() && delegate.is_none_or(|wanted| found == Some(wanted))
            }
        }
    }

    /// The code of an account that is delegated to `delegate`.
    pub fn designator(delegate: Address) -> Vec<u8> {
        [EIP7702_PREFIX, delegate.as_slice()].concat()
    }
}

fn delegate_in(code: &[u8]) -> Option<Address> {
    code.strip_prefix(EIP7702_PREFIX)?.try_into().ok()
}

pub fn parse(fields: json::Object) -> Result<Box<dyn Check>, Invalid> {
    let check: AccountCode = json::decode(fields)?;
    if check.delegate.is_some() && check.expect != CodeState::Eip7702 {
        return Err(Invalid::field("delegate", r#"goes only with "expect": "eip7702""#));
    }
    Ok(Box::new(check))
}

impl Check for AccountCode {
    fn chain(&self) -> ChainId {
        self.chain_id.into()
    }

    fn judge(&self, wallets: &Wallets, state: &ChainState) -> Result<Judgement, Halt> {
        let code = state.code_prefix(wallets.wallet.address())?;
        Ok(self.expect.fits(self.delegate.as_ref().map(|it| it.address), code).into())
    }

    fn evaluated(&self, _: &Wallets, _: &ChainState) -> Value {
        let mut evaluated =
            json!({ "chainId": self.chain_id, "expect": self.expect, "operator": "code_state" });
        if let Some(delegate) = &self.delegate {
            evaluated["delegate"] = json!(delegate.address);
        }
        evaluated
    }

    fn provable(&self, wallets: &Wallets, state: &ChainState) -> Option<Provable> {
        let owner = wallets.wallet.address();
        let code = state.code_prefix(owner).ok()?;
        Some(Provable::Code { owner, is_empty: code.is_empty(), delegate: delegate_in(code) })
    }
}
