//! The real EAS contracts, with a stand-in for Coinbase's indexer.

use alloy::{
    primitives::{B256, U256, address},
    sol_types::SolValue,
};
use anteroom::primitives::Clock;

use super::*;

const EAS: Address = address!("0x4200000000000000000000000000000000000021");
const INDEXER: &str = "0x2c7eE1E5f416dfF40054c27A62f7B357C4E8619C";
const COINBASE: Address = address!("0x357458739F90461b99789350868CD7CF330Dd7EE");
const VERIFIED_ACCOUNT: &str = "0xf8b05c79f090979bf4a80270aba232dff11a10d9ca55c4f88de95317970f0de9";

sol! {
    struct Data { address recipient; uint64 expirationTime; bool revocable; bytes32 refUID; bytes data; uint256 value; }
    struct Request { bytes32 schema; Data data; }
    struct RevocationData { bytes32 uid; uint256 value; }
    struct Revocation { bytes32 schema; RevocationData data; }

    function register(string schema, address resolver, bool revocable) returns (bytes32);
    function attest(Request request) returns (bytes32);
    function revoke(Revocation request);
}

struct Eas<'a> {
    node: &'a TestNode,
    registry: Address,
    schema: B256,
}

impl<'a> Eas<'a> {
    async fn deploy(node: &'a TestNode) -> Self {
        let artifact = |name| {
            tools::npm_bytecode(&format!(
                "@ethereum-attestation-service/eas-contracts/artifacts/contracts/{name}.sol/{name}.json"
            ))
        };
        let registry = node
            .transact(MARKET, None, artifact("SchemaRegistry"))
            .await
            .unwrap()
            .contract_address
            .unwrap();
        node.deploy_at(EAS, [artifact("EAS").to_vec(), registry.abi_encode()].concat()).await;
        install_registry(node, INDEXER).await;
        let call =
            registerCall { schema: "bool member".into(), resolver: Address::ZERO, revocable: true };
        let schema = node.view(registry, &call).await.unwrap();
        node.send(MARKET, registry, &call).await.unwrap();
        Self { node, registry, schema }
    }

    async fn attest(&self, attester: Address, to: &Agent, expires: u64) -> B256 {
        let data = Data {
            recipient: to.address,
            expirationTime: expires,
            revocable: true,
            refUID: B256::ZERO,
            data: vec![1; 2000].into(),
            value: U256::ZERO,
        };
        let mined = self
            .node
            .send(attester, EAS, &attestCall { request: Request { schema: self.schema, data } })
            .await
            .unwrap();
        let receipt: Value =
            self.node.request("eth_getTransactionReceipt", [mined.transaction_hash]).await.unwrap();
        let uid = receipt["logs"][0]["data"].as_str().unwrap().parse().unwrap();
        self.index(to, uid).await;
        uid
    }

    async fn index(&self, to: &Agent, uid: B256) {
        self.node
            .send(
                MARKET,
                INDEXER.parse().unwrap(),
                &indexCall { recipient: to.address, schema: self.schema, uid },
            )
            .await
            .unwrap();
    }

    fn condition(&self, attester: Option<Address>) -> Value {
        json!({ "type": "eas_attestation", "chainId": 8453, "schemaId": self.schema, "indexer": INDEXER, "attester": attester })
    }
}

#[apply(on_both_stores!)]
async fn a_revoked_attestation_ejects_its_holder_with_a_receipt_that_says_why(store: StoreKind) {
    let app = TestApp::start(store).await;
    let (eas, alice, bob) = (Eas::deploy(&app.chain).await, app.stranger(), app.stranger());
    eas.attest(COINBASE, &alice, 0).await;
    let uid = eas.attest(COINBASE, &bob, 0).await;
    let room = alice.opens(live(json!({ "conditions": [eas.condition(Some(COINBASE))] }))).await;
    bob.joins(&room).await.ok();

    let request =
        Revocation { schema: eas.schema, data: RevocationData { uid, value: U256::ZERO } };
    app.chain.send(COINBASE, EAS, &revokeCall { request }).await.unwrap();

    let answer = alice.reverifies(&room).await.ejects(&[&bob]);
    let receipts = [
        answer["ejectedReceipts"][0]["attestation"].clone(),
        answer["agents"][0]["attestation"].clone(),
    ];
    assert_eq!(last_result(&receipts[0])["failReason"], "revoked");
    assert_insumer_verify_accepts(&app, &receipts).await;
}

