//! The rules of a room. Pure: the time and the verdicts come in, and changes come out.
//!
//! This file says who may ask for what. [`step`] says when an answer still counts, and [`take`]
//! what it then does to the room.

mod event;
mod finding;
mod ids;
mod reservation;
mod rule;
mod slim;
mod standing;
mod step;
mod take;
mod terms;

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

pub use self::{
    event::{Event, EventKind, Reason},
    finding::Finding,
    ids::{CallId, ChannelId, RoomId, SessionId},
    reservation::Reservation,
    rule::Rule,
    slim::{SlimModerator, SlimProgress, is_room_channel},
    standing::{AgentStanding, Applicant, Application},
    step::{Change, Ejected, Outcome, Step},
    terms::{Declaration, LIFETIME_SECS, ReverifyPolicy, Terms, conditions_hash},
};
use crate::{
    primitives::{Family, Timestamp, Wallet},
    receipt::Anchor,
};

/// Under the `members` policy, the least time between two re-verifies.
pub const REVERIFY_WINDOW: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum RoomError {
    #[error("no such room: it has expired or closed, or never was")]
    NotFound,
    #[error("the room is full")]
    Full,
    #[error("this wallet is already in the room")]
    AlreadyMember,
    #[error("this {} already backs a member of the room", .0.field())]
    LinkedWalletTaken(Family),
    #[error("another member has this SLIM name or did:key")]
    SlimIdentityTaken,
    #[error("the delegation is from a principal that the room does not accept")]
    PrincipalNotAccepted,
    #[error("the room is by invitation, and this wallet is not on its list")]
    NotInvited,
    #[error("this wallet, or one linked to it, was kicked from the room and stays out")]
    Kicked,
    #[error("this wallet is not a member of the room")]
    NotMember,
    #[error("only the room's creator may do this")]
    NotCreator,
    #[error("the wallet to kick is not a member of the room")]
    NobodyToKick,
    #[error("this room allows one re-verify in 60 seconds")]
    TooSoon { retry_after: Duration },
    #[error("a payment for this wallet's entry is still settling")]
    EntryPending,
    #[error("the room has seen a later state than this check did")]
    StaleVerdict,
}

/// Numbers a room's admissions. A wallet that leaves and comes back has a new one.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Admission(pub u64);

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub admission: Admission,
    pub agent: Arc<Applicant>,
    /// Of the member's latest verdict.
    pub anchor: Anchor,
    pub checked_at: Timestamp,
    pub receipt_expires_at: Timestamp,
}

impl Member {
    pub fn wallet(&self) -> Wallet {
        self.agent.wallets.wallet
    }
}

/// What the room remembers of a wallet that is not in it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Past {
    pub kicked: bool,
    pub last_admission: Option<Admission>,
    /// Of the wallet's latest verdict, whether it was met or not.
    pub anchor: Anchor,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// How many events the room has had.
    pub epoch: u64,
    pub next_admission: Admission,
    /// When the session started. It then stays live, below capacity too.
    pub started_at: Option<Timestamp>,
    pub reverified_at: Option<Timestamp>,
    pub reservations: Vec<Reservation>,
    /// No wallet has a [`Past`] here yet, so none need be looked up.
    #[serde(default)]
    pub remembers_nobody: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub slim: SlimProgress,
}

#[derive(Debug, Clone)]
pub struct Room {
    pub terms: Arc<Terms>,
    pub progress: Progress,
    /// In order of admission.
    pub members: Vec<Arc<Member>>,
}

impl Room {
    /// A room before its creator's admission. It is not stored in this state.
    pub fn empty(terms: Arc<Terms>) -> Self {
        Self {
            terms,
            progress: Progress { remembers_nobody: true, ..Progress::default() },
            members: Vec::new(),
        }
    }

    pub fn id(&self) -> SessionId {
        self.terms.channel.session()
    }

    /// A room with nobody in it is not stored.
    pub fn is_closed(&self) -> bool {
        self.members.is_empty()
    }

    /// `None` until the session has started.
    pub fn session(&self) -> Option<SessionId> {
        self.progress.started_at.map(|_| self.id())
    }

    pub fn member(&self, wallet: Wallet) -> Option<&Member> {
        self.members.iter().map(Arc::as_ref).find(|member| member.wallet() == wallet)
    }

    pub fn ensure_may_join(
        &self,
        Applicant { wallets, slim, .. }: &Applicant,
        past: &Past,
        now: Timestamp,
    ) -> Result<(), RoomError> {
        let wallet = wallets.wallet;
        ensure(self.terms.invites(wallet), RoomError::NotInvited)?;
        ensure(!past.kicked, RoomError::Kicked)?;
        ensure(self.member(wallet).is_none(), RoomError::AlreadyMember)?;
        ensure(
            self.reserved_seats(now).all(|holder| holder.wallet != wallet),
            RoomError::EntryPending,
        )?;
        let mut holders =
            self.members.iter().map(|it| &it.agent.wallets).chain(self.reserved_seats(now));
        if let Some(linked) = holders.find_map(|holder| wallets.shared_with(holder)) {
            return Err(RoomError::LinkedWalletTaken(linked.family()));
        }
        let is_taken = slim.as_ref().is_some_and(|it| self.has_slim_member_like(it));
        ensure(!is_taken, RoomError::SlimIdentityTaken)?;
        let taken = self.members.len() + self.reserved_seats(now).count();
        ensure(taken < self.terms.capacity, RoomError::Full)
    }

    pub fn ensure_may_reverify(&self, asker: Wallet, now: Timestamp) -> Result<(), RoomError> {
        ensure(self.progress.started_at.is_some(), RoomError::NotFound)?;
        // An ejected creator is no member, but still owns the room.
        if asker != self.terms.creator {
            ensure(self.member(asker).is_some(), RoomError::NotMember)?;
            ensure(self.terms.policy != ReverifyPolicy::Creator, RoomError::NotCreator)?;
        }
        self.ensure_outside_window(now)
    }

    fn ensure_outside_window(&self, now: Timestamp) -> Result<(), RoomError> {
        let window_ends = self.progress.reverified_at.map(|last| last + REVERIFY_WINDOW);
        match (self.terms.policy, window_ends.max(self.window_reserved_until())) {
            (ReverifyPolicy::Members, Some(end)) if now < end => {
                Err(RoomError::TooSoon { retry_after: end.since(now) })
            }
            _ => Ok(()),
        }
    }

    fn admitted_as(&self, admission: Admission) -> Option<&Member> {
        self.position(admission).map(|at| &*self.members[at])
    }

    fn position(&self, admission: Admission) -> Option<usize> {
        self.members.binary_search_by_key(&admission, |member| member.admission).ok()
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn ensure(holds: bool, otherwise: RoomError) -> Result<(), RoomError> {
    if holds { Ok(()) } else { Err(otherwise) }
}
