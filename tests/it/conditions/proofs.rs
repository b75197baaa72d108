//! `proof: "merkle"`, against anvil's state root.

use alloy::primitives::{Bytes, U256};
use anteroom::{
    attest::{EvidenceError, check_proof},
    chain::{ChainSettings, Chains},
    condition::ChainId,
    primitives::Secret,
};

use super::{delegation::*, *};

async fn proven(agent: &Agent, terms: Value) -> Value {
    receipt(agent, with(terms, json!({ "proof": "merkle" }))).await
}

async fn proven_result(agent: &Agent, condition: Value) -> Value {
    last_result(&proven(agent, json!({ "conditions": [condition] })).await).clone()
}

async fn holds_up(app: &TestApp, result: &Value, about: &Agent) -> bool {
    let settings = ChainSettings::new(
        vec![Secret::new(app.chain.url.parse().unwrap())],
        std::time::Duration::MAX,
    );
    let chains =
        Chains::new(&[(ChainId::BASE, settings)].into(), &app.http, &(app.clock.clone() as _));
    match check_proof(chains.evm(ChainId::BASE).unwrap(), result, about.address).await {
        Err(EvidenceError::NodeCannotTell(reason)) => panic!("{reason}"),
        checked => checked.is_ok(),
    }
}

/// The proof verifies, and no longer does with one byte changed, cut short, or the verdict reversed.
async fn assert_proves(app: &TestApp, result: &Value, about: &Agent, subject: Option<&str>) {
    let proof = &result["proof"];
    assert_eq!(
        (&proof["available"], proof["subject"].as_str(), &proof["blockNumber"]),
        (&json!(true), subject, &result["blockNumber"]),
        "{proof}"
    );
    assert!(holds_up(app, result, about).await);

    for path in ["/proof/accountProof", "/proof/storageProof/0/proof"] {
        let Some(nodes) = result.pointer(path).and_then(Value::as_array) else { continue };
        // An empty storage trie is proved by the account alone.
        for (index, node) in nodes.iter().enumerate().filter(|(_, node)| **node != "0x80") {
            let mut bytes = node.as_str().unwrap().parse::<Bytes>().unwrap().to_vec();
            *bytes.last_mut().unwrap() ^= 1;
            let (mut changed, mut cut) = (result.clone(), result.clone());
            changed.pointer_mut(path).unwrap()[index] = json!(Bytes::from(bytes));
            cut.pointer_mut(path).unwrap().as_array_mut().unwrap().truncate(index);
            assert!(
                !holds_up(app, &changed, about).await && !holds_up(app, &cut, about).await,
                "{path}/{index}"
            );
        }
    }
    let is_met = result["met"] == true;
    let reversed =
        with(result.clone(), json!({ "met": !is_met, "failReason": is_met.then_some("revoked") }));
    assert!(!holds_up(app, &reversed, about).await);
}

#[tokio::test]
async fn a_token_balance_is_proved_as_eth_get_proof_gives_it_and_zero_by_absence() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let (crowd, pauper) = (app.crowd(40).await, app.stranger());

    let signed = proven(&crowd[0], terms(json!({}))).await;

    let (result, proof) = (last_result(&signed), &last_result(&signed)["proof"]);
    let from_node: Value = app
        .chain
        .request("eth_getProof", (USDC, [&proof["storageProof"][0]["key"]], "latest"))
        .await
        .unwrap();
    for field in ["accountProof", "storageProof", "storageHash"] {
        assert_eq!(proof[field], from_node[field], "{field}");
    }
    assert_eq!(
        (&proof["mappingSlot"], &proof["storageProof"][0]["value"]),
        (&json!(1), &json!(usdc(100)))
    );
    assert_insumer_verify_accepts(&app, std::slice::from_ref(&signed)).await;
    let absence = proven_result(&pauper, holds(USDC, "100")).await;
    let ratio = json!({ "type": "ratio_to_amount", "chainId": 8453, "contractAddress": USDC, "multiple": "2", "amount": "50" });
    let ratio = proven_result(&crowd[1], ratio).await;
    // The proofs are of their own block, whatever has happened since.
    app.sell_all(&crowd[0]).await;
    assert_proves(&app, result, &crowd[0], None).await;
    assert_proves(&app, &absence, &pauper, None).await;
    assert_proves(&app, &ratio, &crowd[1], None).await;
    assert!(!holds_up(&app, result, &pauper).await);
}

