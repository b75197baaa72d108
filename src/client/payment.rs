//! Paying an x402 quote.

use std::time::Duration;

use alloy::{
    primitives::{B256, U256},
    signers::{SignerSync, local::PrivateKeySigner},
    sol_types::SolStruct,
};
use parking_lot::Mutex;

use super::ClientError;
use crate::{
    billing::{
        Usdc,
        usdc::USDC_TOKENS,
        x402::{Authorization, Payload, Payment, PaymentRequired, SCHEME, VERSION},
    },
    chain::name_of,
    condition::ChainId,
    primitives::{Clock, SystemClock, Wallet},
};

/// However long the service would like, an authorization lasts no longer than this.
const LONGEST_VALIDITY: Duration = Duration::from_secs(300);

/// What is left of the spending limit. All that is signed counts, even if the service then says
/// that it took nothing: it holds the signature, and could still use it.
#[derive(Default)]
pub struct Purse(pub Mutex<Usdc>);

impl Purse {
    fn take(&self, price: Usdc) -> Result<(), ClientError> {
        let mut left = self.0.lock();
        left.0 =
            left.0.checked_sub(price.0).ok_or(ClientError::OverLimit { price, left: *left })?;
        Ok(())
    }
}

/// Signs the first offer that is in real USDC, and on `chain` if one is given.
pub fn pay(
    quote: PaymentRequired,
    chain: Option<ChainId>,
    purse: &Purse,
    signer: &PrivateKeySigner,
) -> Result<Payment, ClientError> {
    let offered = quote.accepts.iter().map(|offer| offer.network.clone()).collect();
    let payable =
        quote.accepts.into_iter().filter(|offer| offer.scheme == SCHEME).find_map(|offer| {
            let token = USDC_TOKENS
                .iter()
                .filter(|it| chain.is_none_or(|chain| it.chain() == chain))
                .find(|it| it.network() == offer.network && it.address == offer.asset)?;
            Some((Usdc(offer.amount.parse().ok()?), token, offer))
        });
    let (price, token, accepted) = payable.ok_or(ClientError::NoPayableOffer(offered))?;
    purse.take(price)?;
    tracing::info!(
        "Paying ${price} in USDC on {} from {}…",
        name_of(token.chain()),
        Wallet::from(signer.address())
    );
    let validity = Duration::from_secs(accepted.max_timeout_seconds).min(LONGEST_VALIDITY);
    let authorization = Authorization {
        from: signer.address().into(),
        to: accepted.pay_to,
        value: price,
        valid_after: U256::ZERO,
        valid_before: U256::from((SystemClock.now() + validity).secs()),
        nonce: B256::new(rand::random()),
    };
    let signature =
        signer.sign_hash_sync(&authorization.typed().eip712_signing_hash(&token.domain()))?;
    let payload = Payload { signature: signature.into(), authorization };
    Ok(Payment { x402_version: VERSION, accepted, payload })
}
