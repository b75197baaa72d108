//! Showing membership to others: the signed roster, the pass, and the door that checks a pass.

use std::sync::{Arc, Weak};

use quick_cache::{Weighter, sync::Cache};
use sha2::{Digest, Sha256};

use super::{Caller, Gate, GateError, Pause};
use crate::{
    identity::{Action, Audience, BadPass, IdentityError, Pass, ROSTER_LIFETIME},
    primitives::{Timestamp, Wallet},
    room::{ChannelId, Member, Room, RoomError, SessionId},
    store::StoreError,
};

const ROSTER_CACHE_BYTES: u64 = 32 << 20;
const ROSTER_CACHE_ITEMS: usize = 4096;

#[derive(Debug, thiserror::Error)]
pub enum Refused {
    #[error(transparent)]
    BadPass(#[from] BadPass),
    #[error("this wallet is not a member of the room, or the room has ended")]
    NotMember,
    #[error("this member's receipt has expired: a re-verify renews it")]
    ReceiptExpired,
    #[error("the room's watch is paused, because {}", .0.reason)]
    WatchPaused(Pause),
    #[error(transparent)]
    Store(#[from] StoreError),
}

#[derive(Clone)]
pub(super) struct SignedRoster {
    /// The last version of the room that it was found to fit.
    room: Weak<Room>,
    /// A hash of the epoch and the wallets. The epoch alone would not do: a failover can repeat one.
    listed: [u8; 32],
    is_paused: bool,
    signed_at: Timestamp,
    token: Arc<str>,
}

#[derive(Clone)]
pub(super) struct TokenBytes;

impl Weighter<SessionId, SignedRoster> for TokenBytes {
    fn weight(&self, _: &SessionId, roster: &SignedRoster) -> u64 {
        (roster.token.len() + size_of::<(Room, SignedRoster)>()) as u64
    }
}

pub(super) type Rosters = Cache<SessionId, SignedRoster, TokenBytes>;

pub(super) fn no_rosters() -> Rosters {
    Cache::with_weighter(ROSTER_CACHE_ITEMS, ROSTER_CACHE_BYTES, TokenBytes)
}

impl Gate {
    /// One signature serves until the room or its watch changes, or half of its life is gone.
    pub fn signed_roster(&self, room: &Arc<Room>) -> Arc<str> {
        let (id, now, is_paused) = (room.id(), self.clock.now(), self.watch.pause(room).is_some());
        let known = self.rosters.get(&id).filter(|it| {
            it.is_paused == is_paused && now.distance(it.signed_at) < ROSTER_LIFETIME / 2
        });
        if let Some(known) = known.as_ref().filter(|it| it.room.as_ptr() == Arc::as_ptr(room)) {
            return known.token.clone();
        }
        let add = |hash: Sha256, member: &Arc<Member>| hash.chain_update(member.wallet().address());
        let hash = room
            .members
            .iter()
            .fold(Sha256::new_with_prefix(room.progress.epoch.to_be_bytes()), add);
        let listed = hash.finalize().into();
        let (signed_at, token) = match known.filter(|it| it.listed == listed) {
            Some(known) => (known.signed_at, known.token),
            None => (now, self.tokens.roster(room, is_paused, now).into()),
        };
        let room = Arc::downgrade(room);
        self.rosters
            .insert(id, SignedRoster { room, listed, is_paused, signed_at, token: token.clone() });
        token
    }

    pub async fn pass(
        &self,
        caller: Caller,
        channel: ChannelId,
        audience: Audience,
    ) -> Result<Pass, GateError> {
        let (id, wallet) = (channel.session(), caller.proof.wallet);
        self.authenticate_asker(&caller, Action::Pass, id).await?;
        let room = self.room(id).await?.ok_or(RoomError::NotFound)?;
        room.member(wallet).ok_or(RoomError::NotMember)?;
        Ok(self.tokens.pass(&room, wallet, audience, self.clock.now()))
    }

    /// The member who holds this pass, by the room as it is stored at this moment.
    pub async fn door(
        &self,
        channel: ChannelId,
        audience: &Audience,
        pass: &str,
    ) -> Result<Wallet, Refused> {
        let id = channel.session();
        let wallet = self.tokens.holder_of(pass, id, audience, self.clock.now())?;
        let room = self.room_to_show(id).await?.ok_or(Refused::NotMember)?;
        let (member, now) = (room.member(wallet).ok_or(Refused::NotMember)?, self.clock.now());
        if let Some(pause) = self.watch.pause(&room).filter(|it| it.shuts_out(member, now)) {
            return Err(Refused::WatchPaused(pause));
        }
        if member.receipt_expires_at <= now {
            return Err(Refused::ReceiptExpired);
        }
        Ok(wallet)
    }

    /// For a call that changes nothing, and whose repeat so needs no memory of the first answer.
    pub(super) async fn authenticate_asker(
        &self,
        caller: &Caller,
        action: Action,
        room: SessionId,
    ) -> Result<(), GateError> {
        let _place = self.burden.place_for(false)?;
        match self.authenticate(caller, action, room).await {
            Ok(_) | Err(GateError::Identity(IdentityError::Repeated)) => Ok(()),
            Err(refusal) => Err(refusal),
        }
    }
}
