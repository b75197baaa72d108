//! `@x402/fetch` and Python's `x402`, as they come.

use alloy::primitives::{Address, U256};

use crate::support::*;

const POLYGON_USDC: &str = "0x3c499c542cEF5E3811e1192ce70d8cC03d5c3359";
const ARBITRUM_USDC: &str = "0xaf88d065e77c8cC2239327C5EDb3A432268e5831";

#[derive(Clone, Copy)]
enum Client {
    JavaScript,
    Python,
}

impl Client {
    async fn pays(self, agent: &Agent, chain_id: u64, path: &str, body: Value) -> Value {
        let call = json!({
            "url": format!("{}/api/skyeskiff/{path}", agent.api.url), "body": body,
            "key": agent.signer.to_bytes(), "network": format!("eip155:{chain_id}"),
        });
        let answer = match self {
            Self::JavaScript => tools::node("peers.js", "pay", &call).await,
            Self::Python => tools::python("pay.py", &call).await,
        };
        assert_eq!(
            (&answer["status"], &answer["settlement"]["success"]),
            (&json!(200), &json!(true)),
            "{answer:.600}"
        );
        answer["body"].clone()
    }
}

async fn cents(node: &TestNode, token: Address, owner: Address) -> U256 {
    let (cents, rest) = node.balance_of(token, owner).await.unwrap().div_rem(U256::from(10_000));
    assert_eq!(rest, 0);
    cents
}

async fn both_clients_pay_the_specs_prices(app: &TestApp, api: &Api) {
    for client in [Client::JavaScript, Client::Python] {
        let (alice, bob, takings) =
            (app.payer().await.via(api), app.payer().await.via(api), app.takings().await);
        let balances = async || {
            (
                cents(&app.chain, USDC, alice.address).await.to(),
                cents(&app.chain, USDC, bob.address).await.to(),
            )
        };

        let room = Room::of(
            &client
                .pays(&alice, 8453, "declare", alice.signed("declare", terms(json!({}))).await)
                .await,
        );
        assert_eq!(balances().await, (19_950, 20_000));
        client.pays(&bob, 8453, "join", bob.join_body(&room).await).await;
        assert_eq!(balances().await, (19_950, 19_985));
        client.pays(&alice, 8453, "session", alice.reverify_body(&room).await).await;
        assert_eq!(balances().await, (19_920, 19_985));

        assert_eq!(app.takings().await - takings, 95);
    }
    assert_eq!(app.audit().await.paid_over_x402, 1_900_000);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn they_pay_through_our_own_settlement() {
    let app = TestApp::charging(StoreKind::Embedded).await;
    both_clients_pay_the_specs_prices(&app, &app).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn they_pay_through_the_official_facilitator() {
    let app = TestApp::charging(StoreKind::Redis).await;
    let mut command = with_tools("node");
    command
        .arg(tools::installed("tests/tools/facilitator.js"))
        .args([FACILITATOR_KEY, &format!("8453={}", app.chain.url)]);
    let facilitator = Running::start(&mut command).await;

    let service = app
        .replica_with(&[
            ("BILLING__FACILITATOR_KEY", ""),
            ("BILLING__FACILITATOR", &facilitator.api.url),
        ])
        .await;

    both_clients_pay_the_specs_prices(&app, &service).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn they_pay_on_polygon_and_arbitrum_too() {
    let app = TestApp::charging(StoreKind::Embedded).await;
    for (id, token, client) in
        [(137, POLYGON_USDC, Client::JavaScript), (42161, ARBITRUM_USDC, Client::Python)]
    {
        let (node, token) = (TestNode::start(id, &[]).await, token.parse().unwrap());
        let alice = app
            .payer()
            .await
            .via(&app.replica_with(&[(&format!("CHAINS__{id}__RPC"), &node.url)]).await);
        node.install_tokens(token).await.unwrap();
        node.give_gas_money(facilitator_address()).await.unwrap();
        alloy::sol!(function mint(address to, uint256 value););
        node.send(MARKET, token, &mintCall { to: alice.address, value: usdc(1) }).await.unwrap();

        client.pays(&alice, id, "declare", alice.signed("declare", terms(json!({}))).await).await;

        assert_eq!(cents(&node, token, PAY_TO).await, 50);
    }
}
