//! `agentStanding`, with MetaMask's real DelegationManager and enforcers.

use alloy::{
    hex,
    primitives::{B256, Bytes, U256, address},
    sol_types::{SolCall, SolValue},
};
use anteroom::primitives::Clock;

use super::{evm_types::AGENT_REGISTRY, *};
use crate::support::delegation::*;

fn window(after: u64, before: u64) -> Caveat {
    let terms = [u128::from(after).to_be_bytes(), u128::from(before).to_be_bytes()].concat().into();
    Caveat { enforcer: TIMESTAMP_ENFORCER, terms, args: Bytes::new() }
}

pub fn for_agents_of(principal: Address) -> Value {
    live(json!({ "agentStanding": { "delegatedBy": [principal] } }))
}

async fn joins_with(agent: &Agent, room: &Room, shown: Value) -> Reply {
    agent.api.post("join", &with(agent.join_body(room).await, shown)).await
}

async fn start(store: StoreKind) -> (TestApp, Agent, [Agent; 2]) {
    let app = TestApp::start(store).await;
    deploy_framework(&app.chain).await;
    let (principal, agents) = (app.stranger(), app.holders().await);
    (app, principal, agents)
}

#[apply(on_both_stores!)]
async fn a_revoked_delegation_ejects_its_agent_with_a_receipt_that_says_why(store: StoreKind) {
    let (app, principal, [alice, bob]) = start(store).await;
    let (alices, bobs) =
        (Delegation::from(&principal, &alice, vec![]), Delegation::from(&principal, &bob, vec![]));
    let room = alice.opens(with(for_agents_of(principal.address), alices.shown())).await;
    let joined = joins_with(&bob, &room, bobs.shown()).await;

    bobs.revoke(&app.chain).await;

    // On a replica, which has to find the delegations in the store.
    let reverified = alice.via(&app.replica().await).reverifies(&room).await;
    for seen in [&joined, &reverified, &app.status(&room).await] {
        assert!(
            ![&alices, &bobs]
                .iter()
                .any(|it| seen.text.contains(&hex::encode(&it.signature[..32])))
        );
    }
    let answer = reverified.ejects(&[&bob]);
    assert_eq!(answer["agentStanding"], json!({ "delegatedBy": [principal.wallet] }));
    let receipts = [
        answer["ejectedReceipts"][0]["attestation"].clone(),
        answer["agents"][0]["attestation"].clone(),
    ];
    let (result, hash) = (
        last_result(&receipts[0]),
        app.chain.view(MANAGER, &getDelegationHashCall { delegation: bobs.clone() }).await.unwrap(),
    );
    let expected = json!({
        "type": "erc7710_delegation", "chainId": 8453, "delegationManager": MANAGER, "domainVersion": "1",
        "frameworkVersion": "1.3.0", "delegationHash": hash, "delegator": principal.wallet, "delegate": bob.wallet,
        "wallet": bob.wallet, "authority": "root", "expectedDelegator": principal.wallet, "signatureType": "eoa",
        "caveatCoverage": "full", "caveatCount": "0", "unevaluatedCaveats": "0", "operator": "authorized_by_principal",
    });
    assert_eq!(result["evaluatedCondition"].to_string(), expected.to_string());
    assert_eq!(
        (&result["failReason"], &result["label"]),
        (&json!("revoked"), &json!("Acts for a principal this room accepts"))
    );
    let time = |field: &str| {
        receipts[1]["attestation"][field]
            .as_str()
            .unwrap()
            .parse::<anteroom::primitives::Timestamp>()
            .unwrap()
    };
    assert_eq!(time("expiresAt").since(time("attestedAt")).as_secs(), 300);
    assert_insumer_verify_accepts(&app, &receipts).await;

    app.chain
        .send(principal.address, MANAGER, &enableDelegationCall { delegation: bobs.clone() })
        .await
        .unwrap();
    joins_with(&bob, &room, bobs.shown()).await.ok();
    let domain = app.chain.view(MANAGER, &getDomainHashCall {}).await.unwrap();
    assert_eq!(
        domain.to_string(),
        "0x8d2d5589afbd2ea476a0a77bdd1af10f0e7813283ad1771e85826f47e7c0a53f"
    );
}

