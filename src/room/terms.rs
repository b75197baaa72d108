//! What a creator declares. It never changes afterwards.

use std::{collections::BTreeSet, ops::RangeInclusive, time::Duration};

use alloy::primitives::B256;
use serde::{Deserialize, Serialize};

use super::ChannelId;
use crate::{
    condition::{self, Condition, MAX_CONDITIONS},
    primitives::{Invalid, Timestamp, Wallet, json},
    receipt::Verdict,
};

const DEFAULT_CAPACITY: u64 = 2;
const DEFAULT_LIFETIME_SECS: u64 = 3600;
const LIFETIME_SECS: RangeInclusive<u64> = 60..=2_592_000;

/// Who may ask for a re-verify, and who pays for it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ReverifyPolicy {
    /// Any member asks and the creator pays, at most once in 60 seconds.
    #[default]
    Members,
    /// Only the creator asks and pays.
    Creator,
    /// Any member asks and pays.
    Requester,
}

/// A room as it was asked for, not yet checked.
#[derive(Debug, Clone)]
pub struct Declaration {
    pub conditions: Vec<json::Object>,
    pub capacity: Option<u64>,
    pub auto_start: bool,
    pub expires_in_secs: Option<u64>,
    pub policy: ReverifyPolicy,
    pub allow: Option<Vec<Wallet>>,
    pub entry_budget: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    pub channel: ChannelId,
    pub creator: Wallet,
    pub conditions: Vec<Condition>,
    pub conditions_hash: B256,
    pub capacity: usize,
    pub auto_start: bool,
    pub policy: ReverifyPolicy,
    pub allow: Option<BTreeSet<Wallet>>,
    /// How many joins a day, refused ones included, the creator's credits pay for.
    pub entry_budget: u64,
    pub expires_at: Timestamp,
}

impl Terms {
    pub fn new(
        channel: ChannelId,
        creator: Wallet,
        declared: Declaration,
        max_capacity: usize,
        now: Timestamp,
    ) -> Result<Self, Invalid> {
        if !(1..=MAX_CONDITIONS).contains(&declared.conditions.len()) {
            let reason = format!("must list 1 to {MAX_CONDITIONS} conditions");
            return Err(Invalid::field("conditions", reason));
        }
        if declared.allow.as_ref().is_some_and(Vec::is_empty) {
            return Err(Invalid::field("allow", "is empty, so nobody could join: leave it out"));
        }
        let conditions = condition::parse_each(declared.conditions, Condition::new)?;
        let capacity = declared.capacity.unwrap_or(DEFAULT_CAPACITY);
        let lifetime = declared.expires_in_secs.unwrap_or(DEFAULT_LIFETIME_SECS);
        Ok(Self {
            channel,
            creator,
            conditions_hash: json::canonical_hash(&conditions),
            conditions,
            capacity: within("capacity", capacity, 2..=max_capacity as u64)? as usize,
            auto_start: declared.auto_start,
            policy: declared.policy,
            allow: declared.allow.map(BTreeSet::from_iter),
            entry_budget: declared
                .entry_budget
                .unwrap_or(capacity.saturating_mul(2).saturating_add(10)),
            expires_at: now + Duration::from_secs(within("expiresIn", lifetime, LIFETIME_SECS)?),
        })
    }

    pub fn invites(&self, wallet: Wallet) -> bool {
        wallet == self.creator || self.allow.as_ref().is_none_or(|allow| allow.contains(&wallet))
    }

    pub fn are_satisfied_by(&self, verdict: &Verdict) -> bool {
        verdict.met.len() == self.conditions.len() && verdict.met.iter().all(|met| *met)
    }
}

fn within(field: &str, value: u64, range: RangeInclusive<u64>) -> Result<u64, Invalid> {
    if range.contains(&value) {
        return Ok(value);
    }
    let reason = format!("must be a whole number from {} to {}", range.start(), range.end());
    Err(Invalid::field(field, reason))
}
