//! One of the library's moderator sessions, kept moving.
//!
//! The library does one thing at a time, and waits 11 s for each silent member, or for ever. We see
//! each command that it sends, so after a short wait we answer in the silent ones' place. That is
//! safe because commands arrive in order, and a member who missed a commit asks to rejoin.

mod traffic;

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use slim_datapath::{
    api::{ParticipantState, ProtoMessage, ProtoName},
    errors::{ErrorPayload, MessageContext},
};
use slim_session::{
    AppChannelReceiver, CompletionHandle, SessionError, session_controller::SessionController,
};
use tokio::time::Instant;

use super::{
    Address, ChangeError, Host, Member, SlimError,
    host::{OPENED_AT, Traffic},
    steps::Steps,
};
use crate::primitives::SlimName;

const PATIENCE: Duration = Duration::from_secs(1);
/// For an invitee that has answered once. Given up, it is left with half a session.
const PATIENCE_WITH_JOINER: Duration = Duration::from_secs(2);
/// While a removal waits, an invitee has this share of its time.
const HASTE: u32 = 5;
const TICK: Duration = Duration::from_millis(50);
/// No change takes this long unless the library is stuck.
const STUCK: Duration = Duration::from_secs(15);
const MAX_FAREWELLS: usize = 256;

pub enum Event {
    Sent(Box<ProtoMessage>),
    Received(Box<ProtoMessage>),
    Silence,
    Tick,
    Ended,
}

/// The session cannot be trusted to follow its roster any more.
#[derive(Debug)]
pub struct Broken(pub String);

pub enum Failure {
    Refused(ChangeError),
    Broken(Broken),
}

#[derive(PartialEq)]
pub enum Pace {
    Usual,
    /// A removal is waiting.
    Hurried,
    Withdrawn,
}

/// An invitation, up to its welcome.
struct Call {
    invitee: Address,
    /// The request that is unanswered.
    request: Option<MessageContext>,
    since: Instant,
    has_answered: bool,
    is_withdrawn: bool,
}

pub struct Session {
    pub name: SlimName,
    host: Arc<Host>,
    controller: Arc<SessionController>,
    events: AppChannelReceiver,
    traffic: Traffic,
    members: Vec<Member>,
    steps: Steps,
    /// Members who have left a commit unanswered, and have not been heard from since.
    silent: Vec<Address>,
    /// Members who are there, but are not on the present keys.
    stale: Vec<Address>,
    wants_roll_call: bool,
    call: Option<Call>,
    is_changing: bool,
    /// Requests to rejoin or leave, which would overtake a change. One goes in after each change.
    held: VecDeque<ProtoMessage>,
    /// Members who have asked to leave, until the keys have been rotated for it.
    leavers: Vec<Address>,
    /// Unanswered ones. An agent that has missed its farewell takes no new invitation.
    farewells: HashMap<SlimName, ProtoMessage>,
    next_tick: Instant,
}

impl Session {
    pub(super) fn new(
        host: Arc<Host>,
        name: SlimName,
        controller: Arc<SessionController>,
        events: AppChannelReceiver,
        traffic: Traffic,
    ) -> Self {
        Self {
            name,
            host,
            controller,
            events,
            traffic,
            members: Vec::new(),
            steps: Steps::default(),
            silent: Vec::new(),
            stale: Vec::new(),
            wants_roll_call: false,
            call: None,
            is_changing: false,
            held: VecDeque::new(),
            leavers: Vec::new(),
            farewells: HashMap::new(),
            next_tick: Instant::now() + PATIENCE,
        }
    }

