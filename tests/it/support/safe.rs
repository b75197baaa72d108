//! Safe 1.4.1, as its makers compiled it.

use alloy::{
    primitives::{Address, Bytes, U256, eip191_hash_message},
    signers::{SignerSync, local::PrivateKeySigner},
    sol,
    sol_types::{SolCall, SolStruct, SolValue, eip712_domain},
};

use super::{MARKET, TestNode, tools};

sol! {
    function setup(address[] owners, uint256 threshold, address to, bytes data, address fallbackHandler, address paymentToken, uint256 payment, address paymentReceiver);
    function createProxyWithNonce(address singleton, bytes initializer, uint256 saltNonce) returns (address);

    struct SafeMessage { bytes message; }
}

pub struct Safe {
    pub address: Address,
    pub owners: Vec<PrivateKeySigner>,
    pub factory: Address,
    pub creation: createProxyWithNonceCall,
}

impl Safe {
    /// Its address is known, and it is not deployed.
    pub async fn planned(node: &TestNode, owner_count: usize) -> Self {
        let deploy = async |path: &str| {
            let code = tools::npm_bytecode(&format!(
                "@safe-global/safe-contracts/build/artifacts/contracts/{path}.json"
            ));
            node.transact(MARKET, None, code).await.unwrap().contract_address.unwrap()
        };
        let mut owners: Vec<_> = (0..owner_count).map(|_| PrivateKeySigner::random()).collect();
        owners.sort_by_key(PrivateKeySigner::address);
        let setup = setupCall {
            owners: owners.iter().map(PrivateKeySigner::address).collect(),
            threshold: U256::from(owner_count),
            to: Address::ZERO,
            data: Bytes::new(),
            fallbackHandler: deploy(
                "handler/CompatibilityFallbackHandler.sol/CompatibilityFallbackHandler",
            )
            .await,
            paymentToken: Address::ZERO,
            payment: U256::ZERO,
            paymentReceiver: Address::ZERO,
        };
        let creation = createProxyWithNonceCall {
            singleton: deploy("Safe.sol/Safe").await,
            initializer: setup.abi_encode().into(),
            saltNonce: U256::ZERO,
        };
        let factory = deploy("proxies/SafeProxyFactory.sol/SafeProxyFactory").await;
        Self { address: node.view(factory, &creation).await.unwrap(), owners, factory, creation }
    }

    pub async fn deploy(&self, node: &TestNode) {
        node.send(MARKET, self.factory, &self.creation).await.unwrap();
    }

    pub fn sign_digest(&self, digest: alloy::primitives::B256) -> Vec<u8> {
        let domain = eip712_domain! { chain_id: 8453, verifying_contract: self.address, };
        let hash = SafeMessage { message: digest.into() }.eip712_signing_hash(&domain);
        self.owners
            .iter()
            .flat_map(|owner| owner.sign_hash_sync(&hash).unwrap().as_bytes())
            .collect()
    }

    pub fn sign(&self, message: &str) -> Vec<u8> {
        self.sign_digest(eip191_hash_message(message))
    }

    pub fn wrap(&self, signature: Vec<u8>) -> Vec<u8> {
        wrapped(self.factory, &self.creation, signature)
    }
}

pub fn wrapped(target: Address, call: &impl SolCall, signature: Vec<u8>) -> Vec<u8> {
    let wrapper =
        (target, Bytes::from(call.abi_encode()), Bytes::from(signature)).abi_encode_params();
    [wrapper, [0x64, 0x92].repeat(16)].concat()
}
