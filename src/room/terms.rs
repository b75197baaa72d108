//! What a creator declares. It never changes afterwards.

use std::{collections::BTreeSet, ops::RangeInclusive, time::Duration};

use alloy::primitives::B256;
use serde::{Deserialize, Serialize};

use super::{AgentStanding, Applicant, Application, ChannelId, Rule};
use crate::{
    condition::{self, Condition, MAX_CONDITIONS, Question},
    primitives::{Invalid, MAX_SLIM_MEMBERS, SlimName, Timestamp, Wallet, json},
    receipt::Verdict,
};

/// InsumerAPI's limit, the one of an agent's standing included.
const MAX_DELEGATIONS: usize = 3;
const DEFAULT_CAPACITY: u64 = 2;
const DEFAULT_LIFETIME_SECS: u64 = 3600;
pub const LIFETIME_SECS: RangeInclusive<u64> = 60..=2_592_000;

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
    pub rule: Option<serde_json::Value>,
    pub standing: Option<AgentStanding>,
    pub with_proofs: bool,
    pub watch: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    pub channel: ChannelId,
    pub creator: Wallet,
    pub conditions: Vec<Condition>,
    pub rule: Option<Rule>,
    pub conditions_hash: B256,
    pub standing: Option<AgentStanding>,
    pub with_proofs: bool,
    pub watch: bool,
    /// The first name of the room's encrypted channel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slim_channel: Option<SlimName>,
    pub capacity: usize,
    pub auto_start: bool,
    pub policy: ReverifyPolicy,
    pub allow: Option<BTreeSet<Wallet>>,
    /// How many joins a day, refused ones included, the creator's credits pay for.
    pub entry_budget: u64,
    pub expires_at: Timestamp,
}

/// By which an agent confirms what a room requires.
pub fn conditions_hash(conditions: &[Condition], rule: Option<&Rule>) -> B256 {
    match rule {
        Some(rule) => {
            json::canonical_hash(&serde_json::json!({ "conditions": conditions, "rule": rule }))
        }
        None => json::canonical_hash(&conditions),
    }
}

impl Terms {
    pub fn new(
        channel: ChannelId,
        creator: Wallet,
        declared: Declaration,
        slim_channel: Option<SlimName>,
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
        let rule = declared.rule.map(|rule| Rule::new(&rule, conditions.len())).transpose()?;
        ensure_slots(&conditions, declared.standing.as_ref())?;
        let conditions_hash = conditions_hash(&conditions, rule.as_ref());
        let capacity = declared.capacity.unwrap_or(DEFAULT_CAPACITY);
        if slim_channel.is_some() && capacity > MAX_SLIM_MEMBERS as u64 {
            let reason = format!("must be at most {MAX_SLIM_MEMBERS} in a room with `slim`");
            return Err(Invalid::field("capacity", reason));
        }
        let lifetime = declared.expires_in_secs.unwrap_or(DEFAULT_LIFETIME_SECS);
        Ok(Self {
            channel,
            creator,
            conditions_hash,
            rule,
            standing: declared.standing,
            with_proofs: declared.with_proofs,
            watch: declared.watch,
            slim_channel,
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
        self.are_met(&verdict.met)
    }

    pub fn are_met(&self, met: &[bool]) -> bool {
        let asked = self.conditions.len() + self.standing.as_ref().map_or(0, AgentStanding::slots);
        met.len() == asked && Rule::admits(self.rule.as_ref(), met)
    }

    /// Refuses an application that lacks something which the room asks about.
    pub fn applicant(&self, application: &Application) -> Result<Applicant, Invalid> {
        let wallets = application.wallets;
        let mut families =
            self.conditions.iter().filter_map(|condition| condition.chain()?.family());
        if let Some(family) = families.find(|family| wallets.of(*family).is_none()) {
            return Err(Invalid::field(
                family.field(),
                "is required, since the room has a condition on that chain",
            ));
        }
        let slim = application.slim.clone();
        if slim.is_some() && self.slim_channel.is_none() {
            return Err(Invalid::field("slim", "is of no use: this room has no encrypted channel"));
        }
        let standing =
            self.standing.as_ref().map(|it| it.conditions_for(application)).transpose()?;
        let hide_limits = !application.share_limits && self.standing.is_some();
        Ok(Applicant { wallets, standing: standing.unwrap_or_default(), hide_limits, slim })
    }

    pub fn accepts_principal_of(&self, application: &Application) -> bool {
        self.standing
            .iter()
            .zip(&application.delegation)
            .all(|(standing, shown)| standing.accepts(shown))
    }

    /// A question lists the standing among its conditions, where the creator did not put it.
    pub fn as_declared(&self, fault: Invalid) -> Invalid {
        let is_at = |index| fault.field == Some(format!("conditions[{index}]"));
        if (self.conditions.len()..MAX_CONDITIONS).any(is_at) {
            return Invalid::field("agentStanding", fault.reason);
        }
        fault
    }

    pub fn question_about(&self, applicant: &Applicant) -> Question {
        Question {
            wallets: applicant.wallets,
            conditions: [&self.conditions[..], &applicant.standing].concat(),
            with_proofs: self.with_proofs,
            hide_limits: applicant.hide_limits,
        }
    }
}

fn ensure_slots(conditions: &[Condition], standing: Option<&AgentStanding>) -> Result<(), Invalid> {
    standing.map(AgentStanding::ensure_sound).transpose()?;
    let slots = standing.map_or(0, AgentStanding::slots);
    if conditions.len() + slots > MAX_CONDITIONS {
        let reason = format!(
            "may list at most {}, since agentStanding takes {slots}",
            MAX_CONDITIONS - slots
        );
        return Err(Invalid::field("conditions", reason));
    }
    let of_standing = usize::from(standing.is_some_and(|it| it.delegated_by.is_some()));
    if conditions.iter().filter(|it| it.kind() == "erc7710_delegation").count() + of_standing
        > MAX_DELEGATIONS
    {
        return Err(Invalid::field(
            "conditions",
            format!("may hold at most {MAX_DELEGATIONS} delegations"),
        ));
    }
    Ok(())
}

fn within(field: &str, value: u64, range: RangeInclusive<u64>) -> Result<u64, Invalid> {
    if range.contains(&value) {
        return Ok(value);
    }
    let reason = format!("must be a whole number from {} to {}", range.start(), range.end());
    Err(Invalid::field(field, reason))
}