#[tokio::test]
async fn only_a_live_attestation_about_this_wallet_by_the_right_attester_counts() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let (eas, [holder, expiring, self_attested, borrower, nobody]) =
        (Eas::deploy(&app.chain).await, [(); 5].map(|()| app.stranger()));
    let holders_uid = eas.attest(COINBASE, &holder, 0).await;
    eas.attest(COINBASE, &expiring, app.clock.now().secs() + 1000).await;
    eas.attest(self_attested.address, &self_attested, 0).await;
    eas.index(&borrower, holders_uid).await;
    let condition = eas.condition(Some(COINBASE));
    assert!(is_met(&receipt_for(&expiring, &condition).await));
    app.chain.request::<Value>("evm_increaseTime", [1000]).await.unwrap();
    app.chain.request::<Value>("evm_mine", json!([])).await.unwrap();

    for (agent, reason) in [
        (&expiring, "expired"),
        (&self_attested, "attester_mismatch"),
        (&borrower, "not_found"),
        (&nobody, "not_found"),
    ] {
        assert_eq!(last_result(&receipt_for(agent, &condition).await)["failReason"], reason);
    }
    assert!(is_met(&receipt_for(&self_attested, &eas.condition(None)).await));
    for contract in [EAS, INDEXER.parse().unwrap()] {
        assert_no_verdict_without(
            &app.chain,
            contract,
            &holder,
            json!({ "conditions": [condition] }),
        )
        .await;
    }
}

#[tokio::test]
async fn a_coinbase_template_stands_for_its_schema_attester_and_indexer() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let (eas, alice) = (Eas::deploy(&app.chain).await, app.stranger());
    // Coinbase's schemas have a resolver that cannot run here, so one is entered by hand: a
    // record's first word is its id, and its second holds the `revocable` flag.
    let eas = Eas { schema: VERIFIED_ACCOUNT.parse().unwrap(), ..eas };
    let record =
        U256::from_be_bytes(alloy::primitives::keccak256((eas.schema, U256::ZERO).abi_encode()).0);
    for (slot, word) in [(record, eas.schema), (record + U256::ONE, B256::from(U256::ONE << 160))] {
        app.chain.request::<Value>("anvil_setStorageAt", (eas.registry, slot, word)).await.unwrap();
    }
    eas.attest(COINBASE, &alice, 0).await;
    let template = |name| json!({ "type": "eas_attestation", "template": name });

    let signed = receipt_for(&alice, &template("coinbase_verified_account")).await;

    let expected = json!({
        "type": "eas_attestation", "chainId": 8453, "schemaId": VERIFIED_ACCOUNT,
        "attester": COINBASE.to_checksum(None), "operator": "valid",
    });
    assert_eq!((is_met(&signed), &last_result(&signed)["evaluatedCondition"]), (true, &expected));
    for other in ["coinbase_verified_country", "coinbase_one"] {
        assert!(!is_met(&receipt_for(&alice, &template(other)).await));
    }
    let bad = [
        (template("coinbase"), "template"),
        (with(template("coinbase_one"), json!({ "schemaId": VERIFIED_ACCOUNT })), "template"),
        (with(template("coinbase_one"), json!({ "chainId": 1 })), "chainId"),
        (with(eas.condition(None), json!({ "indexer": null })), "indexer"),
        (with(eas.condition(None), json!({ "chainId": 56 })), "chainId"),
    ];
    for (condition, field) in bad {
        alice
            .declares(json!({ "conditions": [condition] }))
            .await
            .invalid(&format!("conditions[0].{field}"));
    }
}