#[tokio::test]
async fn each_fault_of_a_delegation_has_its_reason() {
    let (app, principal, [alice, bob]) = start(StoreKind::Embedded).await;
    let now = app.clock.now().secs();
    let from = |caveats| Delegation::from(&principal, &alice, caveats);
    let mut v_of_zero_or_one = from(vec![]);
    v_of_zero_or_one.signature =
        [&v_of_zero_or_one.signature[..64], &[v_of_zero_or_one.signature[64] - 27]].concat().into();
    let cases = [
        (Delegation::from(&principal, &bob, vec![]), "delegate_mismatch"),
        (Delegation::from(&bob, &alice, vec![]), "principal_mismatch"),
        (Delegation { salt: U256::ZERO, ..from(vec![]) }, "invalid_signature"),
        (v_of_zero_or_one, "invalid_signature"),
        (Delegation { signature: vec![1; 224].into(), ..from(vec![]) }, "delegator_not_deployed"),
        (from(vec![Caveat { enforcer: MARKET, ..window(0, 0) }]), "unknown_caveat_enforcer"),
        (from(vec![window(now + 500, 0)]), "outside_time_window"),
        (from(vec![window(0, 0), window(0, now - 500)]), "outside_time_window"),
    ];

    for (delegation, reason) in cases {
        let condition = json!({ "type": "erc7710_delegation", "chainId": 8453, "expectedDelegator": principal.wallet });
        let signed = receipt_for(&alice, &with(condition, delegation.shown())).await;
        assert_eq!((is_met(&signed), &last_result(&signed)["failReason"]), (false, &json!(reason)));
    }
    let terms = with(for_agents_of(principal.address), from(vec![]).shown());
    assert_no_verdict_without(&app.chain, MANAGER, &alice, terms).await;
}

#[tokio::test]
async fn a_time_window_holds_exactly_when_the_real_enforcer_says_so() {
    let (app, principal, [alice, _]) = start(StoreKind::Embedded).await;
    let now = app.clock.now().secs() + 100;
    app.chain.request::<Value>("evm_mine", [now]).await.unwrap();
    let mut verdicts = Vec::new();

    for caveat in [window(now - 1, now + 1), window(now, 0), window(0, now), window(0, 0)] {
        let hook = beforeHookCall {
            terms: caveat.terms.clone(),
            args: Bytes::new(),
            mode: B256::ZERO,
            execution: Bytes::new(),
            hash: B256::ZERO,
            delegator: MARKET,
            redeemer: MARKET,
        };
        let shown = Delegation::from(&principal, &alice, vec![caveat]).shown();
        let ours = is_met(&receipt(&alice, with(for_agents_of(principal.address), shown)).await);
        assert_eq!(ours, app.chain.view(TIMESTAMP_ENFORCER, &hook).await.is_ok());
        verdicts.push(ours);
    }

    assert_eq!(verdicts, [true, false, false, true]);
}

