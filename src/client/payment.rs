//! Paying an x402 quote.

use std::time::Duration;

use alloy::{
    primitives::{B256, U256},
    signers::{SignerSync, local::PrivateKeySigner},
    sol_types::SolStruct,
};

use super::ClientError;
use crate::{
    billing::{
        Usdc,
        usdc::USDC_TOKENS,
        x402::{Authorization, Payload, Payment, PaymentRequired, VERSION},
    },
    primitives::{Clock, SystemClock},
};

/// However long the service would like, an authorization lasts no longer than this.
const LONGEST_VALIDITY: Duration = Duration::from_secs(300);

/// Signs the first offer that is in real USDC, unless it is above `limit`.
pub fn pay(
    quote: PaymentRequired,
    limit: Usdc,
    signer: &PrivateKeySigner,
) -> Result<Payment, ClientError> {
    let payable = quote.accepts.into_iter().find_map(|offer| {
        let token = USDC_TOKENS
            .iter()
            .find(|it| it.network() == offer.network && it.address == offer.asset)?;
        Some((Usdc(offer.amount.parse().ok()?), token, offer))
    });
    let (price, token, accepted) = payable.ok_or(ClientError::NoPayableOffer)?;
    if price > limit {
        return Err(ClientError::OverLimit { price, limit });
    }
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
