//! A real anvil behind a proxy that counts requests, and can fail, lag or hold an answer back.

use std::{ops::Deref, sync::Arc};

use alloy::{
    primitives::{Address, B256, U256, keccak256},
    sol_types::SolValue,
};
use anteroom::sandbox::{Anvil, DevChain, USDC};
use axum::{
    Json, Router,
    extract::State,
    http::{StatusCode, Uri},
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{http_client, random_address, serve, tools};

/// Stands in the endpoint's URL as a provider's API key would.
pub const RPC_KEY: &str = "rpc-key-5ecret";

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    Status(u16),
    /// A JSON-RPC error inside HTTP 200, which quotes the URL as some providers do.
    RateLimited,
    NotJson,
    NullResult,
    /// Serves all but `eth_call`.
    NoCalls,
    /// Gives this block as the latest.
    StuckAt(u64),
}

pub struct TestNode {
    /// The proxy's.
    pub url: String,
    chain: DevChain,
    proxy: Arc<Proxy>,
    _anvil: Anvil,
}

struct Proxy {
    anvil: String,
    http: reqwest::Client,
    fault: Mutex<Option<Fault>>,
    methods: Mutex<Vec<String>>,
    stall: Mutex<Stall>,
    delay: Mutex<std::time::Duration>,
    /// For the next request that has this text in it.
    hold: Mutex<Option<(String, Held)>>,
}

/// Until when requests go unanswered.
#[derive(Default, Clone, Copy)]
pub struct Stall(Option<tokio::time::Instant>);

impl Stall {
    pub fn of(time: std::time::Duration) -> Self {
        Self(Some(tokio::time::Instant::now() + time))
    }

    pub async fn wait(self) {
        futures_util::future::OptionFuture::from(self.0.map(tokio::time::sleep_until)).await;
    }
}

/// An answer that has been read and is being kept from the service.
pub struct Hold {
    reached: oneshot::Receiver<()>,
    release: oneshot::Sender<()>,
}

pub struct Held {
    reached: oneshot::Sender<()>,
    released: oneshot::Receiver<()>,
}

impl Hold {
    pub fn new() -> (Self, Held) {
        let ((reach, reached), (release, released)) = (oneshot::channel(), oneshot::channel());
        (Self { reached, release }, Held { reached: reach, released })
    }

    /// Starts `slow`, runs `meanwhile` once it is stuck here, and then lets it finish.
    pub async fn during<T>(self, slow: impl Future<Output = T>, meanwhile: impl Future) -> T {
        let interfere = async {
            self.reached.await.unwrap();
            meanwhile.await;
            self.release.send(()).unwrap();
        };
        let both = async { tokio::join!(slow, interfere).0 };
        let patience = std::time::Duration::from_secs(60);
        tokio::time::timeout(patience, both).await.expect("the call never reached the hold")
    }
}

impl Held {
    pub async fn wait(self) {
        self.reached.send(()).ok();
        self.released.await.ok();
    }
}

impl TestNode {
    pub async fn base() -> Self {
        Self::start(8453, &[]).await
    }

    pub async fn start(chain_id: u64, options: &[&str]) -> Self {
        let program = tools::installed(".tools/bin/anvil");
        let options = [&["--accounts=1"], options].concat();
        let anvil = Anvil::start(&program, chain_id, &options).await.unwrap();
        let chain = DevChain::connect(anvil.url.clone()).unwrap();
        chain.install_tokens(USDC).await.unwrap();
        let proxy = Arc::new(Proxy {
            anvil: anvil.url.to_string(),
            http: http_client(),
            fault: Mutex::default(),
            methods: Mutex::default(),
            stall: Mutex::default(),
            delay: Mutex::default(),
            hold: Mutex::default(),
        });
        let url = serve(Router::new().fallback(forward).with_state(proxy.clone())).await;
        let node = Self { url: format!("{url}/{RPC_KEY}"), chain, proxy, _anvil: anvil };
        node.mine(1).await;
        node
    }

    /// Puts a contract of `tests/contracts` at a new address.
    pub async fn install(&self, name: &str) -> Address {
        let address = random_address();
        self.set_code(address, &tools::test_contract(name)).await.unwrap();
        self.mine(1).await;
        address
    }

