//! Callers. They write their JSON by hand, so that they share no mistakes with the server's types.

use alloy::{
    primitives::Address,
    signers::{SignerSync, local::PrivateKeySigner},
};
use serde_json::{Value, json};

use super::{Reply, http_client, with};

/// One running service.
#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub http: reqwest::Client,
}

#[derive(Debug, Clone)]
pub struct Room {
    pub channel: String,
}

impl Api {
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), http: http_client() }
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::to(self.http.get(format!("{}{path}", self.url))).await
    }

    pub fn request(&self, path: &str) -> reqwest::RequestBuilder {
        self.http.post(format!("{}/api/skyeskiff/{path}", self.url))
    }

    pub async fn post(&self, path: &str, body: &Value) -> Reply {
        Reply::to(self.request(path).json(body)).await
    }

    pub async fn wallet_proof(&self, family: &str, wallet: &Value, more: Value) -> Reply {
        let body = with(json!({ "family": family, "wallet": wallet }), more);
        Reply::to(self.http.post(format!("{}/api/wallet-proof", self.url)).json(&body)).await
    }

    pub async fn status(&self, room: &Room) -> Reply {
        self.get(&format!("/api/skyeskiff/session?channelId={}", room.channel)).await
    }

    pub async fn session_id(&self, room: &Room) -> String {
        self.status(room).await.ok()["sessionId"].as_str().expect("no session yet").to_owned()
    }

    pub async fn read(&self, session_id: &str) -> Reply {
        self.get(&format!("/api/skyeskiff/session?id={session_id}")).await
    }

    pub async fn session(&self, room: &Room) -> Reply {
        self.read(&self.session_id(room).await).await
    }

    pub async fn roster(&self, room: &Room) -> Vec<String> {
        let session = self.session(room).await.ok();
        let agents = session["agents"].as_array().unwrap();
        agents.iter().map(|agent| agent["wallet"].as_str().unwrap().to_owned()).collect()
    }

    pub async fn assert_roster(&self, room: &Room, expected: &[&Agent]) {
        let expected: Vec<_> = expected.iter().map(|agent| agent.wallet.clone()).collect();
        assert_eq!(self.roster(room).await, expected);
    }

    /// An agent that holds nothing.
    pub fn stranger(&self) -> Agent {
        Agent::new(self, PrivateKeySigner::random())
    }
}

#[derive(Clone)]
pub struct Agent {
    pub api: Api,
    pub signer: PrivateKeySigner,
    pub address: Address,
    /// In lower case, as answers give it.
    pub wallet: String,
}

impl Agent {
    pub fn new(api: &Api, signer: PrivateKeySigner) -> Self {
        let address = signer.address();
        Self { api: api.clone(), signer, address, wallet: format!("{address:#x}") }
    }

    /// The same wallet, calling another replica.
    pub fn via(&self, api: &Api) -> Self {
        Self { api: api.clone(), ..self.clone() }
    }

    pub async fn challenge(&self, action: &str) -> Reply {
        self.api.post("challenge", &json!({ "wallet": self.wallet, "action": action })).await
    }

    /// `{ wallet, nonce, signature }`.
    pub fn sign(&self, challenge: &Value) -> Value {
        let message = challenge["message"].as_str().unwrap();
        let signature = self.signer.sign_message_sync(message.as_bytes()).unwrap();
        json!({ "wallet": self.wallet, "nonce": challenge["nonce"], "signature": signature.to_string() })
    }

    /// A body that is ready to send.
    pub async fn signed(&self, action: &str, fields: Value) -> Value {
        with(self.sign(&self.challenge(action).await.ok()), fields)
    }

    pub async fn declares(&self, terms: Value) -> Reply {
        self.api.post("declare", &self.signed("declare", terms).await).await
    }

    pub async fn opens(&self, terms: Value) -> Room {
        Room::of(&self.declares(terms).await.ok())
    }

    pub async fn join_body(&self, room: &Room) -> Value {
        self.signed("join", json!({ "channelId": room.channel })).await
    }

    pub async fn joins(&self, room: &Room) -> Reply {
        self.api.post("join", &self.join_body(room).await).await
    }

    pub async fn reverify_body(&self, room: &Room) -> Value {
        let session = self.api.session_id(room).await;
        self.signed("reverify", json!({ "action": "reverify", "sessionId": session })).await
    }

    pub async fn reverifies(&self, room: &Room) -> Reply {
        self.api.post("session", &self.reverify_body(room).await).await
    }

    pub async fn kicks(&self, room: &Room, member: &Agent) -> Reply {
        let fields = json!({
            "action": "kick",
            "channelId": room.channel,
            "wallet": member.wallet,
            "creatorWallet": self.wallet,
        });
        self.api.post("session", &self.signed("kick", fields).await).await
    }

    pub async fn leaves(&self, room: &Room) -> Reply {
        let fields = json!({ "action": "leave", "channelId": room.channel });
        self.api.post("session", &self.signed("leave", fields).await).await
    }
}

impl Room {
    pub fn of(declared: &Value) -> Self {
        Self { channel: declared["channelId"].as_str().unwrap().to_owned() }
    }
}
