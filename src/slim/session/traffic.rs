//! Each message that a session sends or is sent, and the answers given in silent members' place.

use std::time::Duration;

use slim_datapath::{
    api::{
        CommandPayload, GroupUpdateOp, ProtoMessage, ProtoName, ProtoSessionMessageType as Kind,
        ProtoSessionType,
    },
    errors::MessageContext,
};
use tokio::time::{Instant, sleep_until};

use super::{Broken, Call, Event, MAX_FAREWELLS, PATIENCE, PATIENCE_WITH_JOINER, Session, TICK};
use crate::slim::{Address, screen};

impl Session {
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

    pub(super) async fn let_in(&mut self, message: ProtoMessage) {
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
}
