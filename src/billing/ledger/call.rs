//! The record of a paid call, in its payer's partition.
//!
//! ```text
//! Held ──────────────┬─▶ Taken    ─▶ closed, with a refund if it could not be published
//!   └─▶ Settling ────┴─▶ Released ─▶ closed
//! ```
//!
//! The move to `Taken` or `Released` is the call's one commit point. Each move is conditional on
//! the state before it, so any replica may repeat any step. A call is on the list of due work from
//! before its record exists until after it has gone.

use alloy::primitives::B256;
use serde::{Deserialize, Serialize};

use crate::{
    billing::{Credits, x402::Claimed},
    primitives::Wallet,
    room::{CallId, SessionId},
};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Call {
    pub id: CallId,
    pub payer: Wallet,
    pub room: SessionId,
    pub request: B256,
    pub funds: Funds,
    pub state: CallState,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Funds {
    Credits { credits: Credits, budget: Option<EntryBudget> },
    X402 { claimed: Claimed, refund: Credits },
}

/// How many joins a day a creator's credits pay for in one room.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct EntryBudget(pub u64);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum CallState {
    Held,
    /// The authorization may be on its way to the chain. No timer ends this state: the chain does.
    Settling,
    Taken {
        transaction: Option<B256>,
    },
    Released {
        payer_at_fault: bool,
    },
}

/// An x402 payment that is in use, or has been used.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PaymentRecord {
    pub request: B256,
    pub state: PaymentState,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PaymentState {
    InUse,
    /// `told`: the answer was handed to a caller that was still connected.
    Settled {
        transaction: B256,
        refunded: Option<Credits>,
        told: bool,
    },
}
