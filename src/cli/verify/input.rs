//! Finding the receipts in whatever was saved.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    condition::Condition,
    primitives::{Wallets, json},
    room::{AgentStanding, Rule},
};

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
    pub rule: Option<Rule>,
    pub agent_standing: Option<AgentStanding>,
}

impl Found {
    pub fn wallets(&self) -> Option<Wallets> {
        Wallets::deserialize(self.listed_as.as_ref()?).ok()
    }
}

/// A byte-order mark says how the text is encoded. Windows PowerShell saves UTF-16.
pub fn text_of(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.trim().to_owned()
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
        Value::String(jwt) => found.push(alone(json!({ "jwt": jwt.trim() }))),
        Value::Array(items) => items.drain(..).try_for_each(|item| collect(item, found))?,
        Value::Object(fields) if fields.contains_key("sig") || fields.contains_key("jwt") => {
            found.push(alone(document))
        }
        // InsumerAPI's envelope.
        Value::Object(fields) if fields.contains_key("data") => {
            collect(fields["data"].take(), found)?
        }
        // One agent, an event, or a 403.
        Value::Object(fields) if fields.contains_key("attestation") => {
            found.push(listed(document, false, RoomClaims::default())?);
        }
        Value::Object(_) => {
            let room = RoomClaims::deserialize(&document)
                .context("its conditions or rule cannot be read")?;
            for (list, is_ejection) in [("agents", false), ("ejectedReceipts", true)] {
                for agent in document[list].as_array_mut().map(std::mem::take).unwrap_or_default() {
                    found.push(listed(agent, is_ejection, room.clone())?);
                }
            }
        }
        _ => bail!("it holds no receipt"),
    }
    Ok(())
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
