//! Met, not met and no verdict, for the types that take one or two plain reads.

use alloy::primitives::U256;

use super::*;

pub const AGENT_REGISTRY: &str = "0x8004A169FB4a3325136EB29fA0ceB6D2e539a432";

/// `holder` meets the condition, and each of `others` does not.
async fn check(
    app: &TestApp,
    node: &TestNode,
    contract: Address,
    condition: Value,
    holder: &Agent,
    others: &[&Agent],
) {
    let mut receipts = vec![receipt_for(holder, &condition).await];
    for other in others {
        receipts.push(receipt_for(other, &condition).await);
    }
    assert!(
        receipts.iter().map(is_met).eq((0..receipts.len()).map(|index| index == 0)),
        "{condition}"
    );
    assert_insumer_verify_accepts(app, &receipts).await;
    assert_no_verdict_without(node, contract, holder, json!({ "conditions": [condition] })).await;
}

async fn set_number(node: &TestNode, registry: Address, agent: &Agent, number: u64) {
    node.send(
        MARKET,
        registry,
        &setNumberCall { wallet: agent.address, number: U256::from(number) },
    )
    .await
    .unwrap();
}

#[tokio::test]
async fn ratio_to_amount_multiplies_exactly() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let (enough, short) = (app.stranger(), app.stranger());
    app.chain.mint_usdc(enough.address, U256::from(300_001)).await.unwrap();
    app.chain.mint_usdc(short.address, U256::from(300_000)).await.unwrap();
    let condition = json!({
        "type": "ratio_to_amount", "chainId": 8453, "contractAddress": USDC, "multiple": "3.000001", "amount": "0.1",
    });

    check(&app, &app.chain, USDC, condition, &enough, &[&short]).await;
}

#[tokio::test]
async fn ratio_to_supply_is_exact_and_an_empty_supply_admits_nobody() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let (quarter, less) = (app.agent_holding(250).await, app.agent_holding(249).await);
    app.agent_holding(501).await;
    let of = |token, fraction| json!({ "type": "ratio_to_supply", "chainId": 8453, "contractAddress": token, "minFraction": fraction });

    check(&app, &app.chain, USDC, of(USDC, "0.25"), &quarter, &[&less]).await;

    assert!(!is_met(
        &receipt_for(&quarter, &of(app.chain.install("RebasingToken").await, "1")).await
    ));
    quarter
        .declares(json!({ "conditions": [of(USDC, "25")] }))
        .await
        .invalid("conditions[0].minFraction");
}

#[tokio::test]
async fn a_view_call_is_met_by_true_alone_and_a_revert_is_a_no() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let (registry, [yes, no, reverts]) =
        (app.chain.install("Registry").await, [(); 3].map(|()| app.stranger()));
    set_number(&app.chain, registry, &yes, 200_000).await;
    set_number(&app.chain, registry, &no, 2).await;
    let calling = |selector| json!({ "type": "evm_view_call", "chainId": 8453, "contractAddress": registry, "selector": selector });

    check(&app, &app.chain, registry, calling("isHuman(address)"), &yes, &[&no, &reverts]).await;

    assert!(!is_met(&receipt_for(&no, &calling("getScore(address)")).await));
    for selector in [
        "isHuman",
        "isHuman(uint256)",
        "(address)",
        "1a(address)",
        "is Human(address)",
        "0xf72c436f",
    ] {
        yes.declares(json!({ "conditions": [calling(selector)] }))
            .await
            .invalid("conditions[0].selector");
    }
}

