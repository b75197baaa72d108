//! The commands that a session has sent and wants acknowledged.

use std::time::Duration;

use slim_datapath::{
    api::{ProtoMessage, ProtoName, ProtoSessionMessageType as Kind},
    errors::MessageContext,
};
use tokio::time::Instant;

pub struct Step {
    pub command: MessageContext,
    due: Instant,
    /// The id of a welcome's addressee, or of the member whom a commit is about.
    subject: u128,
    /// Those who were members when it was sent.
    audience: Vec<u128>,
    answered: Vec<u128>,
}

impl Step {
    /// Whether this carried keys that `member` has not confirmed.
    pub fn lacks_answer_of(&self, member: &ProtoName) -> bool {
        let is_asked = match self.command.get_session_message_type() {
            Kind::GroupWelcome => self.subject == member.id(),
            Kind::GroupUpdate => {
                self.subject != member.id() && self.audience.contains(&member.id())
            }
            _ => false,
        };
        is_asked && !self.answered.contains(&member.id())
    }
}

/// A step stays until it is due, however it is answered, since the library may have refused an answer.
#[derive(Default)]
pub struct Steps(Vec<Step>);

impl Steps {
    pub fn add(&mut self, sent: &ProtoMessage, audience: Vec<u128>, patience: Duration) {
        let Some(command) = MessageContext::from_msg(sent) else { return };
        if self.0.iter().all(|step| step.command.message_id != command.message_id) {
            let about = sent
                .extract_group_update()
                .ok()
                .and_then(|it| it.participant.as_ref()?.name.clone());
            let subject = about.unwrap_or_else(|| sent.get_dst()).id();
            self.0.push(Step {
                command,
                due: Instant::now() + patience,
                subject,
                audience,
                answered: Vec::new(),
            });
        }
    }

    /// Gives a closing that all have now answered.
    pub fn note_answer(&mut self, command: u32, member: u128) -> Option<MessageContext> {
        let step = self.0.iter_mut().find(|step| step.command.message_id == command)?;
        if !step.answered.contains(&member) {
            step.answered.push(member);
        }
        let is_closing = step.command.get_session_message_type() == Kind::GroupClose;
        (is_closing && step.answered.len() >= step.audience.len()).then(|| step.command.clone())
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.0.iter().map(|step| step.due).min()
    }

    pub fn pop_due(&mut self) -> Option<Step> {
        let due = self.next_due()?;
        Some(self.0.remove(self.0.iter().position(|step| step.due == due)?))
    }
}
