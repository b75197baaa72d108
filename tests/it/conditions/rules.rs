use sha2::{Digest, Sha256};

use super::*;

fn three_conditions() -> Value {
    json!([holds(USDC, "100"), { "type": "nft_ownership", "contractAddress": NFT, "chainId": 8453 }, holds("native", "1")])
}

#[apply(on_both_stores!)]
async fn either_condition_admits_and_losing_both_ejects(store: StoreKind) {
    let app = TestApp::start(store).await;
    let ([alice], bob) = (app.holders().await, app.stranger());
    let (conditions, rule) =
        (json!(three_conditions().as_array().unwrap()[..2]), json!({ "any": [0, 1] }));
    let declared =
        alice.declares(live(json!({ "conditions": conditions, "rule": rule }))).await.ok();
    let room = Room::of(&declared);
    bob.joins(&room).await.not_met();
    app.chain.mint_nft(bob.address).await.unwrap();

    let joined = bob.joins(&room).await.ok();

    assert_eq!(joined["agents"][1]["attestation"]["attestation"]["pass"], false);
    let replica = app.replica().await;
    for shown in [joined, replica.status(&room).await.ok(), replica.session(&room).await.ok()] {
        assert_eq!(shown["rule"], rule);
    }
    let hashed =
        serde_json_canonicalizer::to_vec(&json!({ "conditions": conditions, "rule": rule }))
            .unwrap();
    assert_eq!(declared["conditionsHash"], format!("0x{:x}", Sha256::digest(hashed)));

    app.chain.transfer_nfts(bob.address, alice.address).await.unwrap();
    app.sell_all(&alice).await;
    alice.via(&replica).reverifies(&room).await.ejects(&[&bob]);
}

#[tokio::test]
async fn rules_nest() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let mut agents = Vec::new();
    for holdings in 0..8 {
        let agent = if holdings & 1 != 0 { app.agent_holding(100).await } else { app.stranger() };
        if holdings & 4 != 0 {
            app.chain.give_gas_money(agent.address).await.unwrap();
        }
        app.chain.mint_nft(if holdings & 2 != 0 { agent.address } else { MARKET }).await.unwrap();
        agents.push(agent);
    }
    let cases = [
        (json!({ "atLeast": 2, "of": [0, 1, 2] }), vec![3, 5, 6, 7]),
        (json!({ "all": [0, { "any": [1, 2] }] }), vec![3, 5, 7]),
        (json!({ "any": [{ "all": [0, 1] }, 2] }), vec![3, 4, 5, 6, 7]),
        (Value::Null, vec![7]),
    ];

    for (rule, admitted) in cases {
        for (holdings, agent) in agents.iter().enumerate() {
            let status = agent
                .declares(json!({ "conditions": three_conditions(), "rule": rule }))
                .await
                .status;
            assert_eq!(
                status,
                if admitted.contains(&holdings) { 200 } else { 403 },
                "{rule}, {holdings:03b}"
            );
        }
    }
}

#[tokio::test]
async fn a_rule_that_cannot_be_meant_is_refused_and_its_fault_is_placed() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let nested =
        |depth| (0..depth).fold(json!({ "any": [0, 1, 2] }), |rule, _| json!({ "all": [rule] }));
    let declare = async |rule| {
        app.stranger().declares(json!({ "conditions": three_conditions(), "rule": rule })).await
    };
    let cases = [
        (json!({ "any": [0, 1] }), "rule", "leaves condition 2 unused"),
        (json!({ "any": [0, 1, 2, 3] }), "rule.any[3]", "no condition 3"),
        (json!({ "any": [0, 1, 2, { "all": [] }] }), "rule.any[3].all", "1 to 32"),
        (json!({ "atLeast": 0, "of": [0, 1, 2] }), "rule.atLeast", "from 1 to 3"),
        (json!({ "atLeast": 4, "of": [0, 1, 2] }), "rule.atLeast", "from 1 to 3"),
        (json!({ "any": [0, 1], "all": [2] }), "rule", "must be a condition's index"),
        (json!({ "or": [0, 1, 2] }), "rule", "must be a condition's index"),
        (json!({ "any": [0, 1, "2"] }), "rule.any[2]", "must be a condition's index"),
        (json!({ "atLeast": 2, "of": [0, 0, 1, 2] }), "rule.of", "twice"),
        (json!({ "all": vec![json!({ "any": [0, 1, 2, 2] }); 26] }), "rule", "over 100"),
        (nested(8), &format!("rule{}", ".all[0]".repeat(8)), "deeper than 8"),
    ];

    for (rule, field, reason) in cases {
        declare(rule).await.invalid(field).says(reason);
    }
    declare(nested(7)).await.not_met();
}
