//! A service that charges, and callers who pay it.

use alloy::{
    hex,
    primitives::{Address, B256, Bytes, U256},
    signers::SignerSync,
    sol,
    sol_types::{SolStruct, eip712_domain},
};
use anteroom::{
    billing::{Audit, Credits, Ledger},
    primitives::Clock,
    sandbox::{MARKET, PAY_TO, USDC},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Agent, Api, Reply, StoreKind, TestApp, TestNode, eventually};

pub const FACILITATOR_KEY: &str =
    "0x5ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2";
pub const TAKES_MONEY: (&str, &str) =
    ("BILLING__PAY_TO", "0x0000000000000000000000000000000000000402");
pub const SETTLES_ITSELF: (&str, &str) = ("BILLING__FACILITATOR_KEY", FACILITATOR_KEY);

sol! {
    struct TransferWithAuthorization {
        address from; address to; uint256 value; uint256 validAfter; uint256 validBefore; bytes32 nonce;
    }
    function transferWithAuthorization(address from, address to, uint256 value, uint256 validAfter, uint256 validBefore, bytes32 nonce, bytes signature);
    function cancelAuthorization(bytes32 nonce);
}

pub fn facilitator_address() -> Address {
    FACILITATOR_KEY.parse::<alloy::signers::local::PrivateKeySigner>().unwrap().address()
}

/// The JSON of a `PAYMENT-SIGNATURE` header.
#[derive(Clone)]
pub struct Payment(pub Value);

impl Payment {
    /// For `offer`, as the official clients would make it, but not yet signed.
    pub fn draft(offer: &Value, from: Address, now_secs: u64) -> Self {
        let authorization = json!({
            "from": from, "to": offer["payTo"], "value": offer["amount"], "validAfter": "0",
            "validBefore": (now_secs + 300).to_string(), "nonce": B256::new(rand::random()),
        });
        Self(
            json!({ "x402Version": 2, "accepted": offer, "payload": { "authorization": authorization } }),
        )
    }

    pub fn authorization(&mut self) -> &mut Value {
        &mut self.0["payload"]["authorization"]
    }

    fn typed(&self) -> TransferWithAuthorization {
        let field = |name: &str| self.0["payload"]["authorization"][name].as_str().unwrap();
        TransferWithAuthorization {
            from: field("from").parse().unwrap(),
            to: field("to").parse().unwrap(),
            value: field("value").parse().unwrap(),
            validAfter: field("validAfter").parse().unwrap(),
            validBefore: field("validBefore").parse().unwrap(),
            nonce: field("nonce").parse().unwrap(),
        }
    }

    pub fn signed_with(mut self, sign: impl FnOnce(B256) -> Vec<u8>) -> Self {
        let domain = eip712_domain! { name: "USD Coin", version: "2", chain_id: 8453, verifying_contract: USDC, };
        let signature = sign(self.typed().eip712_signing_hash(&domain));
        self.0["payload"]["signature"] = hex::encode_prefixed(signature).into();
        self
    }

    pub fn signed_by(self, payer: &Agent) -> Self {
        self.signed_with(|digest| payer.signer.sign_hash_sync(&digest).unwrap().as_bytes().to_vec())
    }

    pub fn header(&self) -> String {
        BASE64_STANDARD.encode(self.0.to_string())
    }

    pub fn settling_call(&self) -> transferWithAuthorizationCall {
        let TransferWithAuthorization { from, to, value, validAfter, validBefore, nonce } =
            self.typed();
        let signature: Bytes = self.0["payload"]["signature"].as_str().unwrap().parse().unwrap();
        transferWithAuthorizationCall { from, to, value, validAfter, validBefore, nonce, signature }
    }

    /// As anyone who has seen the payment can.
    pub async fn submit(&self, chain: &anteroom::sandbox::DevChain) -> B256 {
        chain.send(MARKET, USDC, &self.settling_call()).await.unwrap().transaction_hash
    }

    pub async fn cancel(&self, chain: &TestNode) {
        let TransferWithAuthorization { from, nonce, .. } = self.typed();
        chain.send(from, USDC, &cancelAuthorizationCall { nonce }).await.unwrap();
    }
}

