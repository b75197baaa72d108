//! Stand-ins for Solana, Sui and Tron nodes, none of which can run here, built from the published
//! shapes of their answers. They hold balances, and share one clock and one state of health.

use std::{collections::HashMap, sync::Arc};

use alloy::{
    primitives::{Address, U256, keccak256},
    signers::SignerSync,
};
use anteroom::primitives::{Clock, SystemClock, Timestamp, TronAddress};
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use axum::{
    Json, Router,
    extract::{Path, State},
    http::HeaderMap,
    routing::post,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use sui_crypto::SuiSigner;

use super::{Agent, StoreKind, TestApp, serve};

pub const SOLANA_USDC: &str = "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v";
pub const SUI_USDC: &str =
    "0xdba34672e30cb065b1f93e3ab55318768fd6fef66c15942c9f7cb846e2f900e7::usdc::USDC";
pub const TRON_USDT: &str = "TR7NHqjeKQxGTCi8q8ZY4pL8otSzgjLj6t";

#[derive(Default)]
pub struct Ledgers {
    /// By owner and asset. A Solana owner can have several accounts for one mint.
    pub accounts: HashMap<(String, String), Vec<u64>>,
    /// In the form of Solana's Digital Asset Standard.
    pub assets: Vec<Value>,
    pub height: u64,
    pub is_test_network: bool,
    pub has_stalled: bool,
    /// Every balance read fails, in its chain's own way.
    pub is_failing: bool,
    pub sui_queries: Vec<Value>,
    pub tron_api_key: Option<String>,
}

#[derive(Clone, Default)]
pub struct OtherChains(Arc<Mutex<Ledgers>>);

impl OtherChains {
    pub async fn with_app(store: StoreKind) -> (Self, TestApp) {
        let chains = Self::default();
        chains.state().height = 1000;
        let routes = Router::new()
            .route("/solana", post(solana))
            .route("/sui", post(sui))
            .route("/tron/wallet/{method}", post(tron));
        let url = serve(routes.with_state(chains.clone())).await;
        let [solana, sui, tron] = ["solana", "sui", "tron"].map(|chain| format!("{url}/{chain}"));
        let settings = [
            ("CHAINS__SOLANA__RPC", solana.as_str()),
            ("CHAINS__SOLANA__DAS", &solana),
            ("CHAINS__SUI__RPC", &sui),
            ("CHAINS__TRON__RPC", &tron),
            ("CHAINS__TRON__API_KEY", "tron-key"),
        ];
        (chains, TestApp::start_with(store, &settings).await)
    }

    pub fn state(&self) -> MutexGuard<'_, Ledgers> {
        self.0.lock()
    }

    pub fn set(&self, owner: &Value, asset: &str, accounts: &[u64]) {
        let mut state = self.state();
        state.height += 1;
        state.accounts.insert((owner.as_str().unwrap().into(), asset.into()), accounts.into());
    }
}

impl Ledgers {
    fn held(&self, owner: &Value, asset: &str) -> Vec<u64> {
        self.accounts
            .get(&(owner.as_str().unwrap().into(), asset.into()))
            .cloned()
            .unwrap_or_default()
    }

    fn total(&self, owner: &Value, asset: &str) -> u64 {
        self.held(owner, asset).iter().sum()
    }

    fn time(&self) -> Timestamp {
        Timestamp::from_secs(SystemClock.now().secs() - if self.has_stalled { 1000 } else { 0 })
    }

    fn genesis<'a>(&self, mainnet: &'a str) -> &'a str {
        if self.is_test_network { "another" } else { mainnet }
    }
}

async fn solana(State(chains): State<OtherChains>, Json(request): Json<Value>) -> Json<Value> {
    let (state, params) = (chains.state(), &request["params"]);
    let in_context =
        |value: Value| Ok(json!({ "context": { "slot": state.height + 1 }, "value": value }));
    let answer = match request["method"].as_str().unwrap() {
        "getGenesisHash" => {
            Ok(json!(state.genesis("5eykt4UsFv8P8NJdTREpY1vzqKqZKvdpKuc147dw2N9d")))
        }
        "getSlot" => Ok(json!(state.height)),
        "getBlockTime" => Ok(json!(state.time().secs())),
        _ if state.is_failing => Err((-32016, "Minimum context slot has not been reached")),
        "getBalance" if params[1]["minContextSlot"] == state.height => {
            in_context(json!(state.total(&params[0], "native")))
        }
        "getTokenAccountsByOwner" if params[1]["mint"] != SOLANA_USDC => {
            Err((-32602, "Invalid param: could not find mint"))
        }
        "getTokenAccountsByOwner" if params[2]["encoding"] == "jsonParsed" => {
            let account = |amount: &u64| {
                let amount =
                    json!({ "amount": amount.to_string(), "decimals": 6, "uiAmount": 1e9 });
                json!({ "account": { "data": { "program": "spl-token", "parsed": { "info": { "tokenAmount": amount } } } } })
            };
            in_context(state.held(&params[0], SOLANA_USDC).iter().map(account).collect())
        }
        "getTokenSupply" => in_context(json!({ "amount": "1", "decimals": 6 })),
        // Like a lax index, it also lists burnt assets and unverified groupings.
        "searchAssets" => {
            let fits = |it: &&Value| {
                it["ownership"]["owner"] == params["ownerAddress"]
                    && it["grouping"][0]["group_value"] == params["grouping"][1]
            };
            let [page, limit] = ["page", "limit"].map(|it| params[it].as_u64().unwrap() as usize);
            let items = state.assets.iter().filter(fits).skip((page - 1) * limit).take(limit);
            Ok(json!({ "page": page, "items": items.collect::<Vec<_>>() }))
        }
        "getAsset" => state
            .assets
            .iter()
            .find(|it| it["id"] == params["id"])
            .cloned()
            .ok_or((-32000, "Database Error: RecordNotFound Error: Asset Not Found")),
        _ => Err((-32601, "Method not found")),
    };
    Json(match answer {
        Ok(result) => json!({ "jsonrpc": "2.0", "id": 1, "result": result }),
        Err((code, message)) => {
            json!({ "jsonrpc": "2.0", "id": 1, "error": { "code": code, "message": message } })
        }
    })
}

