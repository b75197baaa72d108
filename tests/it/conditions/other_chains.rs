//! Local reads of Solana, Sui and Tron, against stand-ins.

use super::*;

fn on(chain: &str, token: &str, threshold: &str) -> Value {
    with(holds(token, threshold), json!({ "chainId": chain }))
}

fn asking(condition: Value, links: &Value) -> Value {
    with(json!({ "conditions": [condition] }), links.clone())
}

/// Chain, token, 1.5 of it in base units, and the field that anchors its receipts.
const ASSETS: [(&str, &str, u64, &str); 6] = [
    ("solana", "native", 1_500_000_000, "slot"),
    ("solana", SOLANA_USDC, 1_500_000, "slot"),
    ("sui", "0x2::sui::SUI", 1_500_000_000, "checkpointSequence"),
    ("sui", SUI_USDC, 1_500_000, "checkpointSequence"),
    ("tron", "native", 1_500_000, "blockHeight"),
    ("tron", TRON_USDT, 1_500_000, "blockHeight"),
];

#[tokio::test]
async fn coins_and_tokens_are_compared_exactly_on_all_three() {
    let (chains, app) = OtherChains::with_app(StoreKind::Embedded).await;
    let alice = app.stranger();
    let (links, mut receipts) = (alice.linked_wallets().await, Vec::new());

    for (chain, token, base_units, anchor) in ASSETS {
        let wallet = &links[format!("{chain}Wallet")];
        for (accounts, expected) in
            [(&[][..], false), (&[base_units - 1], false), (&[base_units - 1, 1], true)]
        {
            chains.set(wallet, token, accounts);
            let signed = receipt(&alice, asking(on(chain, token, "1.5"), &links)).await;
            let result = last_result(&signed);
            assert_eq!(
                (is_met(&signed), &result[anchor]),
                (expected, &json!(chains.state().height)),
                "{chain} {token}"
            );
            receipts.push(signed);
        }
        let question = json!({ "jwksUrl": format!("{}/.well-known/jwks.json", app.url), "jwt": receipts.last().unwrap()["jwt"] });
        assert_eq!(
            tools::node("peers.js", "verifyJwt", &question).await["payload"]["sub"],
            *wallet
        );
    }

    assert_insumer_verify_accepts(&app, &receipts).await;
    assert_eq!(chains.state().tron_api_key.as_deref(), Some("tron-key"));
    let queries = chains.state().sui_queries[..2].to_vec();
    assert_eq!(tools::node("peers.js", "suiSchemaErrors", &queries.into()).await, json!([[], []]));
}

#[tokio::test]
async fn a_failing_or_stalled_node_or_a_test_network_gives_no_verdict() {
    let (chains, app) = OtherChains::with_app(StoreKind::Embedded).await;
    let alice = app.stranger();
    let links = alice.linked_wallets().await;
    let faults: [fn(&OtherChains, bool); 3] = [
        |chains, is_on| chains.state().is_failing = is_on,
        |chains, is_on| chains.state().has_stalled = is_on,
        |chains, is_on| chains.state().is_test_network = is_on,
    ];

    for (chain, token, base_units, _) in ASSETS {
        chains.set(&links[format!("{chain}Wallet")], token, &[base_units]);
        let room = alice.opens(live(asking(on(chain, token, "1"), &links))).await;
        for fault in faults {
            fault(&chains, true);
            alice.reverifies(&room).await.no_verdict();
            fault(&chains, false);
        }
        alice.reverifies(&room).await.ejects(&[]);
    }
}

#[apply(on_both_stores!)]
async fn a_seller_is_ejected_from_a_room_that_spans_chains(store: StoreKind) {
    let (chains, app) = OtherChains::with_app(store).await;
    let [alice, bob] = app.holders().await;
    let (alices, bobs) = (alice.linked_wallets().await, bob.linked_wallets().await);
    for links in [&alices, &bobs] {
        chains.set(&links["solanaWallet"], SOLANA_USDC, &[5_000_000]);
    }
    let conditions = json!({ "conditions": [on("solana", SOLANA_USDC, "5"), holds(USDC, "100")] });
    let room = alice.opens(live(with(conditions, alices))).await;
    bob.joins(&room).await.invalid("solanaWallet");
    app.post("join", &with(bob.join_body(&room).await, bobs.clone())).await.ok();

    chains.set(&bobs["solanaWallet"], SOLANA_USDC, &[]);

    alice.via(&app.replica().await).reverifies(&room).await.ejects(&[&bob]);
}

#[tokio::test]
async fn a_token_that_does_not_exist_is_refused_at_declare() {
    let (_chains, app) = OtherChains::with_app(StoreKind::Embedded).await;
    let alice = app.stranger();
    let links = alice.linked_wallets().await;
    let cases = [
        (on("solana", "11111111111111111111111111111111", "1"), ""),
        (on("sui", "0x2::no::SUCH", "1"), ""),
        (on("tron", "TGkWdpawVNfeset3P6uTBbLaPY7nZVZvXY", "1"), ""),
        (on("sui", "native", "1"), ".contractAddress"),
        (on("sui", "0x2::sui::SUI\") { x }", "1"), ".contractAddress"),
        (on("solana", &USDC.to_string(), "1"), ".contractAddress"),
        (with(on("tron", TRON_USDT, "1"), json!({ "decimals": 18 })), ".decimals"),
        (
            json!({ "type": "nft_ownership", "chainId": "sui", "contractAddress": "0x2::a::B" }),
            ".chainId",
        ),
    ];
    for (condition, field) in cases {
        alice.declares(asking(condition, &links)).await.invalid(&format!("conditions[0]{field}"));
    }
}

#[tokio::test]
async fn a_solana_nft_counts_from_a_verified_collection_or_as_the_very_asset() {
    let (chains, app) = OtherChains::with_app(StoreKind::Embedded).await;
    let alice = app.stranger();
    let links = alice.linked_wallets().await;
    let address = |seed: u8| bs58::encode([seed; 32]).into_string();
    let asset = |id, collection, verified: bool, burnt: bool| {
        json!({
            "id": address(id), "burnt": burnt, "ownership": { "owner": links["solanaWallet"] },
            "grouping": [{ "group_key": "collection", "group_value": address(collection), "verified": verified }],
        })
    };
    let airdropped_fakes = vec![asset(4, 11, false, false); 300];
    let others =
        vec![asset(1, 11, true, false), asset(2, 12, false, false), asset(3, 13, true, true)];
    chains.state().assets = [airdropped_fakes, others].concat();
    let owning = |seed| {
        asking(
            json!({ "type": "nft_ownership", "chainId": "solana", "contractAddress": address(seed) }),
            &links,
        )
    };

    for (seed, expected) in
        [(11, true), (12, false), (13, false), (14, false), (2, true), (3, false)]
    {
        assert_eq!(is_met(&receipt(&alice, owning(seed)).await), expected, "{seed}");
    }

    chains.state().is_failing = true;
    alice.declares(owning(11)).await.no_verdict();
    let without_das = alice.via(&app.replica_with(&[("CHAINS__SOLANA__DAS", "")]).await);
    without_das.declares(owning(11)).await.invalid("conditions[0]").says("DAS");
}
