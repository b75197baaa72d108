//! Whether a room's watch is running, as the replica that watches it sees.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{condition::ChainId, primitives::Timestamp, room::Member};

/// How long the door goes on clearing a member whom the watch can no longer vouch for.
const GRACE: Duration = Duration::from_secs(30);
/// A chain that has not been read for this long counts as unreachable.
pub const SILENCE: Duration = Duration::from_secs(5);

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum PauseReason {
    #[error("its creator is out of credits")]
    OutOfCredits,
    #[error("a chain cannot be read")]
    ChainUnreachable,
    #[error("no replica is watching it")]
    Unattended,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Pause {
    pub reason: PauseReason,
    /// When the watch last vouched for the room. `None` if it has not since this process started.
    pub since: Option<Timestamp>,
}

impl Pause {
    /// Nothing is known yet, and so nothing is vouched for.
    pub(super) const UNSEEN: Self = Self { reason: PauseReason::ChainUnreachable, since: None };
    pub(super) const UNATTENDED: Self = Self { reason: PauseReason::Unattended, since: None };

    /// A verdict of its own vouches for a member as the watch would.
    pub fn shuts_out(&self, member: &Member, now: Timestamp) -> bool {
        member.checked_at + GRACE <= now && self.grace_ends_at().is_none_or(|end| end <= now)
    }

    pub fn grace_ends_at(&self) -> Option<Timestamp> {
        self.since.map(|since| since + GRACE)
    }
}

pub(super) struct Health {
    /// For each chain that is followed, when its head was last found to have been dealt with.
    caught_up: BTreeMap<ChainId, Option<Timestamp>>,
    /// Of the last round of upkeep: when it succeeded, or why it did not.
    upkeep: Option<Result<Timestamp, Pause>>,
}

impl Health {
    pub fn following(chains: &[ChainId]) -> Self {
        Self { caught_up: chains.iter().map(|chain| (*chain, None)).collect(), upkeep: None }
    }

    pub fn note_caught_up(&mut self, chain: ChainId, at: Timestamp) {
        self.caught_up.insert(chain, Some(at));
    }

    pub fn note_upkeep(&mut self, outcome: Result<(), PauseReason>, now: Timestamp) {
        let since = self.upkeep.and_then(|last| last.map_or_else(|pause| pause.since, Some));
        self.upkeep = Some(outcome.map(|()| now).map_err(|reason| Pause { reason, since }));
    }

    pub fn is_out_of_credits(&self) -> bool {
        matches!(self.upkeep, Some(Err(Pause { reason: PauseReason::OutOfCredits, .. })))
    }

    pub fn has_had_a_look(&self) -> bool {
        self.upkeep.is_some_and(|it| it.is_err() || self.caught_up.values().all(Option::is_some))
    }

    pub fn pause(&self, now: Timestamp) -> Option<Pause> {
        let of_upkeep = self.upkeep.map_or(Some(Pause::UNSEEN), Result::err);
        let silent = self.caught_up.values().filter(|at| at.is_none_or(|at| at + SILENCE < now));
        let since = silent.copied().chain(of_upkeep.map(|pause| pause.since)).min()?;
        Some(Pause { since, ..of_upkeep.unwrap_or(Pause::UNSEEN) })
    }
}
