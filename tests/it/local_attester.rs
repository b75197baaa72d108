//! The local attester: what it reads, from whom, and what it makes of a contract that misbehaves.

use alloy::{
    primitives::{Address, U256},
    sol,
};
use anteroom::chain::EVM_CHAINS;

use crate::support::*;

sol! {
    function treat(address owner, uint8 mood);
    function treatAll(uint8 mood);
}

const REVERT: u8 = 1;
const BURN_GAS: u8 = 2;
const SHORT_ANSWER: u8 = 3;
const HUGE_ANSWER: u8 = 4;

async fn start() -> TestApp {
    TestApp::start(StoreKind::Embedded).await
}

async fn meets(agent: &Agent, condition: Value) -> bool {
    let reply = agent.declares(json!({ "conditions": [condition] })).await;
    assert!(matches!(reply.status, 200 | 403), "{}", reply.text);
    reply.status == 200
}

async fn set_mood(app: &TestApp, token: Address, agent: &Agent, mood: u8) {
    app.chain.send(MARKET, token, &treatCall { owner: agent.address, mood }).await.unwrap();
}

#[tokio::test]
async fn a_token_threshold_is_compared_exactly() {
    let app = start().await;
    let agent = app.stranger();
    app.chain.mint_usdc(agent.address, U256::from(9_007_199_254_740_993_u64)).await.unwrap();
    let cases = [
        ("9007199254.740993", true),
        ("9007199254.7409930", true),
        ("9007199254.7409929999", true),
        ("9007199254.7409930001", false),
        ("9007199254.740994", false),
    ];
    for (threshold, expected) in cases {
        assert_eq!(meets(&agent, holds(USDC, threshold)).await, expected, "{threshold}");
    }
    assert!(!meets(&app.stranger(), holds(USDC, "0.0000004")).await);
}

#[tokio::test]
async fn the_native_coin_has_18_decimals() {
    let app = start().await;
    let agent = app.stranger();
    app.chain.give_gas_money(agent.address).await.unwrap();
    app.chain.mine(1).await;

    assert!(meets(&agent, holds("native", "10")).await);
    assert!(!meets(&agent, holds("native", "10.000000000000000001")).await);
}

#[tokio::test]
async fn decimals_is_only_a_cross_check() {
    let app = start().await;
    let [agent] = app.holders().await;
    let claiming = |decimals| json!({ "conditions": [with(holds(USDC, "100"), json!({ "decimals": decimals }))] });

    agent.declares(claiming(6)).await.ok();
    agent.declares(claiming(18)).await.invalid("conditions[0].decimals").says("has 6 decimals");
}

#[tokio::test]
async fn an_nft_holder_is_ejected_once_the_nft_has_gone() {
    let app = start().await;
    let (alice, bob) = (app.stranger(), app.stranger());
    app.chain.mint_nft(alice.address).await.unwrap();
    let condition = json!({ "type": "nft_ownership", "contractAddress": NFT, "chainId": 8453 });
    let room = alice.opens(live(json!({ "conditions": [condition] }))).await;
    bob.joins(&room).await.not_met();

    app.chain.transfer_nfts(alice.address, bob.address).await.unwrap();

    bob.joins(&room).await.ok();
    bob.reverifies(&room).await.ejects(&[&alice]);
}

#[tokio::test]
async fn account_code_tells_keys_delegated_keys_and_contracts_apart() {
    let app = start().await;
    let (key, delegated, contract, target) =
        (app.stranger(), app.stranger(), app.stranger(), random_address());
    app.chain
        .set_code(delegated.address, &[&[0xef, 0x01, 0x00], target.as_slice()].concat())
        .await
        .unwrap();
    app.chain.set_code(contract.address, &tools::test_contract("Echo")).await.unwrap();
    app.chain.mine(1).await;
    let expects = |fields| with(json!({ "type": "account_code", "chainId": 8453 }), fields);
    let cases = [
        (json!({ "expect": "none" }), [true, false, false]),
        (json!({ "expect": "eip7702" }), [false, true, false]),
        (
            json!({ "expect": "eip7702", "delegate": target.to_checksum(None) }),
            [false, true, false],
        ),
        (json!({ "expect": "eip7702", "delegate": MARKET }), [false, false, false]),
        (json!({ "expect": "contract" }), [false, false, true]),
    ];

    for (fields, expected) in cases {
        for (agent, expected) in [&key, &delegated, &contract].into_iter().zip(expected) {
            assert_eq!(meets(agent, expects(fields.clone())).await, expected, "{fields}");
        }
    }
    let misplaced = expects(json!({ "expect": "none", "delegate": target }));
    key.declares(json!({ "conditions": [misplaced] })).await.invalid("conditions[0].delegate");
}