#[tokio::test]
async fn the_five_caveats_are_reported_unless_the_agent_keeps_them_private() {
    let (app, principal, [alice, _]) = start(StoreKind::Embedded).await;
    let terms =
        tools::node("peers.js", "caveatTerms", &json!({ "token": USDC, "targets": [NFT, MARKET] }))
            .await;
    let enforcers = [
        TIMESTAMP_ENFORCER,
        address!("0xf100b0819427117EcF76Ed94B358B1A5b5C6D2Fc"),
        address!("0xF71af580b9c3078fbc2BBF16FbB8EEd82b330320"),
        address!("0x7F20f61b1f09b08D970938F6fa563634d65c4EeB"),
        address!("0x04658B29F6b82ed55274221a06Fc97D318E25416"),
    ];
    let caveat = |(index, enforcer): (usize, Address)| Caveat {
        enforcer,
        terms: terms[index].as_str().unwrap().parse().unwrap(),
        args: Bytes::new(),
    };
    let delegation = Delegation::from(
        &principal,
        &alice,
        enforcers.into_iter().enumerate().map(caveat).collect(),
    );
    let declared = with(for_agents_of(principal.address), delegation.shown());

    let (open, private) = (
        receipt(&alice, declared.clone()).await,
        receipt(&alice, with(declared, json!({ "shareLimits": false }))).await,
    );

    let limits = json!([
        { "type": "timestamp", "after": "1", "before": "4000000000" },
        { "type": "erc20_transfer_amount", "token": USDC, "maxAmount": "5000000" },
        { "type": "native_transfer_amount", "maxAmount": "7" },
        { "type": "allowed_targets", "targets": [NFT, MARKET] },
        { "type": "limited_calls", "maxCalls": "3" },
    ]);
    let (open, private) = (last_result(&open), last_result(&private));
    assert_eq!((&open["met"], &open["declaredLimits"]), (&json!(true), &limits));
    assert_eq!(
        (private.get("declaredLimits"), &private["conditionHash"]),
        (None, &open["conditionHash"])
    );
    assert_eq!(open["evaluatedCondition"]["unevaluatedCaveats"], "4");

    // The enforcers themselves read the same limits out of these terms.
    let readings = [
        ("TimestampEnforcer", (1_u128, 4_000_000_000_u128).abi_encode_params()),
        ("ERC20TransferAmountEnforcer", (USDC, usdc(5)).abi_encode_params()),
        ("NativeTokenTransferAmountEnforcer", U256::from(7).abi_encode()),
        ("AllowedTargetsEnforcer", vec![NFT, MARKET].abi_encode()),
        ("LimitedCallsEnforcer", U256::from(3).abi_encode()),
    ];
    for (Caveat { enforcer, terms, .. }, (name, limit)) in
        delegation.caveats.into_iter().zip(readings)
    {
        let code = tools::node("peers.js", "metamaskBytecode", &json!([name])).await;
        app.chain.deploy_at(enforcer, hex::decode(code[0].as_str().unwrap()).unwrap()).await;
        let call =
            json!({ "to": enforcer, "data": Bytes::from(getTermsInfoCall { terms }.abi_encode()) });
        let read: Bytes = app.chain.request("eth_call", (call, "latest")).await.unwrap();
        assert_eq!(read, limit, "{name}");
    }
}

#[tokio::test]
async fn a_safe_can_be_the_principal_once_it_exists() {
    let (app, _, [alice, _]) = start(StoreKind::Embedded).await;
    let safe = Safe::planned(&app.chain, 2).await;
    let by_safe =
        Delegation::between(safe.address, &alice, vec![], |digest| safe.sign_digest(digest));
    let result = async |delegation: &Delegation| {
        last_result(&receipt(&alice, with(for_agents_of(safe.address), delegation.shown())).await)
            .clone()
    };
    assert_eq!(result(&by_safe).await["failReason"], "delegator_not_deployed");

    safe.deploy(&app.chain).await;

    let accepted = result(&by_safe).await;
    assert_eq!(
        (&accepted["met"], &accepted["evaluatedCondition"]["signatureType"]),
        (&json!(true), &json!("erc1271"))
    );
    assert_eq!(
        result(&Delegation { salt: U256::ZERO, ..by_safe }).await["failReason"],
        "invalid_signature"
    );
}

