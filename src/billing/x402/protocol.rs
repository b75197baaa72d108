//! x402 v2 on the wire: scheme `exact`, with EIP-3009.

use std::time::Duration;

use alloy::primitives::{Address, B256, U256};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use serde_with::{DisplayFromStr, serde_as, skip_serializing_none};

use crate::{
    billing::{
        Usdc,
        usdc::{DOMAIN_NAME, DOMAIN_VERSION, TransferWithAuthorization, UsdcToken},
    },
    chain::WalletSignature,
    primitives::{Invalid, Timestamp, Wallet, json},
};

pub const VERSION: u8 = 2;
pub const SCHEME: &str = "exact";

/// Clients let an authorization last this long, which allows for slow signers and clock skew.
const OFFER_TIMEOUT: Duration = Duration::from_secs(300);
/// Enough for the check and the settlement.
const LEAST_TIME_LEFT: Duration = Duration::from_secs(60);
/// An unknown settlement stays unknown until its authorization lapses, so that has to be soon.
const MOST_TIME_LEFT: Duration = Duration::from_secs(600);

/// The value of any of the three headers.
pub fn encode_header(value: &impl Serialize) -> String {
    BASE64_STANDARD.encode(json::to_vec(value))
}

pub fn decode_header<T: DeserializeOwned>(value: &[u8]) -> Result<T, Invalid> {
    let bytes = BASE64_STANDARD.decode(value).map_err(|_| Invalid::whole("is not base64"))?;
    match json::parse(&bytes)? {
        Value::Object(object) => json::decode(object),
        _ => Err(Invalid::whole("must hold a JSON object")),
    }
}

/// The `PAYMENT-REQUIRED` header.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PaymentRequired {
    pub x402_version: u8,
    pub error: Option<String>,
    pub resource: Resource,
    pub accepts: Vec<Offer>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    pub url: String,
    pub description: String,
    pub mime_type: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Offer {
    pub scheme: String,
    pub network: String,
    /// In base units.
    pub amount: String,
    #[serde(serialize_with = "checksummed")]
    pub asset: Address,
    #[serde(serialize_with = "checksummed")]
    pub pay_to: Address,
    pub max_timeout_seconds: u64,
    pub extra: TokenDomain,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenDomain {
    pub name: String,
    pub version: String,
}

impl Offer {
    pub fn new(token: &UsdcToken, amount: Usdc, pay_to: Wallet) -> Self {
        Self {
            scheme: SCHEME.into(),
            network: token.network(),
            amount: amount.0.to_string(),
            asset: token.address,
            pay_to: pay_to.address(),
            max_timeout_seconds: OFFER_TIMEOUT.as_secs(),
            extra: TokenDomain { name: DOMAIN_NAME.into(), version: DOMAIN_VERSION.into() },
        }
    }
}

fn checksummed<S: serde::Serializer>(address: &Address, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(address)
}

/// The `PAYMENT-SIGNATURE` header. Only the authorization is signed: the rest is an echo.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Payment {
    pub x402_version: u8,
    pub accepted: Offer,
    pub payload: Payload,
}

/// A facilitator would take a `permit2Authorization` in preference, so no other key may be here.
#[serde_as]
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Payload {
    #[serde_as(as = "DisplayFromStr")]
    pub signature: WalletSignature,
    pub authorization: Authorization,
}

#[serde_as]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Authorization {
    pub from: Wallet,
    pub to: Address,
    #[serde(with = "base_units")]
    pub value: Usdc,
    /// In seconds since 1970, as the token compares them with a block's time.
    #[serde_as(as = "DisplayFromStr")]
    pub valid_after: U256,
    #[serde_as(as = "DisplayFromStr")]
    pub valid_before: U256,
    pub nonce: B256,
}

serde_with::serde_conv!(base_units, Usdc, |amount: &Usdc| amount.0.to_string(), |text: String| {
    text.parse().map(Usdc)
});

impl Authorization {
    pub fn lapses_at(&self) -> Timestamp {
        Timestamp::from_secs(self.valid_before.saturating_to())
    }

    /// What the payer signs, under the token's EIP-712 domain.
    pub fn typed(&self) -> TransferWithAuthorization {
        TransferWithAuthorization {
            from: self.from.address(),
            to: self.to,
            value: self.value.base_units(),
            validAfter: self.valid_after,
            validBefore: self.valid_before,
            nonce: self.nonce,
        }
    }
}

impl Payment {
    pub fn from_header(value: &[u8]) -> Result<Self, Invalid> {
        let payment: Self = decode_header(value)?;
        if payment.x402_version != VERSION {
            return Err(Invalid::field("x402Version", "must be 2"));
        }
        Ok(payment)
    }

    /// Why this does not pay for `offer`, which must be built from our own state.
    pub fn fault(&self, offer: &Offer, now: Timestamp) -> Option<&'static str> {
        let authorization = &self.payload.authorization;
        let time_left = authorization.lapses_at().since(now);
        let faults = [
            (self.accepted != *offer, "invalid_payment_requirements"),
            (authorization.to != offer.pay_to, "invalid_exact_evm_payload_recipient_mismatch"),
            (
                authorization.value.0.to_string() != offer.amount,
                "invalid_exact_evm_payload_authorization_value_mismatch",
            ),
            (
                authorization.valid_after >= U256::from(now.secs()),
                "invalid_exact_evm_payload_authorization_valid_after",
            ),
            (
                !(LEAST_TIME_LEFT..=MOST_TIME_LEFT).contains(&time_left),
                "invalid_exact_evm_payload_authorization_valid_before",
            ),
        ];
        faults.into_iter().find_map(|(is_at_fault, reason)| is_at_fault.then_some(reason))
    }
}

/// The `PAYMENT-RESPONSE` header.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PaymentResponse {
    pub success: bool,
    pub error_reason: Option<String>,
    /// Empty if there is none.
    pub transaction: String,
    pub network: String,
    pub payer: String,
}

impl PaymentResponse {
    /// `outcome` is the transaction that paid, or the reason why none did.
    pub fn to(payment: &Payment, outcome: Result<B256, &str>) -> Self {
        Self {
            success: outcome.is_ok(),
            error_reason: outcome.err().map(str::to_owned),
            transaction: outcome.map(|hash| hash.to_string()).unwrap_or_default(),
            network: payment.accepted.network.clone(),
            payer: payment.payload.authorization.from.checksummed(),
        }
    }
}