#[tokio::test]
async fn each_of_the_31_chains_can_be_read_and_only_tempo_has_no_coin() {
    let app = start().await;
    let [agent] = app.holders().await;
    for chain in &EVM_CHAINS {
        app.chain.request::<Value>("anvil_setChainId", [chain.id]).await.unwrap();
        app.chain.mine(1).await;
        let key = |key| format!("CHAINS__{}__{key}", chain.id);
        let agent = agent.via(&app.replica_with(&[(&key("RPC"), &app.chain.url)]).await);
        let on_chain = |token| json!({ "conditions": [with(holds(token, "100"), json!({ "chainId": chain.id }))] });

        agent.declares(on_chain(USDC.to_string())).await.ok();

        let native = agent.declares(on_chain("native".into())).await;
        assert_eq!(native.status, if chain.name == "Tempo" { 400 } else { 403 }, "{}", chain.name);
    }
}

#[tokio::test]
async fn a_reverify_costs_two_requests_for_each_chain_and_needs_them_all() {
    let polygon = TestNode::start(137, &[]).await;
    let app = TestApp::start_with(StoreKind::Embedded, &[("CHAINS__137__RPC", &polygon.url)]).await;
    let crowd = app.crowd(40).await;
    for agent in &crowd {
        polygon.set_usdc_balance(agent.address, usdc(5)).await;
    }
    polygon.mine(1).await;
    let on_polygon = with(holds(USDC, "5"), json!({ "chainId": 137 }));
    let room = crowd[0].opens(live(json!({ "capacity": 40, "conditions": [holds(USDC, "100"), holds(USDC, "1"), on_polygon] }))).await;
    for agent in &crowd[1..] {
        app.post("join?receipts=false", &agent.join_body(&room).await).await.ok();
    }
    app.sell_all(&crowd[7]).await;

    polygon.fail(Fault::Status(502));
    crowd[0].reverifies(&room).await.no_verdict().says("Polygon");
    polygon.recover();
    let _earlier = (app.chain.take_requests(), polygon.take_requests());
    crowd[0].reverifies(&room).await.ejects(&[&crowd[7]]);

    for mut requests in [app.chain.take_requests(), polygon.take_requests()] {
        requests.retain(|method| method != "eth_chainId");
        assert_eq!(requests, ["eth_getBlockByNumber", "eth_call"]);
    }
}

#[tokio::test]
async fn thousands_of_reads_come_back_in_order_from_a_few_requests() {
    use anteroom::{
        chain::{ChainSettings, Chains, DEFAULT_MAX_HEAD_AGE},
        condition::{ChainId, Read},
        primitives::{Clock, Secret, SystemClock},
    };
    let node = TestNode::base().await;
    let owners: Vec<_> = (0..2000).map(|_| random_address()).collect();
    let held = |index: usize| U256::from(if index.is_multiple_of(97) { index + 1 } else { 0 });
    for (index, owner) in owners.iter().enumerate().step_by(97) {
        node.set_usdc_balance(*owner, held(index)).await;
    }
    node.mine(1).await;
    let settings =
        ChainSettings::new(vec![Secret::new(node.url.parse().unwrap())], DEFAULT_MAX_HEAD_AGE);
    let clock: std::sync::Arc<dyn Clock> = std::sync::Arc::new(SystemClock);
    let chains = Chains::new(&[(ChainId::BASE, settings)].into(), &http_client(), &clock);
    sol!(function balanceOf(address owner););
    let reads: Vec<_> =
        owners.iter().map(|owner| Read::call(USDC, &balanceOfCall { owner: *owner })).collect();

    let reads = &reads;
    let readings = chains
        .evm(ChainId::BASE)
        .unwrap()
        .at_head(|node| async move { node.read_all(reads).await })
        .await
        .unwrap();

    assert!(readings.iter().map(|it| it.word()).eq((0..2000).map(|index| Some(held(index)))));
    assert_eq!(node.take_requests().iter().filter(|method| *method == "eth_call").count(), 4);
}

