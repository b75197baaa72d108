//! What a room can ask: each type of condition, rules, standing, proofs and other chains' wallets.

mod delegation;
mod eas;
mod evm_types;
mod linked_wallets;
mod other_chains;
mod proofs;
mod rules;

use alloy::{primitives::Address, sol};

use crate::support::*;

sol! {
    function setNumber(address wallet, uint256 number);
    function index(address recipient, bytes32 schema, bytes32 uid);
    function setAgent(uint256 id, address owner, address wallet);
    function mint(address to, uint256 value);
}

/// The receipt that an agent gets for these terms, whether they are met or not.
async fn receipt(agent: &Agent, terms: Value) -> Value {
    let reply = agent.declares(with(json!({ "autoStart": true }), terms)).await;
    if reply.status == 403 {
        return reply.not_met();
    }
    agent.api.session(&Room::of(&reply.ok())).await.ok()["agents"][0]["attestation"].clone()
}

async fn receipt_for(agent: &Agent, condition: &Value) -> Value {
    receipt(agent, json!({ "conditions": [condition] })).await
}

fn last_result(receipt: &Value) -> &Value {
    receipt["attestation"]["results"].as_array().unwrap().last().unwrap()
}

fn is_met(receipt: &Value) -> bool {
    last_result(receipt)["met"].as_bool().unwrap()
}

async fn assert_insumer_verify_accepts(app: &TestApp, receipts: &[Value]) {
    let jwks = app.get("/.well-known/jwks.json").await.ok();
    let reports =
        tools::python("verify_receipts.py", &json!({ "jwks": jwks, "receipts": receipts })).await;
    assert_eq!(reports.as_array().unwrap().len(), receipts.len());
    for report in reports.as_array().unwrap() {
        assert_eq!(report["valid"], true, "{report}");
    }
}

/// With a room that `agent` has opened: when the contract has gone, and when the
/// node is down, there is no verdict and nobody is removed.
async fn assert_no_verdict_without(
    node: &TestNode,
    contract: Address,
    agent: &Agent,
    terms: Value,
) {
    let room = agent.opens(live(terms)).await;
    node.fail(Fault::Status(500));
    agent.reverifies(&room).await.no_verdict();
    node.recover();

    let code: alloy::primitives::Bytes =
        node.request("eth_getCode", (contract, "latest")).await.unwrap();
    node.set_code(contract, &[]).await.unwrap();
    node.mine(1).await;
    agent.reverifies(&room).await.no_verdict();
    node.set_code(contract, &code).await.unwrap();
    node.mine(1).await;
    agent.reverifies(&room).await.ejects(&[]);
}

async fn install_registry(node: &TestNode, at: &str) -> Address {
    node.set_code(at.parse().unwrap(), &tools::test_contract("Registry")).await.unwrap();
    node.mine(1).await;
    at.parse().unwrap()
}
