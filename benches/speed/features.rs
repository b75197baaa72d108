//! Every other call, small and large. Joins go through our client, which sends an `Idempotency-Key`.

use alloy::{hex, primitives::eip191_hash_message};
use anteroom::{billing::Usdc, condition::ChainId, room::ChannelId};
use futures_util::future::join_all;

use crate::{measure::*, stage::*, support::*};

const COUNT: usize = 100;

pub async fn run() {
    let node = TestNode::base().await;
    let stage = Stage::embedded(&node.url, &[TAKES_MONEY, SETTLES_ITSELF]).await;
    node.give_gas_money(facilitator_address()).await.unwrap();
    let agents = stage.holders(&node, 64).await;
    stage.grant(&agents).await;
    conditions(&stage, &node, &agents).await;
    wallets(&stage, &node, &agents).await;
    payments(&stage, &node).await;
    for listeners in [10, 100, 1000] {
        events(&stage, &agents, listeners).await;
    }
}

async fn measure(stage: &Stage, name: &str, operation: &impl AsyncFn(usize)) {
    compare([Work::new(name, &[stage.process()], COUNT, operation)]).await;
}

async fn conditions(stage: &Stage, node: &TestNode, agents: &[Agent]) {
    deploy_framework(node).await;
    let principal = stage.service.api.stranger();
    let ten: Vec<_> = (1..=10).map(|it| holds(USDC, &it.to_string())).collect();
    let rooms = [
        ("one condition", json!({})),
        ("ten conditions", json!({ "conditions": ten })),
        ("a delegation", json!({ "agentStanding": { "delegatedBy": [principal.address] } })),
        ("one condition, with Merkle proofs", json!({ "proof": "merkle" })),
        ("ten conditions, with Merkle proofs", json!({ "conditions": ten, "proof": "merkle" })),
    ];
    for (name, more) in rooms {
        let client = |it: usize| {
            let agent = &agents[it % agents.len()];
            let shown = more
                .get("agentStanding")
                .map(|_| Delegation::from(&principal, agent, Vec::new()).shown());
            stage
                .client(agent)
                .showing(shown.and_then(|it| it.as_object().cloned()).unwrap_or_default())
        };
        let rooms = many(Work::total(COUNT), async |it| {
            client(it).declare(terms(more.clone())).await.unwrap().channel_id
        })
        .await;
        measure(stage, &format!("join: {name}"), &async |it| {
            drop(client(it + 1).join(rooms[it]).await.unwrap())
        })
        .await;
    }
}

async fn wallets(stage: &Stage, node: &TestNode, agents: &[Agent]) {
    let api = &stage.service.api;
    measure(stage, "credits: a key", &async |it| {
        _ = stage.client(&agents[it % agents.len()]).credits().await.unwrap()
    })
    .await;
    for (name, owners, is_deployed) in
        [("a Safe of 1", 1, true), ("a Safe of 10, not deployed", 10, false)]
    {
        let safe = Safe::planned(node, owners).await;
        if is_deployed {
            safe.deploy(node).await;
        }
        let prove = async |_| {
            let challenge = api
                .post("challenge", &json!({ "wallet": safe.address, "action": "credits" }))
                .await
                .ok();
            let signature =
                safe.sign_digest(eip191_hash_message(challenge["message"].as_str().unwrap()));
            let signature =
                hex::encode_prefixed(if is_deployed { signature } else { safe.wrap(signature) });
            api.post("credits", &json!({ "wallet": safe.address, "nonce": challenge["nonce"], "signature": signature })).await.ok();
        };
        measure(stage, &format!("credits: {name}"), &prove).await;
    }
}

async fn payments(stage: &Stage, node: &TestNode) {
    let payers = stage.holders(node, 64).await;
    let payer = |it: usize| &payers[it % payers.len()];
    measure(stage, "declare: an x402 quote", &async |it| {
        drop(payer(it).declares(terms(json!({}))).await.quote())
    })
    .await;
    let pay = async |it| {
        drop(
            stage
                .client(payer(it))
                .spending_up_to(Usdc::DOLLAR)
                .declare(terms(json!({})))
                .await
                .unwrap(),
        )
    };
    measure(stage, "declare: quote, payment and settlement", &pay).await;

    let mut transfers = Vec::new();
    for it in 0..Work::total(COUNT) {
        node.give_gas_money(payer(it).address).await.unwrap();
        transfers.push(
            node.pay(payer(it).address, PAY_TO, Usdc::DOLLAR.times(5)).await.unwrap().to_string(),
        );
    }
    let claim = async |it: usize| {
        drop(stage.reader.claim_credits(ChainId::BASE, transfers[it].clone()).await.unwrap())
    };
    measure(stage, "buy-key", &claim).await;
}

async fn events(stage: &Stage, agents: &[Agent], count: usize) {
    let room =
        ChannelId::or_unknown(&agents[0].opens(live(json!({ "entryBudget": 1000 }))).await.channel);
    let listeners = many(count, async |_| stage.reader.events(room, None).await.unwrap()).await;
    let (listeners, guest) = (tokio::sync::Mutex::new(listeners), stage.client(&agents[1]));
    let come_and_go = async |_| {
        guest.join(room).await.unwrap();
        guest.leave(room).await.unwrap();
        let hear_both = async |events: &mut anteroom::client::Events| {
            assert!(
                events.next().await.unwrap().is_some() && events.next().await.unwrap().is_some()
            );
        };
        join_all(listeners.lock().await.iter_mut().map(hear_both)).await;
    };
    let name = format!("a join and a leave, heard by {count}");
    compare([Work::new(name, &[stage.process()], 20, &come_and_go).with_callers(1)]).await;
}