/// A request that has had its quote, and the payment that goes with it.
#[derive(Clone)]
pub struct PaidRequest {
    pub api: Api,
    pub path: &'static str,
    pub body: Value,
    pub payment: Payment,
}

impl PaidRequest {
    pub fn build(&self) -> reqwest::RequestBuilder {
        self.api
            .request(self.path)
            .header("PAYMENT-SIGNATURE", self.payment.header())
            .json(&self.body)
    }

    pub async fn send(&self) -> Reply {
        Reply::to(self.build()).await
    }

    /// The same payment on another request.
    pub fn for_body(&self, path: &'static str, body: Value) -> Self {
        Self { path, body, ..self.clone() }
    }
}

impl Reply {
    pub fn x402_header(&self, name: &str) -> Option<Value> {
        let bytes = BASE64_STANDARD.decode(self.headers.get(name)?).unwrap();
        Some(serde_json::from_slice(&bytes).unwrap())
    }

    /// The `PAYMENT-REQUIRED` of a 402.
    #[track_caller]
    pub fn quote(self) -> Value {
        self.refused(402, "payment_required").x402_header("payment-required").unwrap()
    }

    #[track_caller]
    pub fn pending(self) {
        let reply = self.refused(503, "settlement_pending");
        assert_eq!(reply.x402_header("payment-required"), None);
    }
}

impl TestApp {
    pub async fn charging(store: StoreKind) -> Self {
        Self::charging_with(store, &[]).await
    }

    pub async fn charging_with(store: StoreKind, more: &[(&str, &str)]) -> Self {
        let app = Self::start_with(store, &[&[TAKES_MONEY, SETTLES_ITSELF], more].concat()).await;
        app.chain.give_gas_money(facilitator_address()).await.unwrap();
        app
    }

    pub async fn ledger(&self) -> Ledger {
        Ledger::new(self.store.open(self.clock.clone()).await.unwrap(), self.clock.clone())
    }

    pub async fn grant(&self, agent: &Agent, credits: u64) {
        self.ledger().await.grant(agent.address.into(), Credits(credits), None).await.unwrap();
    }

    pub async fn credits(&self, agent: &Agent) -> u64 {
        let balance =
            self.post("credits", &agent.via(self).signed("credits", json!({})).await).await.ok();
        assert_eq!(balance["held"], 0);
        balance["credits"].as_u64().unwrap()
    }

    /// An agent with 200 USDC: enough to pay and still qualify.
    pub async fn payer(&self) -> Agent {
        self.agent_holding(200).await
    }

    pub async fn payer_with_credits(&self, credits: u64) -> Agent {
        let agent = self.payer().await;
        self.grant(&agent, credits).await;
        agent
    }

    /// Asks for the quote, and signs a payment for it.
    pub async fn quoted(&self, payer: &Agent, path: &'static str, body: Value) -> PaidRequest {
        let quote = payer.api.post(path, &body).await.quote();
        let payment = Payment::draft(&quote["accepts"][0], payer.address, self.clock.now().secs());
        PaidRequest { api: payer.api.clone(), path, body, payment: payment.signed_by(payer) }
    }

    /// What the service has been paid on chain, in cents.
    pub async fn takings(&self) -> u64 {
        let base_units = self.chain.balance_of(USDC, PAY_TO).await.unwrap();
        assert_eq!(base_units % U256::from(10_000), 0);
        base_units.to::<u64>() / 10_000
    }

    /// Waits until no call is open, and checks the books against themselves and the chain.
    pub async fn audit(&self) -> Audit {
        let store = self.store.open(std::sync::Arc::new(EndOfTime)).await.unwrap();
        eventually(async || store.engine().due(1).await.unwrap().is_empty()).await;
        let audit = self.ledger().await.audit().await.unwrap();
        assert_eq!((&audit.faults, audit.held), (&vec![], 0));
        assert!(audit.paid_over_x402 <= u128::from(self.takings().await) * 10_000);
        audit
    }
}

/// By this clock, all work is due.
struct EndOfTime;

impl Clock for EndOfTime {
    fn now(&self) -> anteroom::primitives::Timestamp {
        anteroom::primitives::Timestamp::from_secs(u64::MAX)
    }
}
