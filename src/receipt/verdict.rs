use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Receipt;
use crate::{
    condition::ChainId,
    primitives::{Timestamp, Wallet},
};

/// A signed answer about one wallet. "Not met" is a verdict; an unanswered read never becomes one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    pub wallet: Wallet,
    /// The receipt's signed `met` values, one for each condition.
    pub met: Vec<bool>,
    pub anchor: Anchor,
    pub expires_at: Timestamp,
    pub receipt: Receipt,
}

impl Verdict {
    /// `results` are those of `receipt`, which the caller has signed or verified.
    pub fn new(
        wallet: Wallet,
        results: &[Value],
        attested_at: Timestamp,
        receipt: Receipt,
    ) -> Self {
        Self {
            wallet,
            met: results.iter().map(|result| result["met"] == true).collect(),
            anchor: Anchor::of(results),
            expires_at: attested_at + super::scheme::lifetime(results),
            receipt,
        }
    }
}

/// How far each chain had got when a verdict was read: its block, slot or checkpoint.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Anchor(BTreeMap<String, u64>);

impl Anchor {
    pub fn of(results: &[Value]) -> Self {
        let anchored = |result: &Value| {
            let chain = match &result["chainId"] {
                Value::String(name) => name.clone(),
                id => id.to_string(),
            };
            Some((chain, Self::height_of(result)?))
        };
        Self(results.iter().filter_map(anchored).collect())
    }

    /// The height that a result names, in whichever field its chain's family uses.
    pub fn height_of(result: &Value) -> Option<u64> {
        let fields = ["blockNumber", "slot", "checkpointSequence", "blockHeight"];
        let height = fields.into_iter().find_map(|field| result.get(field))?;
        alloy::primitives::U64::deserialize(height).ok().map(|height| height.to())
    }

    pub fn height_on(&self, chain: ChainId) -> Option<u64> {
        self.0.get(&chain.to_string()).copied()
    }

    /// Whether this saw an older state than `other` did, on any chain.
    pub fn is_behind(&self, other: &Self) -> bool {
        self.0.iter().any(|(chain, height)| other.0.get(chain).is_some_and(|seen| height < seen))
    }
}
