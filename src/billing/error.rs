use std::time::Duration;

use super::{Price, x402::Quote};
use crate::{
    chain::ChainUnavailable,
    primitives::{Invalid, Wallet},
    store::StoreError,
};

#[derive(Debug, thiserror::Error)]
pub enum BillingError {
    /// There are no credits to use, and no payment that could be taken.
    #[error("payment required")]
    Unpaid(Box<Unpaid>),
    #[error("this payment has been used: sign a new one")]
    PaymentUsed,
    #[error("too many of this payer's payments failed to settle")]
    TooManyFailures { retry_after: Duration },
    #[error("the payment cannot be checked or settled just now")]
    FacilitatorUnavailable,

    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("the chain does not show this transaction. If it is new, claim it again in a moment")]
    UnknownTransaction,
    #[error("the payment has {has} of {needs} confirmations. Nothing is used up: claim it again")]
    TooShallow { has: u64, needs: u64 },
    #[error("this payment has already been claimed")]
    AlreadyClaimed,

    #[error(transparent)]
    Chain(#[from] ChainUnavailable),
    #[error(transparent)]
    Store(#[from] StoreError),
}

#[derive(Debug)]
pub struct Unpaid {
    pub price: Price,
    /// Whose credits would have paid.
    pub sponsor: Wallet,
    /// Whether an entry budget had a say too.
    pub is_entry: bool,
    pub quote: Quote,
    /// Why the payment that was sent was not taken, as an x402 reason.
    pub refusal: Option<String>,
}
