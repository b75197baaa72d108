//! The use cases. Every signed call takes the one path in [`call`].

mod burden;
mod call;
mod channel;
mod check;
mod door;
mod error;
mod events;
mod headcount;
mod limits;
mod listing;
mod memo;
mod paid;
mod publish;
mod recovery;
mod requester;
mod rooms;
mod watch;

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{
    burden::Burden, call::Command, check::Check, door::Rosters, events::Listeners,
    limits::Allowance, recovery::Leases, rooms::Rooms, watch::Watch,
};
pub use self::{
    burden::Load,
    call::{Answer, Caller, Held},
    check::Entrant,
    door::Refused,
    error::GateError,
    events::Logged,
    limits::Limits,
    listing::{Keepers, Listing},
    paid::Tender,
    requester::Requester,
    watch::{Pause, PauseReason, WatchSettings},
};
pub(crate) use self::{headcount::Headcount, rooms::ROOMS};
use crate::{
    attest::Attester,
    billing::{Balance, Billing, Purchase},
    condition::ChainId,
    identity::{Action, Challenge, Challenges, IdentityError, Tokens, WalletProofs},
    primitives::{Clock, Invalid, LinkedWallet, Wallet},
    receipt::Receipt,
    room::{ChannelId, Declaration, Member, Room, SessionId, SlimModerator, Step, Terms},
    store::{Store, StoreError},
};

pub struct Gate {
    store: Store,
    rooms: Rooms,
    challenges: Challenges,
    wallet_proofs: WalletProofs,
    attester: Arc<dyn Attester>,
    billing: Billing,
    leases: Leases,
    limits: Limits,
    burden: Burden,
    clock: Arc<dyn Clock>,
    /// The rooms in which this process is running a re-verify that will start the 60-second window.
    reverifying: Mutex<HashSet<SessionId>>,
    calls: TaskTracker,
    tokens: Tokens,
    rosters: Rosters,
    listeners: Mutex<Listeners>,
    watch: Watch,
    slim_moderator: Option<SlimModerator>,
    stopping: CancellationToken,
}

/// What a gate is made of.
pub struct Parts {
    pub store: Store,
    pub challenges: Challenges,
    pub wallet_proofs: WalletProofs,
    pub tokens: Tokens,
    pub attester: Arc<dyn Attester>,
    pub billing: Billing,
    pub limits: Limits,
    pub watch: WatchSettings,
    pub slim_moderator: Option<SlimModerator>,
    pub clock: Arc<dyn Clock>,
}

impl Gate {
    pub fn new(parts: Parts) -> Arc<Self> {
        Arc::new(Self {
            rooms: Rooms::new(parts.store.clone(), parts.clock.clone()),
            watch: Watch::new(parts.watch, parts.clock.clone()),
            store: parts.store,
            challenges: parts.challenges,
            wallet_proofs: parts.wallet_proofs,
            tokens: parts.tokens,
            attester: parts.attester,
            billing: parts.billing,
            burden: Burden::new(&parts.limits),
            limits: parts.limits,
            slim_moderator: parts.slim_moderator,
            clock: parts.clock,
            leases: Leases::default(),
            reverifying: Mutex::default(),
            calls: TaskTracker::new(),
            rosters: door::no_rosters(),
            listeners: Mutex::default(),
            stopping: CancellationToken::new(),
        })
    }

    pub async fn challenge(
        &self,
        requester: Requester,
        wallet: Wallet,
        action: Action,
        channel: Option<ChannelId>,
    ) -> Result<Challenge, GateError> {
        if matches!(action, Action::Declare | Action::Credits) && channel.is_some() {
            return Err(Invalid::field("channelId", "does not go with this action").into());
        }
        self.count(Allowance::Challenges(requester)).await?;
        Ok(self.challenges.issue(wallet, action, channel).await?)
    }

    /// The challenge's id, and the message to sign.
    pub async fn challenge_linked(
        &self,
        requester: Requester,
        wallet: LinkedWallet,
    ) -> Result<(String, String), GateError> {
        self.count(Allowance::Challenges(requester)).await?;
        Ok(self.wallet_proofs.challenge(wallet).await?)
    }

    pub async fn prove_linked(
        &self,
        requester: Requester,
        wallet: LinkedWallet,
        challenge_id: Option<&str>,
        signature: Option<&str>,
    ) -> Result<String, GateError> {
        let id = challenge_id.ok_or(IdentityError::Missing("challengeId"))?;
        let signature = signature.ok_or(IdentityError::Missing("signature"))?;
        self.count(Allowance::WalletProofs(requester)).await?;
        Ok(self.wallet_proofs.prove(id, wallet, signature).await?)
    }

