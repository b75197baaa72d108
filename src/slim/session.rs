//! One of the library's moderator sessions, kept moving.
//!
//! The library does one thing at a time, and waits 11 s for each silent member, or for ever. We see
//! each command that it sends, so after a short wait we answer in the silent ones' place. That is
//! safe because commands arrive in order, and a member who missed a commit asks to rejoin.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use slim_datapath::{
    api::{
        CommandPayload, GroupUpdateOp, ParticipantState, ProtoMessage, ProtoName,
        ProtoSessionMessageType as Kind, ProtoSessionType,
    },
    errors::{ErrorPayload, MessageContext},
};
use slim_session::{
    AppChannelReceiver, CompletionHandle, SessionError, session_controller::SessionController,
};
use tokio::time::{Instant, sleep_until};

use super::{
    Address, ChangeError, Host, Member, SlimError,
    host::{OPENED_AT, Traffic},
    screen,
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

    /// It loses nothing if it is cancelled.
    pub async fn next(&mut self) -> Event {
        let step_due = self.steps.next_due();
        loop {
            // In this order a command is noted before its answer, and a flood stops no clock.
            return tokio::select! {
                biased;
                Some(message) = self.traffic.sent.recv() => Event::Sent(Box::new(message)),
                () = sleep_until(step_due.unwrap_or(self.next_tick)), if step_due.is_some() => Event::Silence,
                () = sleep_until(self.next_tick) => Event::Tick,
                event = self.events.recv() => if event.is_some() { continue } else { Event::Ended },
                Some(message) = self.traffic.received.recv() => Event::Received(Box::new(message)),
            };
        }
    }

    pub async fn handle(&mut self, event: Event) -> Result<(), Broken> {
        match event {
            Event::Sent(message) => self.note(*message).await,
            Event::Received(message) => self.let_in(*message).await,
            Event::Silence => self.acknowledge_for_all().await,
            Event::Tick if self.is_changing => self.next_tick = Instant::now() + TICK,
            Event::Tick => {
                self.next_tick = Instant::now() + PATIENCE;
                self.take_stock().await?;
            }
            Event::Ended => return Err(Broken("the session has ended".into())),
        }
        Ok(())
    }

    async fn note(&mut self, sent: ProtoMessage) {
        match sent.get_session_message_type() {
            Kind::DiscoveryRequest | Kind::JoinRequest => {
                self.call
                    .iter_mut()
                    .for_each(|call| call.request = MessageContext::from_msg(&sent));
            }
            // Nothing depends on the answer, so nobody waits for it.
            Kind::LeaveRequest => {
                self.answer(Kind::LeaveReply, sent.get_id(), sent.get_dst()).await;
                if let Some(to) = Address::of(&sent.get_dst())
                    && self.farewells.len() < MAX_FAREWELLS
                {
                    self.farewells.insert(to.name, sent);
                }
            }
            kind @ (Kind::GroupWelcome
            | Kind::GroupUpdate
            | Kind::GroupClose
            | Kind::RejoinReply
            | Kind::UpdateParticipantState) => {
                let patience = match kind {
                    Kind::GroupClose if self.members.is_empty() => Duration::ZERO,
                    Kind::GroupWelcome => PATIENCE_WITH_JOINER,
                    _ => PATIENCE,
                };
                self.steps.add(
                    &sent,
                    self.members.iter().filter_map(|it| it.address.id).collect(),
                    patience,
                );
                if kind == Kind::GroupWelcome {
                    self.call.iter_mut().for_each(|call| call.request = None);
                }
                let removal =
                    sent.extract_group_update().ok().filter(|it| it.op() == GroupUpdateOp::Remove);
                if let Some(removed) = removal.and_then(|it| it.participant.as_ref()?.name.as_ref())
                {
                    self.leavers.retain(|leaver| !leaver.is_routed_as(removed));
                }
            }
            _ => {}
        }
    }

    async fn let_in(&mut self, message: ProtoMessage) {
        let (kind, id, source) =
            (message.get_session_message_type(), message.get_id(), message.get_source());
        if kind == Kind::LeaveReply {
            return self.farewells.retain(|_, farewell| farewell.get_id() != id);
        }
        let call = self.call.as_ref().filter(|call| call.invitee.is_routed_as(&source));
        let member = self
            .members
            .iter()
            .map(|it| &it.address)
            .find(|it| it.id == Some(source.id()) && it.is_routed_as(&source));
        let sender = match kind {
            // The library panics at a reply that it does not expect.
            Kind::DiscoveryReply | Kind::JoinReply => {
                let is_awaited = |call: &&Call| {
                    !call.is_withdrawn
                        && call.request.as_ref().is_some_and(|it| it.message_id == id)
                };
                call.filter(is_awaited).map(|call| &call.invitee)
            }
            Kind::GroupAck => member.or(call.map(|call| &call.invitee)),
            _ => member,
        };
        let Some(sender) =
            sender.filter(|it| screen::passes(&message, it, &self.host.trust)).cloned()
        else {
            return;
        };
        self.silent.retain(|it| *it != sender);
        match kind {
            // These two go in as our own, which spares the library checking them again, several times slower.
            Kind::GroupAck => match self.steps.note_answer(id, source.id()) {
                Some(close) => self.give_up(close).await,
                None => self.answer(kind, id, source).await,
            },
            Kind::DiscoveryReply => {
                if let Some(call) = &mut self.call {
                    (call.request, call.since, call.has_answered) = (None, Instant::now(), true);
                }
                self.controller.on_message_from_app(message).await.ok();
            }
            Kind::GroupNack if self.stale.contains(&sender) => {}
            Kind::GroupNack => self.stale.push(sender),
            Kind::RejoinRequest | Kind::LeaveRequest if self.is_changing => {
                if self.held.iter().all(|it| it.get_source() != source) {
                    self.held.push_back(message);
                }
            }
            _ => {
                if kind == Kind::LeaveRequest && !self.leavers.contains(&sender) {
                    self.leavers.push(sender);
                }
                self.controller.on_message_from_slim(message).await.ok();
            }
        }
    }

    /// The library ignores an acknowledgement that it has had, or no longer wants.
    async fn acknowledge_for_all(&mut self) {
        let Some(step) = self.steps.pop_due() else { return };
        let command = step.command.clone();
        // A session that is closing takes nothing more from its app.
        if command.get_session_message_type() == Kind::GroupClose {
            return self.give_up(command).await;
        }
        for (member, _) in self.controller.participants_list().await.unwrap_or_default() {
            let missing = Address::of(&member)
                .filter(|it| step.lacks_answer_of(&member) && *it != self.host.address);
            if let Some(missing) = missing.filter(|it| !self.silent.contains(it)) {
                self.silent.push(missing);
                self.wants_roll_call |=
                    command.get_session_message_type() == Kind::GroupUpdate && self.is_encrypted();
            }
            self.answer(Kind::GroupAck, command.message_id, member).await;
        }
    }

    /// As if from `member`. What an app hands to its own session is not checked for a signature.
    async fn answer(&self, kind: Kind, id: u32, member: ProtoName) {
        let payload = match kind {
            Kind::LeaveReply => CommandPayload::builder().leave_reply(),
            _ => CommandPayload::builder().group_ack(),
        };
        let mut answer = ProtoMessage::builder()
            .source(member)
            .destination(self.controller.source().clone())
            .identity("")
            .session_type(ProtoSessionType::Multicast)
            .session_message_type(kind)
            .session_id(self.controller.id())
            .message_id(id)
            .payload(payload.as_content())
            .build_publish()
            .expect("every field is set");
        answer.set_incoming_conn(Some(self.host.node.connection));
        self.controller.on_message_from_app(answer).await.ok();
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