#[tokio::test]
async fn farcaster_and_gitcoin_are_read_on_optimism() {
    let optimism = TestNode::start(10, &[]).await;
    let app = TestApp::start_with(StoreKind::Embedded, &[("CHAINS__10__RPC", &optimism.url)]).await;
    let [high, low, unknown] = [(); 3].map(|()| app.stranger());
    let ids = install_registry(&optimism, "0x00000000Fc6c5F01Fc30151999387Bb99A9f489b").await;
    let decoder = install_registry(&optimism, "0x5558D441779Eca04A329BcD6b47830D2C6607769").await;
    set_number(&optimism, ids, &high, 7).await;
    set_number(&optimism, decoder, &high, 200_000).await;
    set_number(&optimism, decoder, &low, 199_999).await;
    let template = |name| json!({ "type": "eas_attestation", "template": name });

    check(&app, &optimism, ids, json!({ "type": "farcaster_id" }), &high, &[&unknown]).await;
    check(&app, &optimism, decoder, template("gitcoin_passport_score"), &high, &[&low, &unknown])
        .await;
    check(&app, &optimism, decoder, template("gitcoin_passport_active"), &low, &[&unknown]).await;

    let room =
        high.opens(live(json!({ "conditions": [template("gitcoin_passport_score")] }))).await;
    let always_reverts = [0x5f, 0x5f, 0xfd];
    optimism.set_code(decoder, &always_reverts).await.unwrap();
    optimism.mine(1).await;
    high.reverifies(&room).await.no_verdict();

    let signed = receipt_for(&high, &json!({ "type": "farcaster_id" })).await;
    assert_eq!(
        last_result(&signed)["evaluatedCondition"],
        json!({ "type": "farcaster_id", "operator": "registered" })
    );
}

#[tokio::test]
async fn an_agent_id_counts_for_its_owner_and_for_its_bound_wallet() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let standing = json!({ "agentStanding": { "registeredAgent": true }, "agentId": "1" });
    app.stranger().declares(terms(standing)).await.invalid("agentStanding").says("no contract");
    let (registry, [owner, bound, other]) =
        (install_registry(&app.chain, AGENT_REGISTRY).await, [(); 3].map(|()| app.stranger()));
    app.chain
        .send(
            MARKET,
            registry,
            &setAgentCall { id: U256::ZERO, owner: owner.address, wallet: bound.address },
        )
        .await
        .unwrap();
    let agent = |id| json!({ "type": "erc8004_agent", "chainId": 8453, "agentId": id });

    check(&app, &app.chain, registry, agent("0"), &owner, &[&other]).await;

    assert_eq!(last_result(&receipt_for(&owner, &agent("0")).await)["matchedVia"], "owner");
    assert_eq!(last_result(&receipt_for(&bound, &agent("0")).await)["matchedVia"], "agent_wallet");
    assert!(!is_met(&receipt_for(&owner, &agent("404")).await));
    for id in ["", "0x1", "-1", "1_0"] {
        owner.declares(json!({ "conditions": [agent(id)] })).await.invalid("conditions[0].agentId");
    }
}

#[tokio::test]
async fn an_nft_or_an_accounts_code_gives_no_verdict_without_a_node() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let alice = app.stranger();
    app.chain.mint_nft(alice.address).await.unwrap();
    let nft = json!({ "type": "nft_ownership", "contractAddress": NFT, "chainId": 8453 });
    check(&app, &app.chain, NFT, nft, &alice, &[&app.stranger()]).await;

    app.chain.fail(Fault::NullResult);
    alice.declares(json!({ "conditions": [{ "type": "account_code", "chainId": 8453, "expect": "none" }] })).await.no_verdict();
}

#[tokio::test]
async fn every_example_in_the_manual_is_a_condition_that_parses() {
    let manual = std::fs::read_to_string(tools::root().join("docs/conditions.md")).unwrap();
    let blocks = manual.split("```json\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let examples =
        blocks.flat_map(|block| anteroom::primitives::json::parse_many(block.as_bytes()).unwrap());
    let mut kinds = std::collections::BTreeSet::new();

    for example in examples.filter(|example| example["type"].is_string()) {
        let condition =
            anteroom::condition::Condition::new(example.as_object().unwrap().clone()).unwrap();
        kinds.insert(condition.parsed().unwrap_or_else(|fault| panic!("{example}: {fault}")).kind);
    }

    assert_eq!(kinds.len(), 10);
}
