//! Either-or rules over a room's conditions.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::primitives::Invalid;

const MAX_DEPTH: usize = 8;
const MAX_PARTS: usize = 32;
/// A rule is walked for every member, and sent with every session.
const MAX_INDEXES: usize = 100;

/// A condition's index, or a combination of rules. It is judged on a receipt's signed `met` values.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Rule {
    Condition(usize),
    Any { any: Vec<Rule> },
    All { all: Vec<Rule> },
    AtLeast { at_least: usize, of: Vec<Rule> },
}

impl Rule {
    /// Refuses a rule that cannot be what its author meant.
    pub fn new(sent: &Value, conditions: usize) -> Result<Self, Invalid> {
        let rule = Self::parse(sent, conditions, 1).map_err(|fault| fault.within("rule"))?;
        if rule.indexes() > MAX_INDEXES {
            return Err(Invalid::field(
                "rule",
                format!("names conditions over {MAX_INDEXES} times"),
            ));
        }
        if rule.holds(&[]) {
            return Err(Invalid::field("rule", "holds even when no condition is met"));
        }
        match (0..conditions).find(|index| !rule.uses(*index)) {
            Some(index) => Err(Invalid::field("rule", format!("leaves condition {index} unused"))),
            None => Ok(rule),
        }
    }

    pub fn holds(&self, met: &[bool]) -> bool {
        match self {
            Self::Condition(index) => met.get(*index) == Some(&true),
            Self::Any { any } => any.iter().any(|part| part.holds(met)),
            Self::All { all } => all.iter().all(|part| part.holds(met)),
            Self::AtLeast { at_least, of } => {
                of.iter().filter(|part| part.holds(met)).count() >= *at_least
            }
        }
    }

    /// Whether a receipt with these results qualifies. Those that the rule does not name are the
    /// agent's standing, which is always required.
    pub fn admits(rule: Option<&Self>, met: &[bool]) -> bool {
        let is_ruled = |index| rule.is_some_and(|rule| rule.uses(index));
        rule.is_none_or(|rule| rule.holds(met))
            && met.iter().enumerate().all(|(index, met)| *met || is_ruled(index))
    }

    fn indexes(&self) -> usize {
        match self {
            Self::Condition(_) => 1,
            Self::Any { any: parts }
            | Self::All { all: parts }
            | Self::AtLeast { of: parts, .. } => parts.iter().map(Self::indexes).sum(),
        }
    }

    fn uses(&self, index: usize) -> bool {
        match self {
            Self::Condition(named) => *named == index,
            Self::Any { any: parts }
            | Self::All { all: parts }
            | Self::AtLeast { of: parts, .. } => parts.iter().any(|part| part.uses(index)),
        }
    }

    fn parse(sent: &Value, conditions: usize, depth: usize) -> Result<Self, Invalid> {
        if let Some(index) = sent.as_u64() {
            let reason = || {
                format!(
                    "there is no condition {index}: they are numbered from 0 to {}",
                    conditions - 1
                )
            };
            let index = usize::try_from(index).ok().filter(|index| *index < conditions);
            return index.map(Self::Condition).ok_or_else(|| Invalid::whole(reason()));
        }
        if depth > MAX_DEPTH {
            return Err(Invalid::whole(format!("nests deeper than {MAX_DEPTH} levels")));
        }
        let parts = |key: &str| {
            let parts = sent[key].as_array().filter(|parts| (1..=MAX_PARTS).contains(&parts.len()));
            let parts = parts
                .ok_or_else(|| Invalid::field(key, format!("must list 1 to {MAX_PARTS} rules")))?;
            let parse = |(at, part)| {
                Self::parse(part, conditions, depth + 1)
                    .map_err(|it| it.within(format!("{key}[{at}]")))
            };
            parts.iter().enumerate().map(parse).collect::<Result<Vec<_>, _>>()
        };
        let keys: Vec<_> =
            sent.as_object().into_iter().flat_map(|it| it.keys()).map(String::as_str).collect();
        match keys[..] {
            ["any"] => Ok(Self::Any { any: parts("any")? }),
            ["all"] => Ok(Self::All { all: parts("all")? }),
            ["atLeast", "of"] | ["of", "atLeast"] => {
                let of = parts("of")?;
                if (1..of.len()).any(|at| of[..at].contains(&of[at])) {
                    return Err(Invalid::field(
                        "of",
                        "lists a part twice, which would count twice",
                    ));
                }
                let at_least =
                    sent["atLeast"].as_u64().filter(|count| (1..=of.len() as u64).contains(count));
                let reason =
                    || Invalid::field("atLeast", format!("must be from 1 to {}", of.len()));
                Ok(Self::AtLeast { at_least: at_least.ok_or_else(reason)? as usize, of })
            }
            _ => Err(Invalid::whole(
                r#"must be a condition's index, {"any": […]}, {"all": […]} or {"atLeast": n, "of": […]}"#,
            )),
        }
    }
}