    /// Deploys a contract, and copies its code to the address that it has on the real chain.
    pub async fn deploy_at(&self, address: Address, creation_code: Vec<u8>) {
        let deployed =
            self.transact(anteroom::sandbox::MARKET, None, creation_code.into()).await.unwrap();
        let code: alloy::primitives::Bytes =
            self.request("eth_getCode", (deployed.contract_address, "latest")).await.unwrap();
        self.set_code(address, &code).await.unwrap();
        self.mine(1).await;
    }

    /// Quicker than minting, for crowds. It shows from the next block on.
    pub async fn set_usdc_balance(&self, owner: Address, value: U256) {
        let slot = keccak256((owner, U256::ONE).abi_encode());
        self.request::<Value>("anvil_setStorageAt", (USDC, slot, B256::from(value))).await.unwrap();
    }

    pub async fn mine(&self, blocks: u64) {
        self.chain.mine(blocks).await.unwrap();
    }

    pub async fn height(&self) -> u64 {
        self.request::<alloy::primitives::U64>("eth_blockNumber", json!([])).await.unwrap().to()
    }

    pub fn fail(&self, fault: Fault) {
        *self.proxy.fault.lock() = Some(fault);
    }

    /// A request still reaches the chain.
    pub fn stall(&self, time: std::time::Duration) {
        *self.proxy.stall.lock() = Stall::of(time);
    }

    /// As if it were that far away.
    pub fn delay(&self, time: std::time::Duration) {
        *self.proxy.delay.lock() = time;
    }

    pub fn recover(&self) {
        *self.proxy.fault.lock() = None;
    }

    pub fn hold_next(&self, method: &str) -> Hold {
        self.hold_next_with(json!(method).to_string())
    }

    pub fn hold_next_naming(&self, contract: Address) -> Hold {
        self.hold_next_with(alloy::hex::encode(contract))
    }

    fn hold_next_with(&self, text: String) -> Hold {
        let (hold, held) = Hold::new();
        *self.proxy.hold.lock() = Some((text, held));
        hold
    }

    /// The methods that the service has called since this was last asked.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.proxy.methods.lock())
    }
}

impl Deref for TestNode {
    type Target = DevChain;

    fn deref(&self) -> &DevChain {
        &self.chain
    }
}

async fn forward(
    State(proxy): State<Arc<Proxy>>,
    uri: Uri,
    Json(mut request): Json<Value>,
) -> Response {
    let method = request["method"].as_str().unwrap().to_owned();
    proxy.methods.lock().push(method.clone());
    let fault = *proxy.fault.lock();
    let answer = |field: &str, value: Value| {
        Json(json!({ "jsonrpc": "2.0", "id": 1, field: value })).into_response()
    };
    match fault {
        Some(Fault::Status(status)) => {
            return StatusCode::from_u16(status).unwrap().into_response();
        }
        Some(Fault::RateLimited) => {
            return answer(
                "error",
                json!({ "code": -32005, "message": format!("slow down, {uri}") }),
            );
        }
        Some(Fault::NotJson) => return "<html>Bad gateway</html>".into_response(),
        Some(Fault::NullResult) => return answer("result", Value::Null),
        Some(Fault::StuckAt(block)) if request["params"][0] == "latest" => {
            request["params"][0] = format!("{block:#x}").into();
        }
        Some(Fault::NoCalls) if method == "eth_call" => {
            return StatusCode::TOO_MANY_REQUESTS.into_response();
        }
        Some(Fault::StuckAt(_) | Fault::NoCalls) | None => {}
    }
    let reply = proxy.http.post(&proxy.anvil).json(&request).send().await.unwrap();
    let reply = reply.bytes().await.unwrap();
    let (stall, delay) = (*proxy.stall.lock(), *proxy.delay.lock());
    stall.wait().await;
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    let hold =
        proxy.hold.lock().take_if(|(wanted, _)| request.to_string().contains(wanted.as_str()));
    if let Some((_, held)) = hold {
        held.wait().await;
    }
    reply.into_response()
}
