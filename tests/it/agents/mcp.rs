use super::*;

#[tokio::test]
async fn the_official_client_opens_joins_and_reverifies_a_paid_room_until_its_limit() {
    let sandbox = Sandbox::start().await;
    let told = exits_with(0, sandbox.command("node").arg("mcp_story.js")).await;
    let [tools, joined, reverified, stopped, with_receipt, heard, misspelt]: [Value; 7] =
        serde_json::from_str(&told).unwrap();

    let actions = ["declare", "join", "kick", "leave", "pass", "reverify", "show", "watch"]
        .map(|it| format!("room_{it}"));
    assert_eq!(
        tools,
        json!([&["credits_balance".into(), "credits_claim".into()], &actions[..]].concat())
    );
    let [alice, bob] = ["alice", "bob"].map(|name| sandbox.wallet(name, "address"));
    for (answer, left) in [(&joined, "0.35"), (&reverified, "0.05")] {
        let members = &answer["members"];
        assert_eq!(
            json!([members[0]["wallet"], members[1]["wallet"], members[1]["fresh"]]),
            json!([alice, bob, true])
        );
        assert!(
            answer["dollarsLeftToSpend"] == left && answer.to_string().len() < 1000,
            "{answer}"
        );
    }
    assert_eq!(
        (&stopped["isError"], &stopped["error"]["code"]),
        (&json!(true), &json!("over_spending_limit"))
    );
    assert!(with_receipt["receipt"]["pqJwt"].is_string());
    assert_eq!(heard["events"].as_array().unwrap().last().unwrap()["event"], "reverified");
    assert!(misspelt.to_string().contains("unknown field `max_spend`"), "{misspelt}");
    let chain =
        anteroom::sandbox::chain_of(&sandbox.process.api.url.parse().unwrap()).await.unwrap();
    assert_eq!(chain.usdc_of(PAY_TO.into()).await.unwrap().to_string(), "0.95");
}