#[tokio::test]
async fn a_member_cannot_escape_by_being_unreadable() {
    let app = start().await;
    let token = app.chain.install("AwkwardToken").await;
    let (room, [alice, reverts, burns, mumbles, shouts]) =
        app.room_of(live(json!({ "conditions": [holds(token, "1000")] }))).await;
    for (agent, mood) in
        [(&reverts, REVERT), (&burns, BURN_GAS), (&mumbles, SHORT_ANSWER), (&shouts, HUGE_ANSWER)]
    {
        set_mood(&app, token, agent, mood).await;
    }

    alice.reverifies(&room).await.ejects(&[&reverts, &burns, &mumbles]);

    // Alone in its batch, it is told from a broken contract all the same.
    reverts.joins(&room).await.not_met();
}

#[tokio::test]
async fn reads_that_burn_their_gas_do_not_starve_the_others() {
    let app = start().await;
    let token = app.chain.install("AwkwardToken").await;
    let (room, agents) =
        app.room_of::<45>(live(json!({ "capacity": 45, "conditions": [holds(token, "1")] }))).await;
    // Together they burn more than one call may use.
    for agent in &agents[5..] {
        set_mood(&app, token, agent, BURN_GAS).await;
    }

    agents[0].reverifies(&room).await.ejects(&agents[5..].iter().collect::<Vec<_>>());
}

#[tokio::test]
async fn a_contract_that_answers_for_nobody_gives_no_verdict() {
    let app = start().await;
    let token = app.chain.install("AwkwardToken").await;
    let (room, [alice, bob]) =
        app.room_of(live(json!({ "conditions": [holds(token, "1")] }))).await;

    for mood in [REVERT, BURN_GAS, SHORT_ANSWER] {
        app.chain.send(MARKET, token, &treatAllCall { mood }).await.unwrap();
        alice.reverifies(&room).await.no_verdict().says("does not answer balanceOf(address)");
        app.stranger().joins(&room).await.no_verdict();
    }
    app.chain.set_code(token, &[]).await.unwrap();
    app.chain.mine(1).await;
    alice.reverifies(&room).await.no_verdict().says("there is no contract");

    app.assert_roster(&room, &[&alice, &bob]).await;
}

#[tokio::test]
async fn a_condition_that_names_no_token_is_refused_at_declare() {
    let app = start().await;
    let naming = |token| json!({ "conditions": [holds(token, "1")] });

    app.stranger()
        .declares(naming(random_address()))
        .await
        .invalid("conditions[0]")
        .says("there is no contract");
    app.stranger()
        .declares(naming(NFT))
        .await
        .invalid("conditions[0]")
        .says("does not answer decimals()");
}

#[tokio::test]
async fn an_endpoint_that_fails_gives_way_and_is_tried_again_later() {
    let app = start().await;
    let [agent] = app.holders().await;
    let broken = TestNode::base().await;
    broken.fail(Fault::Status(500));
    let endpoints = format!("{},{}", broken.url, app.chain.url);
    let agent = agent.via(&app.replica_with(&[("CHAINS__8453__RPC", &endpoints)]).await);

    agent.declares(terms(json!({}))).await.ok();
    assert!(!broken.take_requests().is_empty());

    agent.declares(terms(json!({}))).await.ok();
    assert!(!broken.take_requests().contains(&"eth_getBlockByNumber".into()));

    // On its own chain the agent holds nothing, which shows who answered.
    broken.recover();
    app.clock.advance_secs(15);
    agent.declares(terms(json!({}))).await.not_met();
}

#[tokio::test]
async fn an_endpoint_of_another_chain_or_with_a_stale_head_is_not_believed() {
    let app = start().await;
    let agent = app.stranger();
    let another_chain = TestNode::start(1, &[]).await;
    let stalled = TestNode::start(8453, &["--timestamp=1700000000"]).await;

    for liar in [another_chain, stalled] {
        liar.mint_usdc(agent.address, usdc(100)).await.unwrap();
        let through = async |endpoints: &str| {
            let settings =
                [("CHAINS__8453__RPC", endpoints), ("CHAINS__8453__MAX_HEAD_AGE_SEC", "")];
            agent.via(&app.replica_with(&settings).await).declares(terms(json!({}))).await
        };

        through(&liar.url).await.no_verdict();
        through(&format!("{},{}", liar.url, app.chain.url)).await.not_met();
    }
}

#[tokio::test]
async fn an_endpoint_that_changes_its_chain_is_caught_at_once() {
    let app = start().await;
    let (room, [alice]) = app.room_of(live(json!({}))).await;

    app.chain.request::<Value>("anvil_setChainId", [1]).await.unwrap();
    app.sell_all(&alice).await;

    alice.reverifies(&room).await.no_verdict();
}
