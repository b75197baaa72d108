//! A room's rule in plain words, for people and for models.

use serde::Serialize;
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::Requirements;
use crate::{
    billing::usdc::{SOLANA_MINT, UsdcToken},
    chain::{SUI_COIN, coin_of, name_of},
    condition::{ChainId, Condition},
    primitives::parse_address,
    room::Rule,
};

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize)]
pub struct Words {
    pub text: String,
    /// The creator's own words, which nobody has checked.
    pub label: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Words>,
}

impl Words {
    fn of(text: impl Into<String>, parts: Vec<Self>) -> Self {
        Self { text: text.into(), label: None, parts }
    }
}

impl Requirements {
    pub fn in_words(&self) -> Words {
        let mut all = match &self.rule {
            Some(rule) => vec![self.rule_in_words(rule)],
            None => self.conditions.iter().map(condition_in_words).collect(),
        };
        if let Some(standing) = &self.agent_standing {
            let principals = standing.delegated_by.iter().map(|principals| {
                let each = principals.iter().map(|it| Words::of(it.to_string(), Vec::new()));
                Words::of("Acts by delegation for one of:", each.collect())
            });
            let is_registered = standing.registered_agent == Some(true);
            all.extend(principals.chain(
                is_registered.then(|| Words::of("Is a registered ERC-8004 agent", Vec::new())),
            ));
        }
        if all.len() == 1 { all.remove(0) } else { Words::of("All of:", all) }
    }

    fn rule_in_words(&self, rule: &Rule) -> Words {
        let (text, parts) = match rule {
            Rule::Condition(index) => {
                let missing = || Words::of("A condition that is missing", Vec::new());
                return self.conditions.get(*index).map_or_else(missing, condition_in_words);
            }
            Rule::Any { any } => ("Any of:".into(), any),
            Rule::All { all } => ("All of:".into(), all),
            Rule::AtLeast { at_least, of } => (format!("At least {at_least} of:"), of),
        };
        Words::of(text, parts.iter().map(|part| self.rule_in_words(part)).collect())
    }
}

pub fn condition_in_words(condition: &Condition) -> Words {
    let field = |name| {
        let value = condition.get(name)?;
        Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    };
    let chain = condition.chain();
    let token = || Some(token_in_words(field("contractAddress")?, chain?));
    let known = || {
        Some(match condition.kind() {
            "token_balance" => format!("Holds at least {} {}", field("threshold")?, token()?),
            "nft_ownership" => format!("Owns an NFT of {}", field("contractAddress")?),
            "eas_attestation" => match (field("template"), field("attester")) {
                (Some(template), _) => template_in_words(&template)?.into(),
                (None, attester) => format!(
                    "Has an attestation of schema {} from {}",
                    field("schemaId")?,
                    attester.as_deref().unwrap_or("anyone")
                ),
            },
            "farcaster_id" => "Has a Farcaster id".into(),
            "evm_view_call" => {
                format!("Is accepted by {} of {}", field("selector")?, field("contractAddress")?)
            }
            "ratio_to_amount" => {
                format!("Holds at least {} × {} {}", field("multiple")?, field("amount")?, token()?)
            }
            "ratio_to_supply" => format!(
                "Holds a fraction of at least {} of the supply of {}",
                field("minFraction")?,
                field("contractAddress")?
            ),
            "erc8004_agent" => format!("Is ERC-8004 agent {}", field("agentId")?),
            "erc7710_delegation" => {
                format!("Has a delegation from {}", field("expectedDelegator")?)
            }
            "account_code" => match (field("expect")?.as_str(), field("delegate")) {
                ("none", _) => "Is a plain key account".into(),
                ("contract", _) => "Is a contract".into(),
                ("eip7702", to) => format!(
                    "Is a key delegated to {} (EIP-7702)",
                    to.as_deref().unwrap_or("any contract")
                ),
                _ => return None,
            },
            _ => return None,
        })
    };
    let place = chain.map(|chain| format!(" on {}", name_of(chain))).unwrap_or_default();
    let text = known().map_or_else(
        || format!("Meets {}", Value::from(condition.fields().clone())),
        |it| it + &place,
    );
    Words { label: field("label"), ..Words::of(text, Vec::new()) }
}

fn template_in_words(name: &str) -> Option<&'static str> {
    Some(match name {
        "coinbase_verified_account" => "Has an account that Coinbase has verified",
        "coinbase_verified_country" => "Has a country, whichever, that Coinbase has verified",
        "coinbase_one" => "Is a member of Coinbase One",
        "gitcoin_passport_score" => "Has a Gitcoin Passport that scores 20 or more",
        "gitcoin_passport_active" => "Has a Gitcoin Passport that scores above 0",
        _ => return None,
    })
}

/// By its address alone: a symbol is whatever its contract says.
fn token_in_words(contract: String, chain: ChainId) -> String {
    let is_usdc = match UsdcToken::on(chain) {
        Some(usdc) => parse_address(&contract) == Ok(usdc.address),
        None => chain == ChainId::Solana && contract == SOLANA_MINT,
    };
    match contract.as_str() {
        _ if is_usdc => "USDC".into(),
        "native" | SUI_COIN => coin_of(chain).unwrap_or("of the native coin").into(),
        _ => format!("of the token {contract}"),
    }
}