    pub async fn declare(
        self: &Arc<Self>,
        caller: Caller,
        declared: Declaration,
        mut entrant: Entrant,
    ) -> Result<Answer, GateError> {
        let (channel, creator) = (ChannelId::opened_by(caller.request), caller.proof.wallet);
        let slim = self.accept_slim(&mut entrant)?.map(|moderator| moderator.channel_for(channel));
        let (max_capacity, now) = (self.limits.max_capacity, self.clock.now());
        let terms = Terms::new(channel, creator, declared, slim, max_capacity, now)?;
        self.attester.validate(&terms.conditions)?;
        let standing = terms.applicant(&entrant.application)?.standing;
        self.attester
            .validate(&standing)
            .map_err(|fault| Invalid::field("agentStanding", fault.reason))?;
        let check = Box::new(Check::Declare(Arc::new(terms), entrant));
        self.call(caller, Action::Declare, channel.session(), Command::Check(check)).await
    }

    pub async fn join(
        self: &Arc<Self>,
        caller: Caller,
        channel: ChannelId,
        mut entrant: Entrant,
    ) -> Result<Answer, GateError> {
        self.accept_slim(&mut entrant)?;
        self.call(
            caller,
            Action::Join,
            channel.session(),
            Command::Check(Box::new(Check::Join(entrant))),
        )
        .await
    }

    pub async fn reverify(
        self: &Arc<Self>,
        caller: Caller,
        id: SessionId,
    ) -> Result<Answer, GateError> {
        self.call(caller, Action::Reverify, id, Command::Check(Box::new(Check::Reverify))).await
    }

    pub async fn kick(
        self: &Arc<Self>,
        caller: Caller,
        channel: ChannelId,
        wallet: Wallet,
    ) -> Result<Answer, GateError> {
        let by = caller.proof.wallet;
        if by == wallet {
            let reason = "is the creator's own: to close the room, leave it";
            return Err(Invalid::field("wallet", reason).into());
        }
        let step = Step::Kick { by, wallet };
        self.call(caller, Action::Kick, channel.session(), Command::Take(step)).await
    }

    pub async fn leave(
        self: &Arc<Self>,
        caller: Caller,
        channel: ChannelId,
    ) -> Result<Answer, GateError> {
        let step = Step::Leave { wallet: caller.proof.wallet };
        self.call(caller, Action::Leave, channel.session(), Command::Take(step)).await
    }

    pub async fn credits(&self, caller: Caller) -> Result<Balance, GateError> {
        self.authenticate_asker(&caller, Action::Credits, SessionId::default()).await?;
        Ok(self.billing.ledger.balance(caller.proof.wallet).await?)
    }

    pub async fn claim_purchase(
        &self,
        requester: Requester,
        chain: ChainId,
        transaction: &str,
    ) -> Result<Vec<Purchase>, GateError> {
        self.billing.till()?;
        let _place = self.burden.place_for(true)?;
        self.count(Allowance::Purchases(requester)).await?;
        Ok(self.billing.claim_purchase(chain, transaction).await?)
    }

    pub fn billing(&self) -> &Billing {
        &self.billing
    }

    /// The room as it is stored now, started or not.
    pub async fn room(&self, id: SessionId) -> Result<Option<Arc<Room>>, StoreError> {
        Ok(self.rooms.load(id).await?.map(|loaded| loaded.room))
    }

    /// Each member's receipt, or `None` for one that has been removed since the room was read.
    pub async fn receipts(
        &self,
        id: SessionId,
        members: &[Arc<Member>],
    ) -> Result<Vec<Option<Receipt>>, StoreError> {
        self.rooms.receipts(id, members).await
    }

    pub fn jwks_url(&self) -> &str {
        self.attester.jwks_url()
    }

    /// Whether it is worth sending this process a request.
    pub async fn ensure_ready(&self) -> Result<(), GateError> {
        if self.stopping.is_cancelled() {
            return Err(GateError::Overloaded);
        }
        Ok(self.room(SessionId::default()).await.map(drop)?)
    }

    /// Ends the event streams, and waits for the calls under way, those whose callers have hung up included.
    pub async fn finish_calls(&self) {
        self.stopping.cancel();
        self.calls.close();
        self.calls.wait().await;
    }
}