#[tokio::test]
async fn a_coin_balance_and_an_accounts_code_are_proved() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let [rich, unknown, delegated, contract] = [(); 4].map(|()| app.stranger());
    app.chain.give_gas_money(rich.address).await.unwrap();
    app.chain
        .set_code(delegated.address, &[&[0xef, 0x01, 0x00], MARKET.as_slice()].concat())
        .await
        .unwrap();
    app.chain.set_code(contract.address, &tools::test_contract("Echo")).await.unwrap();
    app.chain.mine(1).await;

    for agent in [&rich, &unknown] {
        assert_proves(
            &app,
            &proven_result(agent, holds("native", "10")).await,
            agent,
            Some("account_balance"),
        )
        .await;
    }
    for agent in [&rich, &unknown, &delegated, &contract] {
        for expect in ["none", "eip7702", "contract"] {
            let result = proven_result(
                agent,
                json!({ "type": "account_code", "chainId": 8453, "expect": expect }),
            )
            .await;
            assert_proves(&app, &result, agent, Some("account_code")).await;
        }
    }
}

#[tokio::test]
async fn a_delegation_is_proved_unrevoked_and_then_revoked() {
    let app = TestApp::start(StoreKind::Embedded).await;
    deploy_framework(&app.chain).await;
    let (principal, [alice]) = (app.stranger(), app.holders().await);
    let delegation = Delegation::from(&principal, &alice, vec![]);
    let terms = with(for_agents_of(principal.address), delegation.shown());

    for is_live in [true, false] {
        let signed = proven(&alice, terms.clone()).await;
        assert_eq!(is_met(&signed), is_live);
        assert_proves(&app, last_result(&signed), &alice, Some("delegation_revocation")).await;
        if is_live {
            delegation.revoke(&app.chain).await;
        }
    }
}

#[tokio::test]
async fn a_proof_is_offered_only_where_it_shows_the_value_that_was_judged() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let (alice, pauper) = (app.stranger(), app.stranger());
    let (namespaced, rebasing) =
        (app.chain.install("NamespacedToken").await, app.chain.install("RebasingToken").await);
    for token in [namespaced, rebasing] {
        app.chain
            .send(MARKET, token, &mintCall { to: alice.address, value: U256::from(5) })
            .await
            .unwrap();
    }

    assert_proves(&app, &proven_result(&alice, holds(namespaced, "5")).await, &alice, None).await;

    let nft = json!({ "type": "nft_ownership", "contractAddress": NFT, "chainId": 8453 });
    for (agent, condition, is_met) in [
        (&alice, holds(rebasing, "10"), true),
        (&pauper, holds(rebasing, "10"), false),
        (&alice, nft, false),
    ] {
        let result = proven_result(agent, condition).await;
        assert_eq!(
            (&result["met"], &result["proof"]["available"]),
            (&json!(is_met), &json!(false))
        );
        assert!(result["proof"]["reason"].is_string());
    }
    assert_eq!(last_result(&receipt_for(&alice, &holds(namespaced, "5")).await).get("proof"), None);
}

#[apply(on_both_stores!)]
async fn with_proofs_each_check_counts_twice_and_opening_costs_as_always(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let (alice, bob, carol) =
        (app.payer_with_credits(7).await, app.payer().await, app.payer().await);
    let room = alice.opens(live(json!({ "proof": "merkle" }))).await;
    assert_eq!(app.credits(&alice).await, 6);
    bob.joins(&room).await.ok();
    assert_eq!(app.credits(&alice).await, 4);
    app.chain.take_requests();

    let reverified = alice.reverifies(&room).await.ok();

    assert_eq!(app.chain.take_requests().iter().filter(|it| *it == "eth_getProof").count(), 1);
    for (index, agent) in [&alice, &bob].into_iter().enumerate() {
        assert!(
            holds_up(&app, last_result(&reverified["agents"][index]["attestation"]), agent).await
        );
    }
    let amount = |reply: Reply| reply.quote()["accepts"][0]["amount"].clone();
    assert_eq!(amount(carol.joins(&room).await), "300000");
    assert_eq!(amount(alice.reverifies(&room).await), "600000");
    assert_eq!(amount(alice.declares(terms(json!({ "proof": "merkle" }))).await), "500000");
    alice.declares(terms(json!({ "proof": "zk" }))).await.invalid("proof");
}
