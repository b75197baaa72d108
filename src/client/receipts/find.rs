//! Finding the receipts in whatever was saved.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    condition::Condition,
    primitives::{Wallets, json},
    room::{AgentStanding, Rule},
};

/// Each list of a session, and whether it is of ejections.
const LISTS: [(&str, bool); 2] = [("agents", false), ("ejectedReceipts", true)];
/// An ES256 signature has 86 characters, and an ML-DSA-65 one thousands.
const LONGEST_ES256_SIGNATURE: usize = 1000;

pub struct Found {
    pub receipt: Value,
    /// The wallets that the answer lists beside it.
    pub listed_as: Option<Value>,
    pub is_ejection: bool,
    pub room: RoomClaims,
}

/// What a session or a join answer says about its room. None of it is signed.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RoomClaims {
    pub conditions: Option<Vec<Condition>>,
    #[serde(skip)]
    pub rule: Option<Rule>,
    pub agent_standing: Option<AgentStanding>,
}

impl RoomClaims {
    /// The rule has to be one that a room can have.
    fn of(answer: &Value) -> Result<Self> {
        let room = Self::deserialize(answer).context("its conditions cannot be read")?;
        let Some(rule) = answer.get("rule").filter(|rule| !rule.is_null()) else { return Ok(room) };
        let conditions = room.conditions.as_ref().filter(|conditions| !conditions.is_empty());
        let count = conditions.context("it has a rule, but no conditions")?.len();
        Ok(Self { rule: Some(Rule::new(rule, count)?), ..room })
    }
}

impl Found {
    pub fn wallets(&self) -> Option<Wallets> {
        Wallets::deserialize(self.listed_as.as_ref()?).ok()
    }
}

pub fn receipts_in(text: &str) -> Result<Vec<Found>> {
    ensure!(!text.is_empty(), "it is empty");
    let documents = if text.starts_with(['{', '[', '"']) {
        json::parse_many(text.as_bytes())?
    } else {
        text.split_whitespace().map(Value::from).collect()
    };
    let mut found = Vec::new();
    for document in documents {
        collect(document, &mut found)?;
    }
    ensure!(!found.is_empty(), "it holds no receipt");
    Ok(found)
}

fn collect(mut document: Value, found: &mut Vec<Found>) -> Result<()> {
    let alone = |receipt| Found {
        receipt,
        listed_as: None,
        is_ejection: false,
        room: RoomClaims::default(),
    };
    match &mut document {
        Value::String(jwt) => found.push(alone(json!({ "jwt": es256_token(jwt.trim())? }))),
        Value::Array(items) => items.drain(..).try_for_each(|item| collect(item, found))?,
        // Before the other shapes, so that no added field can hide the agents.
        Value::Object(fields) if LISTS.iter().any(|(list, _)| fields.contains_key(*list)) => {
            let room = RoomClaims::of(&document)?;
            for (list, is_ejection) in LISTS {
                for agent in document[list].as_array_mut().map(std::mem::take).unwrap_or_default() {
                    ensure!(agent.get("wallet").is_some(), "an entry of {list} has no wallet");
                    found.push(listed(agent, is_ejection, room.clone())?);
                }
            }
        }
        Value::Object(fields) if fields.contains_key("sig") || fields.contains_key("jwt") => {
            found.push(alone(document))
        }
        // InsumerAPI's envelope.
        Value::Object(fields) if fields.contains_key("data") => {
            collect(fields["data"].take(), found)?
        }
        // One agent, an event, or a 403.
        Value::Object(fields) if fields.contains_key("attestation") => {
            let is_ejection = document["event"] == "ejected";
            found.push(listed(document, is_ejection, RoomClaims::default())?);
        }
        _ => bail!("it holds no receipt: those of a live session are at /session?id=ses_…"),
    }
    Ok(())
}

fn es256_token(text: &str) -> Result<&str> {
    let [_, _, signature] = text.split('.').collect::<Vec<_>>()[..] else {
        bail!(
            "it is not a receipt: give JSON, or JWTs one to a line, with no headers or other text"
        );
    };
    ensure!(
        signature.len() < LONGEST_ES256_SIGNATURE,
        "a pqJwt cannot be checked alone: give the whole receipt, or its jwt"
    );
    Ok(text)
}

fn listed(mut agent: Value, is_ejection: bool, room: RoomClaims) -> Result<Found> {
    let receipt = agent.get_mut("attestation").map(Value::take);
    let receipt =
        receipt.context("an agent has no receipt: save the answer without ?receipts=false")?;
    let listed_as = agent.get("wallet").map(|wallet| {
        let mut wallets = agent["wallets"].as_object().cloned().unwrap_or_default();
        wallets.insert("wallet".into(), wallet.clone());
        wallets.into()
    });
    Ok(Found { receipt, listed_as, is_ejection, room })
}
