//! `agentStanding`: asking every agent whom it acts for, and what each agent shows in answer.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use serde_with::skip_serializing_none;

use crate::{
    condition::{AgentId, ChainId, Condition, Delegation, Manager},
    primitives::{Invalid, SlimIdentity, Wallet, Wallets},
};

const MAX_PRINCIPALS: usize = 20;

/// What every agent must show besides the room's conditions. Each part takes a condition's slot.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AgentStanding {
    /// Admit only agents that carry an ERC-7710 delegation from one of these principals.
    #[schema(min_items = 1, max_items = 20)]
    pub delegated_by: Option<Vec<Wallet>>,
    /// Admit only agents whose wallet owns an ERC-8004 agent id, or is bound to one.
    pub registered_agent: Option<bool>,
}

/// What an agent sends with a declare or a join, not yet checked.
#[derive(Clone)]
pub struct Application {
    pub wallets: Wallets,
    pub delegation: Option<Delegation>,
    pub manager: Manager,
    pub share_limits: bool,
    pub agent_id: Option<AgentId>,
    pub slim: Option<SlimIdentity>,
}

/// All that is needed to ask about an agent, now and at each re-verify.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Applicant {
    pub wallets: Wallets,
    /// These hold the delegation, which leaves the service only for the attester.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub standing: Vec<Condition>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hide_limits: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slim: Option<SlimIdentity>,
}

impl AgentStanding {
    pub(super) fn ensure_sound(&self) -> Result<(), Invalid> {
        if self.delegated_by.as_ref().is_some_and(|it| !(1..=MAX_PRINCIPALS).contains(&it.len())) {
            let reason = format!("must list 1 to {MAX_PRINCIPALS} principals");
            return Err(Invalid::field("agentStanding.delegatedBy", reason));
        }
        if self.slots() == 0 {
            return Err(Invalid::field(
                "agentStanding",
                "asks for nothing: give delegatedBy or registeredAgent",
            ));
        }
        Ok(())
    }

    pub fn slots(&self) -> usize {
        usize::from(self.delegated_by.is_some()) + usize::from(self.registered_agent == Some(true))
    }

    pub fn accepts(&self, delegation: &Delegation) -> bool {
        self.delegated_by.as_ref().is_none_or(|all| all.contains(&delegation.delegator.into()))
    }

    /// Whether these results of a receipt, which follow those of the room's own conditions, are
    /// about what this asks for.
    pub fn is_shown_by(&self, results: &[Value]) -> bool {
        let mut evaluated = results.iter().map(|result| &result["evaluatedCondition"]);
        let is_delegated = self.delegated_by.as_ref().is_none_or(|principals| {
            let shown = evaluated.next().filter(|it| it["type"] == "erc7710_delegation");
            shown
                .and_then(|it| Wallet::deserialize(&it["delegator"]).ok())
                .is_some_and(|it| principals.contains(&it))
        });
        results.len() == self.slots()
            && is_delegated
            && evaluated.all(|it| it["type"] == "erc8004_agent")
    }

    /// The conditions that follow the room's own.
    pub(super) fn conditions_for(
        &self,
        application: &Application,
    ) -> Result<Vec<Condition>, Invalid> {
        let required =
            |field| Invalid::field(field, "is required, since the room has agentStanding");
        let mut conditions = Vec::new();
        if self.delegated_by.is_some() {
            let delegation =
                application.delegation.as_ref().ok_or_else(|| required("delegation"))?;
            let asked = json!({
                "type": "erc7710_delegation",
                "chainId": ChainId::BASE,
                "delegationManager": application.manager.address.to_checksum(None),
                "expectedDelegator": delegation.delegator,
                "delegation": delegation,
                "label": "Acts for a principal this room accepts",
            });
            let checked = delegation.ensure_supported().and_then(|()| condition(asked));
            conditions.push(checked.map_err(|fault| fault.within("delegation"))?);
        }
        if self.registered_agent == Some(true) {
            conditions.push(condition(json!({
                "type": "erc8004_agent",
                "chainId": ChainId::BASE,
                "agentId": application.agent_id.ok_or_else(|| required("agentId"))?,
                "label": "Is a registered agent",
            }))?);
        }
        Ok(conditions)
    }
}

fn condition(fields: Value) -> Result<Condition, Invalid> {
    Condition::new(serde_json::from_value(fields).expect("it was built as an object"))
}
