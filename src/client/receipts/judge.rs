//! What one saved receipt comes to.

use std::time::Duration;

use anyhow::{Result, bail};
use serde::Serialize;
use serde_json::Value;

use super::Found;
use crate::{
    attest::{EvidenceError, check_proof, ensure_results_answer},
    chain::Chains,
    condition::{ChainId, Question},
    primitives::{Timestamp, is_same_wallet, parse_address},
    receipt::{self, KeySet, Policy, PostQuantum, Report, Statement},
    room::Rule,
};

/// A true proof of an old block says nothing about the time of the receipt.
const MAX_BLOCK_AGE: Duration = Duration::from_hours(1);

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Judged {
    pub id: String,
    /// The wallet that the signed JWT names.
    pub about: Option<String>,
    pub attested_at: Timestamp,
    pub expires_at: Timestamp,
    pub is_ejection: bool,
    pub is_genuine: bool,
    pub is_unexpired: bool,
    /// Never, unless it is genuine.
    pub qualifies: bool,
    pub rule: Option<Rule>,
    pub proofs_checked: usize,
    pub checks: Vec<CheckLine>,
    pub results: Vec<ResultLine>,
}

#[derive(Debug, Serialize)]
pub struct CheckLine {
    pub name: String,
    pub passed: bool,
    pub detail: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResultLine {
    pub met: bool,
    /// Or slot, or checkpoint.
    pub block: Option<u64>,
    pub fail_reason: Value,
    pub evaluated_condition: Value,
}

fn line(name: impl Into<String>, outcome: Result<Option<&str>, String>) -> CheckLine {
    let passed = outcome.is_ok();
    CheckLine {
        name: name.into(),
        passed,
        detail: outcome.map_or_else(Some, |note| note.map(str::to_owned)),
    }
}

pub async fn judge(
    found: &Found,
    keys: &KeySet,
    now: Timestamp,
    nodes: Option<&Chains>,
) -> Result<Judged> {
    let report = receipt::verify(&found.receipt, keys, Policy::at(now))?;
    let statement = &report.statement;
    let mut checks = format_checks(&report);
    if found.listed_as.is_some() {
        checks.push(line("listing", check_listing(found, statement).map(|()| None)));
    }
    let proofs = match nodes {
        Some(nodes) => check_proofs(statement, nodes).await?,
        None => Vec::new(),
    };
    let proofs_checked = proofs.len();
    checks.extend(proofs);
    let is_genuine = checks.iter().all(|check| check.passed || check.name == "expiry");
    let met: Vec<_> = statement.results.iter().map(|result| result["met"] == true).collect();
    let summarise = |result: &Value| ResultLine {
        met: result["met"] == true,
        block: receipt::Anchor::height_of(result),
        fail_reason: result["failReason"].clone(),
        evaluated_condition: result["evaluatedCondition"].clone(),
    };
    Ok(Judged {
        id: statement.id.clone(),
        about: statement.subject.clone(),
        attested_at: statement.attested_at,
        expires_at: statement.expires_at,
        is_ejection: found.is_ejection,
        is_genuine,
        is_unexpired: report.expiry.is_ok(),
        qualifies: is_genuine && !met.is_empty() && Rule::admits(found.room.rule.as_ref(), &met),
        rule: found.room.rule.clone(),
        proofs_checked,
        checks,
        results: statement.results.iter().map(summarise).collect(),
    })
}

fn format_checks(report: &Report) -> Vec<CheckLine> {
    let post_quantum = match report.post_quantum_status {
        PostQuantum::Absent => Some("there is no ML-DSA-65 signature"),
        PostQuantum::Unverifiable => Some("not checked: the key set lacks its key"),
        PostQuantum::Verified | PostQuantum::Refuted => None,
    };
    // No age is asked for, so `freshness` has nothing to say.
    let checks = report.checks().filter(|(name, _)| *name != "freshness");
    checks
        .map(|(name, outcome)| {
            line(name, outcome.clone().map(|()| post_quantum.filter(|_| name == "pq")))
        })
        .collect()
}

/// A genuine receipt can be pasted beside any wallet, and into any room.
fn check_listing(found: &Found, statement: &Statement) -> Result<(), String> {
    let wallets = found.wallets().ok_or("the wallet beside it cannot be read")?;
    let subject = statement.subject.as_deref().ok_or("no genuine JWT names its wallet")?;
    let question =
        |conditions| Question { wallets, conditions, with_proofs: false, hide_limits: false };
    let is_listed = match &found.room.conditions {
        // An ejection is listed without its linked wallets.
        _ if found.is_ejection && parse_address(subject).is_err() => true,
        Some(conditions) if found.room.agent_standing.is_none() => {
            is_same_wallet(subject, &question(conditions.clone()).subject())
        }
        _ => {
            let linked = wallets.linked().map(|linked| linked.to_string());
            linked
                .chain([wallets.wallet.to_string()])
                .any(|listed| is_same_wallet(subject, &listed))
        }
    };
    if !is_listed {
        return Err(format!("it is listed for {}, but is about another wallet", wallets.wallet));
    }
    let Some(conditions) = &found.room.conditions else { return Ok(()) };
    let (own, standing) = statement.results.split_at(conditions.len().min(statement.results.len()));
    ensure_results_answer(own, conditions, wallets.wallet)?;
    let shown = found
        .room
        .agent_standing
        .as_ref()
        .map_or(standing.is_empty(), |it| it.is_shown_by(standing));
    if shown { Ok(()) } else { Err("it does not answer the room's agentStanding".into()) }
}

async fn check_proofs(statement: &Statement, nodes: &Chains) -> Result<Vec<CheckLine>> {
    let mut lines = Vec::new();
    let results = statement.results.iter().enumerate();
    for (index, result) in results.filter(|(_, result)| result["proof"]["available"] == true) {
        let id = serde_json::from_value::<ChainId>(result["chainId"].clone())?;
        let Some(chain) = nodes.evm(id) else {
            bail!("a proof is on chain {id}: give an --rpc for that chain")
        };
        let block_time = result["blockTimestamp"].as_str().and_then(|time| time.parse().ok());
        let outcome = match statement.subject.as_deref().and_then(|it| parse_address(it).ok()) {
            None => Err("no genuine JWT names the wallet that it would be about".to_owned()),
            _ if block_time
                .is_none_or(|time| statement.attested_at.since(time) > MAX_BLOCK_AGE) =>
            {
                Err("its block is over an hour older than the receipt".to_owned())
            }
            Some(wallet) => match check_proof(chain, result, wallet).await {
                Ok(()) => Ok(Some("it holds in the block, and bears the verdict out")),
                Err(EvidenceError::Refuted(reason)) => Err(reason),
                Err(EvidenceError::NodeCannotTell(reason)) => {
                    bail!("proof {index} cannot be checked: {reason}")
                }
            },
        };
        lines.push(line(format!("proof {index}"), outcome));
    }
    Ok(lines)
}
