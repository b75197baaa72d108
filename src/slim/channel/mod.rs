//! One channel, and the changes that can be asked of it.

mod queue;

use std::{collections::VecDeque, sync::Arc};

use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use self::queue::Queue;
use super::{Address, Host, Member, SlimError, session::Session};
use crate::primitives::{MAX_SLIM_MEMBERS, SlimName};

const MAX_WAITING: usize = 1024;
/// A try takes a second, and other changes go ahead between two.
const TRIES_TO_ADD: u32 = 5;

#[derive(Debug, Clone, thiserror::Error)]
pub enum ChangeError {
    #[error("participant already in group")]
    AlreadyMember,
    #[error("participant not found in group")]
    NotMember,
    #[error("no answer: it or the SLIM node is offline, or a key is not trusted")]
    NoAnswer,
    #[error("the member {0} cannot take keys that include it, and may not trust its key")]
    Opposed(SlimName),
    #[error("the channel has {MAX_SLIM_MEMBERS} participants, which is the most")]
    Full,
    #[error("{MAX_WAITING} changes are waiting already")]
    Busy,
    #[error("it was removed meanwhile")]
    Withdrawn,
    #[error("the channel has been deleted")]
    Closed,
    #[error(transparent)]
    Slim(SlimError),
}

type Reply = oneshot::Sender<Result<(), ChangeError>>;

struct Invitation {
    invitee: Address,
    tries_left: u32,
    /// If members cannot follow it, it is undone. Otherwise they are removed.
    yields_to_members: bool,
    /// `None` for a member who is being given the keys again.
    reply: Option<Reply>,
}

impl Invitation {
    fn is_withdrawn(&self) -> bool {
        self.reply.as_ref().is_some_and(Reply::is_closed)
    }

    fn end(self, outcome: Result<(), ChangeError>) {
        self.reply.map(|reply| reply.send(outcome));
    }
}

/// Dropping the last one leaves the channel as it is, for a later start to restore.
#[derive(Clone)]
pub struct Channel {
    invitations: mpsc::Sender<Invitation>,
    removals: mpsc::Sender<(SlimName, Reply)>,
    members: watch::Receiver<Vec<Member>>,
    closing: CancellationToken,
}

impl Channel {
    pub fn new(host: Arc<Host>, name: SlimName, is_encrypted: bool) -> Self {
        Self::start(host, name, is_encrypted, None)
    }

    pub(super) fn around(host: Arc<Host>, session: Session) -> Self {
        Self::start(host, session.name.clone(), session.is_encrypted(), Some(Box::new(session)))
    }

    fn start(
        host: Arc<Host>,
        name: SlimName,
        is_encrypted: bool,
        session: Option<Box<Session>>,
    ) -> Self {
        let (invitations, removals) = (mpsc::channel(MAX_WAITING), mpsc::channel(MAX_WAITING));
        let members = watch::channel(session.iter().flat_map(|it| it.members()).cloned().collect());
        let closing = CancellationToken::new();
        let queue = Queue {
            host,
            name,
            is_encrypted,
            session,
            invitations: invitations.1,
            removals: removals.1,
            waiting: VecDeque::new(),
            members: members.0,
            closing: closing.clone(),
        };
        tokio::spawn(queue.run());
        Self { invitations: invitations.0, removals: removals.0, members: members.1, closing }
    }

    /// For an owner, whose add must not cost another member its place.
    pub async fn add(&self, invitee: Address) -> Result<(), ChangeError> {
        self.ask_in(invitee, TRIES_TO_ADD, true).await
    }

    /// One try, for someone on a list. No member can keep it out.
    pub async fn invite(&self, invitee: Address) -> Result<(), ChangeError> {
        self.ask_in(invitee, 1, false).await
    }

    async fn ask_in(
        &self,
        invitee: Address,
        tries_left: u32,
        yields_to_members: bool,
    ) -> Result<(), ChangeError> {
        let order =
            |reply| Invitation { invitee, tries_left, yields_to_members, reply: Some(reply) };
        ask(&self.invitations, order).await
    }

    pub async fn remove(&self, member: SlimName) -> Result<(), ChangeError> {
        ask(&self.removals, |reply| (member, reply)).await
    }

    /// Tells the members, and forgets the keys.
    pub async fn close(&self) {
        self.closing.cancel();
        self.removals.closed().await;
    }

    /// Everyone who holds the keys or is about to be given them again, but for the moderator.
    pub fn members(&self) -> watch::Receiver<Vec<Member>> {
        self.members.clone()
    }
}

async fn ask<T>(
    queue: &mpsc::Sender<T>,
    order: impl FnOnce(Reply) -> T,
) -> Result<(), ChangeError> {
    let (reply, answer) = oneshot::channel();
    if let Err(mpsc::error::TrySendError::Full(_)) = queue.try_send(order(reply)) {
        return Err(ChangeError::Busy);
    }
    answer.await.unwrap_or(Err(ChangeError::Closed))
}
