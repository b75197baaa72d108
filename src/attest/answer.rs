//! Whether a genuine receipt answers our question.
//!
//! Anyone can buy a genuine receipt about any wallet and any condition, so its signatures alone
//! prove nothing about this room. The signed shape of some condition types is not published, so
//! no hash is predicted here: the fields that are known are compared one by one.

use std::time::Duration;

use serde_json::Value;

use crate::{
    condition::{Condition, Delegation, QUANTITY_FIELDS, Quantity, Question, Template},
    primitives::{Timestamp, Wallet, is_same_wallet},
    receipt::{Anchor, Statement},
};

const MAX_DISTANCE_FROM_REQUEST: Duration = Duration::from_secs(60);

/// Request fields that a receipt may spell differently or does not sign.
const NOT_COMPARED: [&str; 4] = ["label", "decimals", "template", "delegation"];

/// For the types whose signed shape is known: the operator, and the fields that must be echoed.
/// Of the other types, every field that a receipt does echo has to agree.
fn known_shape(kind: &str) -> (Option<&'static str>, &'static [&'static str]) {
    match kind {
        "token_balance" => (Some("gte"), &["chainId", "contractAddress", "threshold"]),
        "nft_ownership" => (Some("gt"), &["chainId", "contractAddress"]),
        "account_code" => (Some("code_state"), &["chainId", "expect", "delegate"]),
        "eas_attestation" => (None, &["chainId", "schemaId", "attester"]),
        "farcaster_id" => (Some("registered"), &[]),
        "erc7710_delegation" => (
            Some("authorized_by_principal"),
            &["chainId", "delegationManager", "expectedDelegator"],
        ),
        _ => (None, &[]),
    }
}

pub fn ensure_answers(
    statement: &Statement,
    question: &Question,
    asked_at: Timestamp,
) -> Result<(), String> {
    let subject = statement.subject.as_deref().ok_or("no JWT names the wallet")?;
    if !is_same_wallet(subject, &question.subject()) {
        return Err("the receipt is about another wallet".into());
    }
    if statement.attested_at.distance(asked_at) > MAX_DISTANCE_FROM_REQUEST {
        return Err(format!("attested at {}, but asked at {asked_at}", statement.attested_at));
    }
    if statement.pass != statement.results.iter().all(|result| result["met"] == true) {
        return Err("pass contradicts the results".into());
    }
    // They are signed into the receipt, so they could not be taken out of it.
    if question.hide_limits
        && statement.results.iter().any(|result| !result["declaredLimits"].is_null())
    {
        return Err("the receipt shows limits that the agent keeps private".into());
    }
    ensure_results_answer(&statement.results, &question.conditions, question.wallets.wallet)
}

pub fn ensure_results_answer(
    results: &[Value],
    conditions: &[Condition],
    wallet: Wallet,
) -> Result<(), String> {
    if results.len() != conditions.len() {
        return Err("the receipt has another number of conditions".into());
    }
    for (index, (result, condition)) in results.iter().zip(conditions).enumerate() {
        let difference = first_difference(index, result, condition);
        if let Some(field) =
            difference.or_else(|| difference_in_standing(result, condition, wallet))
        {
            return Err(format!("result {index} does not answer the condition: see {field:?}"));
        }
    }
    Ok(())
}

/// These two types sign what was shown, and by whom.
fn difference_in_standing(
    result: &Value,
    asked: &Condition,
    wallet: Wallet,
) -> Option<&'static str> {
    let evaluated = &result["evaluatedCondition"];
    let is_wallet = |signed: &Value| is_same("wallet", &serde_json::json!(wallet), signed);
    let checks = match asked.kind() {
        "erc7710_delegation" => {
            let hash = asked
                .parse_field::<Delegation>("delegation")
                .ok()
                .flatten()
                .map(|it| it.hash().to_string());
            let is_hash = hash
                .is_some_and(|hash| is_same("hash", &hash.into(), &evaluated["delegationHash"]));
            [("delegationHash", is_hash), ("wallet", is_wallet(&evaluated["wallet"]))]
        }
        // Under which keys is not published.
        "erc8004_agent" => {
            let others =
                || evaluated.as_object().into_iter().flatten().filter(|(key, _)| *key != "chainId");
            let is_id =
                |signed| asked.get("agentId").is_some_and(|id| is_same("agentId", id, signed));
            [
                ("agentId", others().any(|(_, it)| is_id(it))),
                ("wallet", others().any(|(_, it)| is_wallet(it))),
            ]
        }
        _ => return None,
    };
    checks.into_iter().find_map(|(field, holds)| (!holds).then_some(field))
}

fn first_difference<'a>(index: usize, result: &Value, asked: &'a Condition) -> Option<&'a str> {
    let evaluated = &result["evaluatedCondition"];
    let (operator, echoed) = known_shape(asked.kind());
    let frame = [
        ("condition", result["condition"] == index),
        ("met", result["met"].is_boolean()),
        ("type", evaluated["type"] == asked.kind()),
        ("operator", operator.is_none_or(|operator| evaluated["operator"] == operator)),
        ("blockNumber", Anchor::height_of(result).is_some()),
    ];
    if let Some((field, _)) = frame.into_iter().find(|(_, holds)| !holds) {
        return Some(field);
    }
    if let Some(template) = asked.get("template").and_then(Value::as_str).and_then(Template::named)
    {
        let meant = template.evaluated();
        let mut fields = meant.as_object().into_iter().flatten();
        return fields
            .any(|(field, value)| !is_same(field, value, &evaluated[field]))
            .then_some("template");
    }
    // The result's own chain is signed too, and stands in where a condition's shape is not known.
    let is_elsewhere =
        asked.get("chainId").is_some_and(|chain| !is_same("chainId", chain, &result["chainId"]));
    if is_elsewhere && asked.kind() != "farcaster_id" {
        return Some("chainId");
    }
    // A field that narrows the condition is as much a difference as one that is dropped.
    if asked.kind() == "account_code"
        && asked.get("delegate").is_none()
        && !evaluated["delegate"].is_null()
    {
        return Some("delegate");
    }
    let differs = |field: &&str| match (asked.get(field), evaluated.get(field)) {
        (Some(asked), Some(signed)) => !is_same(field, asked, signed),
        (Some(_), None) => echoed.contains(field),
        (None, _) => false,
    };
    asked.fields().keys().map(String::as_str).filter(|it| !NOT_COMPARED.contains(it)).find(differs)
}

fn is_same(field: &str, asked: &Value, signed: &Value) -> bool {
    match (asked, signed) {
        (Value::String(asked), Value::String(signed)) if QUANTITY_FIELDS.contains(&field) => {
            asked.parse::<Quantity>() == signed.parse()
        }
        // Hex is the same in any case. Base58 and Sui's type names are not.
        (Value::String(asked), Value::String(signed)) if is_hex(signed) => {
            asked.strip_prefix("0x").unwrap_or(asked).eq_ignore_ascii_case(&signed[2..])
        }
        // The v1 scheme signs a quantity as a JavaScript number.
        (Value::String(text), Value::Number(number))
        | (Value::Number(number), Value::String(text)) => text.parse().ok() == number.as_f64(),
        _ => asked == signed,
    }
}

fn is_hex(text: &str) -> bool {
    text.strip_prefix("0x").is_some_and(|digits| digits.bytes().all(|b| b.is_ascii_hexdigit()))
}