async fn sui(State(chains): State<OtherChains>, Json(request): Json<Value>) -> Json<Value> {
    let (mut state, variables) = (chains.state(), &request["variables"]);
    state.sui_queries.push(request["query"].clone());
    let Some(coin) = variables["coin"].as_str() else {
        let checkpoint = json!({ "sequenceNumber": state.height, "digest": "9Digest", "timestamp": state.time() });
        let genesis = state.genesis("4btiuiMPvEENsttpZC7CZ53DruC3MAgfznDbASZ7DR6S");
        return Json(json!({ "data": { "chainIdentifier": genesis, "checkpoint": checkpoint } }));
    };
    if state.is_failing || variables["at"] != state.height {
        return Json(
            json!({ "data": { "address": null, "coinMetadata": null }, "errors": [{ "message": "Timed out" }] }),
        );
    }
    let decimals =
        [("0x2::sui::SUI", 9), (SUI_USDC, 6)].into_iter().find(|(known, _)| *known == coin);
    let total = Some(state.total(&variables["owner"], coin)).filter(|total| *total > 0);
    let balance = json!({ "totalBalance": total.map(|total| total.to_string()) });
    let metadata = decimals.map(|(_, decimals)| json!({ "decimals": decimals }));
    Json(json!({ "data": { "address": { "balance": balance }, "coinMetadata": metadata } }))
}

async fn tron(
    State(chains): State<OtherChains>,
    Path(method): Path<String>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Json<Value> {
    let mut state = chains.state();
    state.tron_api_key = headers.get("TRON-PRO-API-KEY").map(|key| key.to_str().unwrap().into());
    Json(match method.as_str() {
        "getblockbynum" => {
            json!({ "blockID": state.genesis("00000000000000001ebf88508a03865c71d452e25f4d51194196a1d22b6653dc") })
        }
        "getnowblock" => {
            let header = json!({ "raw_data": { "number": state.height, "timestamp": state.time().millis() } });
            json!({ "blockID": format!("{:064x}", state.height), "block_header": header })
        }
        _ if state.is_failing || request["visible"] != true => {
            json!({ "Error": "class java.lang.NullPointerException : null" })
        }
        "getaccount" => match state.total(&request["address"], "native") {
            0 => json!({}),
            sun => json!({ "address": request["address"], "balance": sun }),
        },
        _ if request["contract_address"] != TRON_USDT => {
            json!({ "result": { "code": "CONTRACT_VALIDATE_ERROR", "message": "" } })
        }
        _ => {
            let word = match request["function_selector"].as_str().unwrap() {
                "decimals()" => 6,
                "balanceOf(address)" => {
                    let owner =
                        Address::from_word(request["parameter"].as_str().unwrap().parse().unwrap());
                    state.total(&json!(TronAddress(owner)), TRON_USDT)
                }
                other => panic!("{other}"),
            };
            json!({ "result": { "result": true }, "constant_result": [format!("{:064x}", U256::from(word))], "transaction": { "ret": [{}] } })
        }
    })
}

impl Agent {
    /// The fields that link a Solana, a Sui and a Tron wallet, all made from this agent's key.
    pub async fn linked_wallets(&self) -> Value {
        let seed = self.signer.to_bytes().0;
        let (solana, sui) = (
            Ed25519KeyPair::from_seed_unchecked(&seed).unwrap(),
            sui_crypto::ed25519::Ed25519PrivateKey::new(seed),
        );
        let mut fields = json!({
            "solanaWallet": bs58::encode(solana.public_key()).into_string(),
            "suiWallet": sui.public_key().derive_address().to_string(),
            "tronWallet": TronAddress(self.address),
        });
        for family in ["solana", "sui", "tron"] {
            let field = format!("{family}Wallet");
            let challenge = self
                .api
                .wallet_proof(family, &fields[&field], json!({ "action": "challenge" }))
                .await
                .ok();
            let text = challenge["message"].as_str().unwrap();
            let signature = match family {
                "solana" => BASE64_STANDARD.encode(solana.sign(text.as_bytes())),
                "sui" => sui
                    .sign_personal_message(&sui_sdk_types::PersonalMessage(text.as_bytes().into()))
                    .unwrap()
                    .to_base64(),
                _ => self
                    .signer
                    .sign_hash_sync(&keccak256(format!(
                        "\x19TRON Signed Message:\n{}{text}",
                        text.len()
                    )))
                    .unwrap()
                    .to_string(),
            };
            let proof = json!({ "action": "prove", "challengeId": challenge["challengeId"], "signature": signature });
            fields["walletProofs"][&field] =
                self.api.wallet_proof(family, &fields[&field], proof).await.ok()["proofToken"]
                    .clone();
        }
        fields
    }
}
