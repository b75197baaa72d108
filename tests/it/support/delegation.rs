//! MetaMask's real DelegationManager, and delegations for it.

use alloy::{
    hex,
    primitives::{Address, B256, U256, address},
    signers::SignerSync,
    sol,
    sol_types::{SolStruct, SolValue, eip712_domain},
};
use serde_json::{Value, json};

use super::{Agent, MARKET, TestNode, tools};

pub const MANAGER: Address = address!("0xdb9B1e94B5b69Df7e401DDbedE43491141047dB3");
pub const TIMESTAMP_ENFORCER: Address = address!("0x1046bb45C8d673d4ea75321280DB34899413c069");

mod signed {
    alloy::sol! {
        struct Caveat { address enforcer; bytes terms; }
        struct Delegation { address delegate; address delegator; bytes32 authority; Caveat[] caveats; uint256 salt; }
    }
}

sol! {
    struct Caveat { address enforcer; bytes terms; bytes args; }
    struct Delegation { address delegate; address delegator; bytes32 authority; Caveat[] caveats; uint256 salt; bytes signature; }

    function disableDelegation(Delegation delegation);
    function enableDelegation(Delegation delegation);
    function getDelegationHash(Delegation delegation) returns (bytes32);
    function getTermsInfo(bytes terms);
    function getDomainHash() returns (bytes32);
    function beforeHook(bytes terms, bytes args, bytes32 mode, bytes execution, bytes32 hash, address delegator, address redeemer);
}

pub async fn deploy_framework(node: &TestNode) {
    let code = tools::node(
        "peers.js",
        "metamaskBytecode",
        &json!(["DelegationManager", "TimestampEnforcer"]),
    )
    .await;
    let code = |index: usize| hex::decode(code[index].as_str().unwrap()).unwrap();
    node.deploy_at(MANAGER, [code(0), MARKET.abi_encode()].concat()).await;
    node.deploy_at(TIMESTAMP_ENFORCER, code(1)).await;
}

impl Delegation {
    pub fn between(
        delegator: Address,
        agent: &Agent,
        caveats: Vec<Caveat>,
        sign: impl Fn(B256) -> Vec<u8>,
    ) -> Self {
        let (delegate, authority, salt) =
            (agent.address, B256::repeat_byte(0xff), U256::from(rand::random::<u64>()));
        let plain = caveats
            .iter()
            .map(|it| signed::Caveat { enforcer: it.enforcer, terms: it.terms.clone() })
            .collect();
        let domain = eip712_domain! { name: "DelegationManager", version: "1", chain_id: 8453, verifying_contract: MANAGER, };
        let digest = signed::Delegation { delegate, delegator, authority, caveats: plain, salt }
            .eip712_signing_hash(&domain);
        Self { delegate, delegator, authority, caveats, salt, signature: sign(digest).into() }
    }

    pub fn from(principal: &Agent, agent: &Agent, caveats: Vec<Caveat>) -> Self {
        Self::between(principal.address, agent, caveats, |digest| {
            principal.signer.sign_hash_sync(&digest).unwrap().as_bytes().into()
        })
    }

    /// As MetaMask's tools write it: a hex salt, and `args`.
    pub fn shown(&self) -> Value {
        let caveats: Vec<_> = self
            .caveats
            .iter()
            .map(|it| json!({ "enforcer": it.enforcer, "terms": it.terms, "args": it.args }))
            .collect();
        json!({ "delegation": {
            "delegate": self.delegate, "delegator": self.delegator, "authority": self.authority,
            "caveats": caveats, "salt": self.salt, "signature": self.signature,
        } })
    }

    pub async fn revoke(&self, node: &TestNode) {
        node.send(self.delegator, MANAGER, &disableDelegationCall { delegation: self.clone() })
            .await
            .unwrap();
    }
}
