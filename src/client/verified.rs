//! Checking an answer's receipts and roster before anyone sees it.

use std::{collections::HashSet, sync::Arc};

use serde_json::Value;

use super::{
    ClientError, Reader,
    receipts::{Judged, judge, receipts_in},
};
use crate::{
    identity::RosterClaims,
    primitives::{Clock, SystemClock},
    receipt::KeySet,
    room::{SessionId, conditions_hash},
    wire::{Agent, Requirements, SignedRoster},
};

/// An answer whose receipts are genuine and are about the wallets and conditions beside them, whose
/// members qualify, and whose roster is signed. A receipt may have expired: see `receipts`.
#[derive(Debug)]
pub struct Verified<T> {
    pub answer: T,
    /// The members', in their order, and then those of ejections.
    pub receipts: Vec<Judged>,
    /// As it was sent. Save it for `anteroom verify`.
    pub json: Vec<u8>,
}

/// What an answer says, and has to bear out.
pub(super) struct Claims<'a> {
    pub roster: Option<Listed<'a>>,
    /// Where the receipts' keys are, if it should have receipts.
    pub jwks_url: Option<String>,
}

pub(super) struct Listed<'a> {
    pub session: SessionId,
    pub requirements: &'a Requirements,
    pub agents: &'a [Agent],
    pub signed: &'a SignedRoster,
}

impl Claims<'_> {
    pub fn receipts(jwks_url: Option<&str>) -> Self {
        Self { roster: None, jwks_url: jwks_url.map(str::to_owned) }
    }
}

impl<T> Verified<T> {
    pub(super) fn unless(
        self,
        is_wrong: impl FnOnce(&Self) -> bool,
        reason: &str,
    ) -> Result<Self, ClientError> {
        if is_wrong(&self) {
            Err(ClientError::Unverified { reason: reason.into(), json: self.json })
        } else {
            Ok(self)
        }
    }

    pub(super) fn map<U>(self, wrap: impl FnOnce(T) -> U) -> Verified<U> {
        Verified { answer: wrap(self.answer), receipts: self.receipts, json: self.json }
    }
}

impl Reader {
    pub(super) async fn verified<T>(
        &self,
        answer: T,
        json: Vec<u8>,
        claims: impl for<'a> Fn(&'a T) -> Claims<'a>,
    ) -> Result<Verified<T>, ClientError> {
        let had_keys = !self.key_sets.lock().is_empty();
        let mut receipts = self.check(claims(&answer), &json).await;
        if receipts.is_err() && had_keys {
            // They may have been rotated.
            self.key_sets.lock().clear();
            receipts = self.check(claims(&answer), &json).await;
        }
        match receipts {
            Ok(receipts) => Ok(Verified { answer, receipts, json }),
            Err(reason) => Err(ClientError::Unverified { reason, json }),
        }
    }

    async fn check(&self, claims: Claims<'_>, json: &[u8]) -> Result<Vec<Judged>, String> {
        if let Some(listed) = &claims.roster {
            check_roster(listed, &self.key_set(&self.own_jwks_url()).await?.jwks)?;
        }
        let Some(url) = claims.jwks_url else { return Ok(Vec::new()) };
        let (keys, now, mut all) = (self.key_set(&url).await?, SystemClock.now(), Vec::new());
        for found in receipts_in(&String::from_utf8_lossy(json)).map_err(|it| it.to_string())? {
            let judged =
                judge(&found, &keys.receipts, now, None).await.map_err(|it| it.to_string())?;
            if let Some(failed) = judged.checks.iter().find(|it| !it.passed && it.name != "expiry")
            {
                return Err(format!(
                    "a receipt's {}: {}",
                    failed.name,
                    failed.detail.as_deref().unwrap_or_default()
                ));
            }
            // An answer without a roster is a refusal or an ejection.
            match (claims.roster.is_some() && !judged.is_ejection, judged.qualifies) {
                (true, false) => return Err("a member's receipt does not satisfy the room".into()),
                (false, true) => {
                    return Err("a wallet is turned away on a receipt that qualifies".into());
                }
                _ => {}
            }
            all.push(judged);
        }
        Ok(all)
    }

    fn own_jwks_url(&self) -> String {
        self.at("/.well-known/jwks.json")
    }

    async fn key_set(&self, url: &str) -> Result<Arc<Keys>, String> {
        if let Some(known) = self.key_sets.lock().get(url) {
            return Ok(known.clone());
        }
        if self.url.scheme() == "https" && !url.starts_with("https://") {
            return Err("its keys are not served over https".into());
        }
        let jwks: Value = self
            .fetch(self.http.get(url))
            .await
            .map_err(|it| format!("its keys cannot be fetched: {it}"))?;
        let keys = Arc::new(Keys {
            receipts: KeySet::from_jwks(&jwks).map_err(|it| it.to_string())?,
            jwks,
        });
        self.key_sets.lock().insert(url.into(), keys.clone());
        Ok(keys)
    }
}

pub(super) struct Keys {
    jwks: Value,
    receipts: KeySet,
}

fn check_roster(listed: &Listed, jwks: &Value) -> Result<(), String> {
    let signed = RosterClaims::verify(&listed.signed.roster, jwks)
        .map_err(|it| format!("its roster: {it}"))?;
    let Requirements { conditions, rule, .. } = listed.requirements;
    let mut wallets: HashSet<_> = signed.wallets.iter().collect();
    let faults = [
        (signed.session_id != listed.session, "its roster is of another room"),
        (signed.epoch != listed.signed.epoch, "its roster is of another epoch"),
        (
            signed.conditions_hash != conditions_hash(conditions, rule.as_ref()),
            "its roster is for other conditions",
        ),
        // The roster may have more, who were removed while the answer was being sent.
        (
            !listed.agents.iter().all(|agent| wallets.remove(&agent.wallet)),
            "an agent is not on its roster",
        ),
    ];
    faults.into_iter().find(|(holds, _)| *holds).map_or(Ok(()), |(_, fault)| Err(fault.into()))
}