    /// The moderator is not one.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    pub fn stayers(&self) -> impl Iterator<Item = &Address> {
        self.members.iter().map(|it| &it.address).filter(|it| !self.leavers.contains(it))
    }

    pub fn is_encrypted(&self) -> bool {
        self.controller.session_config().mls_settings.is_some()
    }

    pub fn age(&self) -> Duration {
        let opened_at = self.controller.metadata().get(OPENED_AT).and_then(|it| it.parse().ok());
        opened_at.map_or(Duration::MAX, |at| self.host.clock.now().since(at))
    }

    pub async fn invite(
        &mut self,
        invitee: &Address,
        pace: impl Fn() -> Pace,
    ) -> Result<(), Failure> {
        self.repeat_farewell(&invitee.name).await.map_err(Failure::Broken)?;
        let started = self.controller.invite_participant(&invitee.to_proto()).await;
        let since = Instant::now();
        self.call = Some(Call {
            invitee: invitee.clone(),
            request: None,
            since,
            has_answered: false,
            is_withdrawn: false,
        });
        let ended = self.see_through(started, pace).await;
        self.call = None;
        let ended = ended.map_err(Failure::Broken)?;
        // It has not taken the keys, as when it does not trust one of the members.
        if let Some(joiner) = self.silent.iter().find(|it| invitee.covers(it)).cloned() {
            self.remove(&joiner).await.map_err(Failure::Broken)?;
        }
        match ended {
            _ if self.members.iter().any(|it| invitee.covers(&it.address)) => {
                self.farewells.remove(&invitee.name);
                Ok(())
            }
            // MLS reads every member's token to add one, and refuses if any has expired.
            Err(error @ SessionError::SessionCleanupFailed { .. }) => {
                Err(Failure::Refused(ChangeError::Slim(SlimError::of(error))))
            }
            _ => Err(Failure::Refused(ChangeError::NoAnswer)),
        }
    }

    /// Ends when the others have the new keys, or have had their time to say so.
    pub async fn remove(&mut self, member: &Address) -> Result<(), Broken> {
        let started = self.controller.remove_participant(&member.to_proto()).await;
        // Here the roster is not enough: the library strikes a member off even if MLS then fails.
        self.see_through(started, || Pace::Usual)
            .await?
            .map_err(|error| Broken(error.to_string()))?;
        for list in [&mut self.leavers, &mut self.silent, &mut self.stale] {
            list.retain(|it| it != member);
        }
        Ok(())
    }

    pub fn wants_roll_call(&self) -> bool {
        self.wants_roll_call
    }

    /// The members who are there, and could not follow a commit. A member does not say so: it goes
    /// on with old keys. But it does object when the moderator announces a later epoch.
    pub async fn call_roll(&mut self) -> Result<Vec<Address>, Broken> {
        self.wants_roll_call = false;
        let started = self.controller.rejoin().await;
        self.wants_roll_call |= self.see_through(started, || Pace::Usual).await?.is_err();
        Ok(std::mem::take(&mut self.stale))
    }

    pub async fn close(mut self) {
        self.is_changing = true;
        self.steps = Steps::default();
        self.controller.close().ok();
        let give_up = Instant::now() + STUCK;
        while Instant::now() < give_up && self.tend().await.is_ok() {}
    }

    async fn see_through(
        &mut self,
        started: Result<CompletionHandle, SessionError>,
        pace: impl Fn() -> Pace,
    ) -> Result<Result<(), SessionError>, Broken> {
        let mut change = started.map_err(|error| Broken(error.to_string()))?;
        let give_up = Instant::now() + STUCK;
        self.is_changing = true;
        self.next_tick = Instant::now() + TICK;
        let ended = loop {
            tokio::select! {
                biased;
                ended = &mut change => break ended,
                event = self.next() => {
                    self.call.iter_mut().for_each(|call| call.is_withdrawn = pace() == Pace::Withdrawn);
                    self.handle(event).await?;
                }
            }
            if give_up < Instant::now() {
                return Err(Broken("a change did not end".into()));
            }
            self.end_overdue_call(pace() == Pace::Hurried).await;
        };
        self.is_changing = false;
        self.take_stock().await.map(|()| ended)
    }

    async fn take_stock(&mut self) -> Result<(), Broken> {
        let is_off_roster = |it: &Address| self.members.iter().all(|m| m.address != *it);
        if self.leavers.iter().any(is_off_roster) {
            return Err(Broken("a member left, and the keys were not rotated".into()));
        }
        self.look_at_roster().await;
        if let Some(request) = self.held.pop_front() {
            self.let_in(request).await;
        }
        Ok(())
    }

    async fn end_overdue_call(&mut self, is_hurried: bool) {
        let Some(call) = &mut self.call else { return };
        let patience = if call.has_answered { PATIENCE_WITH_JOINER } else { PATIENCE };
        let is_overdue =
            call.since.elapsed() > if is_hurried { patience / HASTE } else { patience };
        if let Some(request) = call.request.take_if(|_| is_overdue || call.is_withdrawn) {
            self.give_up(request).await;
        }
    }

    async fn give_up(&self, command: MessageContext) {
        let ctx = Box::new(ErrorPayload::new("no answer".into(), Some(command)));
        self.controller
            .on_error_message_from_slim(SessionError::SlimSendFailure { ctx })
            .await
            .ok();
    }

    async fn repeat_farewell(&mut self, name: &SlimName) -> Result<(), Broken> {
        let Some(farewell) = self.farewells.get(name).cloned() else { return Ok(()) };
        self.host.to_node.send(Ok(farewell)).await.ok();
        self.next_tick = Instant::now() + TICK;
        let give_up = self.next_tick;
        while self.farewells.contains_key(name) && Instant::now() < give_up {
            self.tend().await?;
        }
        Ok(())
    }

    async fn tend(&mut self) -> Result<(), Broken> {
        let event = self.next().await;
        self.handle(event).await
    }

    pub(super) async fn look_at_roster(&mut self) {
        let Ok(roster) = self.controller.participants_list().await else { return };
        let member = |(name, state): (ProtoName, _)| {
            Some(Member {
                address: Address::of(&name)?,
                is_online: state == ParticipantState::Online,
            })
        };
        self.members = roster.into_iter().filter_map(member).collect();
        self.members.retain(|member| member.address != self.host.address);
        self.members.sort_unstable_by(|a, b| a.address.name.cmp(&b.address.name));
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.host.forget(&self.name, self.controller.id());
    }
}