#[apply(on_both_stores!)]
async fn standing_is_always_required_and_what_needs_no_check_is_refused_without_one(
    store: StoreKind,
) {
    let (app, principal, [alice, bob]) = start(store).await;
    let registry = install_registry(&app.chain, AGENT_REGISTRY).await;
    let register = async |id: u64, agent: &Agent| {
        app.chain
            .send(
                MARKET,
                registry,
                &setAgentCall { id: U256::from(id), owner: agent.address, wallet: Address::ZERO },
            )
            .await
            .unwrap()
    };
    let both = json!({ "agentStanding": { "delegatedBy": [MARKET, principal.address], "registeredAgent": true }, "rule": { "any": [0] } });
    let shown_by = |agent, id| {
        with(Delegation::from(&principal, agent, vec![]).shown(), json!({ "agentId": id }))
    };
    register(1, &alice).await;
    let room = alice.opens(with(live(both), shown_by(&alice, "1"))).await;
    let edited = |edit: &dyn Fn(&mut Value)| {
        let mut shown = shown_by(&bob, "2");
        edit(&mut shown);
        shown
    };
    let bad = [
        (edited(&|it| it["delegation"] = Value::Null), "delegation"),
        (edited(&|it| it["agentId"] = Value::Null), "agentId"),
        (edited(&|it| it["delegationManager"] = json!(MARKET)), "delegationManager"),
        (edited(&|it| it["delegation"]["authority"] = json!(B256::ZERO)), "delegation.authority"),
        (edited(&|it| it["delegation"]["salt"] = "pepper".into()), "delegation.salt"),
        (
            edited(&|it| {
                it["delegation"]["caveats"] =
                    json!([{ "enforcer": TIMESTAMP_ENFORCER, "terms": "0x01" }])
            }),
            "delegation.caveats[0].terms",
        ),
    ];
    app.chain.take_requests();

    for (shown, field) in bad {
        joins_with(&bob, &room, shown).await.invalid(field);
    }
    let from_a_stranger = with(shown_by(&bob, "2"), Delegation::from(&alice, &bob, vec![]).shown());
    joins_with(&bob, &room, from_a_stranger).await.refused(403, "principal_not_accepted");
    assert_eq!(app.chain.take_requests(), [""; 0]);

    joins_with(&bob, &room, shown_by(&bob, "1")).await.not_met();
    register(2, &bob).await;
    joins_with(&bob, &room, shown_by(&bob, "2")).await.ok();
    register(2, &alice).await;
    alice.reverifies(&room).await.ejects(&[&bob]);
}

#[tokio::test]
async fn a_declare_whose_standing_cannot_be_meant_is_refused() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let (alice, principal) = (app.stranger(), app.stranger());
    let cases = [
        (json!({ "agentStanding": {} }), "agentStanding"),
        (json!({ "agentStanding": { "delegatedBy": [] } }), "agentStanding.delegatedBy"),
        (
            json!({ "agentStanding": { "delegatedBy": vec![MARKET; 21] } }),
            "agentStanding.delegatedBy",
        ),
        (json!({ "agentStanding": { "delegateBy": [MARKET] } }), "agentStanding.delegateBy"),
        (
            json!({ "agentStanding": { "registeredAgent": true }, "conditions": vec![holds(USDC, "1"); 10] }),
            "conditions",
        ),
        (json!({ "agentStanding": { "registeredAgent": true } }), "agentId"),
        (json!({ "agentId": "1" }), "agentId"),
        (Delegation::from(&principal, &alice, vec![]).shown(), "delegation"),
    ];
    for (fields, field) in cases {
        alice.declares(terms(fields)).await.invalid(field);
    }
}

#[tokio::test]
async fn insumerapi_gets_the_delegation_and_must_answer_about_that_one() {
    let (upstream, app) = Upstream::with_app(StoreKind::Embedded).await;
    let (alice, principal) = (app.stranger(), app.stranger());
    let delegation = Delegation::from(&principal, &alice, vec![]);
    let more = json!({ "shareLimits": false, "proof": "merkle", "agentId": "7", "agentStanding": { "delegatedBy": [principal.wallet], "registeredAgent": true } });
    let declared = with(live(more), delegation.shown());

    let room = alice.opens(declared.clone()).await;

    let asked = upstream.world().requests[0].clone();
    assert_eq!((&asked["declaredLimits"], &asked["proof"]), (&json!("omit"), &json!("merkle")));
    assert_eq!(asked["conditions"][1]["delegation"]["salt"], delegation.salt.to_string());
    fn result(draft: &mut Value, index: usize) -> &mut Value {
        &mut draft["attestation"]["results"][index]
    }
    let lies: [fn(&mut Value); 4] = [
        |it| result(it, 1)["evaluatedCondition"]["delegationHash"] = json!(B256::ZERO),
        |it| result(it, 1)["evaluatedCondition"]["wallet"] = json!(MARKET),
        |it| result(it, 1)["declaredLimits"] = json!([]),
        |it| result(it, 2)["evaluatedCondition"]["id"] = "8".into(),
    ];
    for lie in lies {
        upstream.world().behaviour = Behaviour::Lies(lie);
        alice.declares(declared.clone()).await.no_verdict();
    }
    upstream.world().behaviour = Behaviour::Fails(400, r#"{"error":"bad signature 0x5ec2e7"}"#);
    assert!(!alice.reverifies(&room).await.invalid("conditions").text.contains("5ec2e7"));
}
