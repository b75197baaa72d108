//! `account_code`: the wallet is a plain key, a key delegated under EIP-7702, or a contract.

use alloy::primitives::Address;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::fields::{AddressAsSent, EvmChain};
use crate::{
    condition::{ChainId, ChainState, Check, Halt},
    primitives::{Invalid, Wallet, json},
};

const EIP7702_PREFIX: &[u8] = &[0xef, 0x01, 0x00];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct AccountCode {
    chain_id: EvmChain,
    expect: Expect,
    delegate: Option<AddressAsSent>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Expect {
    None,
    Eip7702,
    Contract,
}

pub fn parse(fields: json::Object) -> Result<Box<dyn Check>, Invalid> {
    let check: AccountCode = json::decode(fields)?;
    if check.delegate.is_some() && check.expect != Expect::Eip7702 {
        return Err(Invalid::field("delegate", r#"goes only with "expect": "eip7702""#));
    }
    Ok(Box::new(check))
}

impl Check for AccountCode {
    fn chain(&self) -> ChainId {
        self.chain_id.into()
    }

    fn evaluated(&self) -> Value {
        let mut evaluated =
            json!({ "chainId": self.chain_id, "expect": self.expect, "operator": "code_state" });
        if let Some(delegate) = &self.delegate {
            evaluated["delegate"] = format!("{:#x}", delegate.address).into();
        }
        evaluated
    }

    fn judge(&self, wallet: Wallet, state: &ChainState) -> Result<bool, Halt> {
        let code = state.code_prefix(wallet.address())?;
        let target = code.strip_prefix(EIP7702_PREFIX).and_then(|it| Address::try_from(it).ok());
        Ok(match (self.expect, &self.delegate) {
            (Expect::None, _) => code.is_empty(),
            (Expect::Contract, _) => !code.is_empty() && target.is_none(),
            (Expect::Eip7702, None) => target.is_some(),
            (Expect::Eip7702, Some(delegate)) => target == Some(delegate.address),
        })
    }
}
