//! One channel: its queue of changes, removals first, and the session that carries them out.
//!
//! A session is opened only by an invitation, so an empty channel costs SLIM nothing. A session
//! that cannot be trusted is replaced, with new keys, and its members are invited again.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::{
    Address, Host, Member, SlimError,
    session::{Broken, Failure, Pace, Session},
};
use crate::primitives::{MAX_SLIM_MEMBERS, SlimName};

/// MLS holds the token with which each member joined, and cannot change a group once one of them
/// has expired. SLIM's tokens live an hour.
const MAX_AGE: Duration = Duration::from_mins(55);
/// An invitee can make MLS fail on purpose, but not have the keys replaced more often than this.
const MIN_AGE: Duration = Duration::from_mins(1);
const MAX_WAITING: usize = 1024;
const TRIES_TO_CARRY_OVER: u32 = 3;

#[derive(Debug, Clone, thiserror::Error)]
pub enum ChangeError {
    #[error("participant already in group")]
    AlreadyMember,
    #[error("participant not found in group")]
    NotMember,
    #[error("no answer: it or the SLIM node is offline, or a key is not trusted")]
    NoAnswer,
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
    /// `None` for a member of the session before.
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

    /// A try takes a second, and other changes go ahead between two.
    pub async fn invite(&self, invitee: Address, tries: u32) -> Result<(), ChangeError> {
        ask(&self.invitations, |reply| Invitation {
            invitee,
            tries_left: tries,
            reply: Some(reply),
        })
        .await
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

struct Queue {
    host: Arc<Host>,
    name: SlimName,
    is_encrypted: bool,
    session: Option<Box<Session>>,
    invitations: mpsc::Receiver<Invitation>,
    removals: mpsc::Receiver<(SlimName, Reply)>,
    /// In order. One that has another try goes to the back.
    waiting: VecDeque<Invitation>,
    members: watch::Sender<Vec<Member>>,
    closing: CancellationToken,
}

impl Queue {
    async fn run(mut self) {
        loop {
            let is_any_waiting = !self.waiting.is_empty();
            let wants_roll_call = self.session.as_ref().is_some_and(|it| it.wants_roll_call());
            let event = async { Some(self.session.as_mut()?.next().await) };
            // The work is boxed, so that an idle channel stays small.
            tokio::select! {
                biased;
                () = self.closing.cancelled() => return Box::pin(self.end_session()).await,
                removal = self.removals.recv() => {
                    let Some((member, reply)) = removal else { return };
                    let removed = Box::pin(self.remove(&member)).await;
                    self.publish();
                    reply.send(removed).ok();
                }
                () = async {}, if wants_roll_call => Box::pin(self.expel_the_stale()).await,
                Some(invitation) = self.invitations.recv() => self.enqueue(invitation),
                () = async {}, if is_any_waiting => {
                    let invitation = self.waiting.pop_front().expect("there is one");
                    Box::pin(self.try_once(invitation)).await;
                }
                Some(event) = event => {
                    let session = self.session.as_mut().expect("the event is its own");
                    if let Err(cause) = Box::pin(session.handle(event)).await {
                        Box::pin(self.replace_session(cause)).await;
                    }
                    self.publish();
                }
            }
        }
    }

    fn enqueue(&mut self, invitation: Invitation) {
        if self.waiting.len() < MAX_WAITING {
            self.waiting.push_back(invitation);
        } else {
            invitation.end(Err(ChangeError::Busy));
        }
    }

    /// A removal overtakes an earlier add of the same name, and so has to withdraw it.
    async fn remove(&mut self, name: &SlimName) -> Result<(), ChangeError> {
        while let Ok(invitation) = self.invitations.try_recv() {
            self.enqueue(invitation);
        }
        let address = self.everyone().into_iter().map(|it| it.address).find(|it| it.name == *name);
        if let Some(address) = &address {
            self.expel(address).await;
        }
        let (withdrawn, others): (VecDeque<_>, _) =
            self.waiting.drain(..).partition(|it| it.invitee.name == *name);
        self.waiting = others;
        let was_known = address.is_some() || !withdrawn.is_empty();
        withdrawn.into_iter().for_each(|it| it.end(Err(ChangeError::Withdrawn)));
        if was_known { Ok(()) } else { Err(ChangeError::NotMember) }
    }

    /// They would go on speaking under keys that a removed member may hold.
    async fn expel_the_stale(&mut self) {
        let Some(session) = &mut self.session else { return };
        match session.call_roll().await {
            Err(cause) => self.replace_session(cause).await,
            Ok(stale) => {
                for address in stale {
                    let (channel, member) = (&self.name, &address.name);
                    tracing::warn!(%channel, %member, "a member cannot follow the keys, and is removed: it may not trust another");
                    self.expel(&address).await;
                }
            }
        }
        self.publish();
    }

    async fn expel(&mut self, address: &Address) {
        self.replace_if_old().await;
        if let Some(session) = &mut self.session
            && session.members().iter().any(|member| member.address == *address)
            && let Err(cause) = session.remove(address).await
        {
            self.replace_session(cause).await;
        }
    }

    async fn try_once(&mut self, mut invitation: Invitation) {
        if invitation.is_withdrawn() {
            return;
        }
        let invited = self.invite(&invitation).await;
        invitation.tries_left = invitation.tries_left.saturating_sub(1);
        if matches!(invited, Err(ChangeError::NoAnswer)) && invitation.tries_left > 0 {
            self.waiting.push_back(invitation);
            return self.publish();
        }
        self.publish();
        if let (None, Err(error)) = (&invitation.reply, &invited) {
            let (channel, member) = (&self.name, &invitation.invitee.name);
            tracing::warn!(%channel, %member, %error, "a member was lost when the keys were replaced");
        }
        invitation.end(invited);
    }

    async fn invite(&mut self, invitation: &Invitation) -> Result<(), ChangeError> {
        let (invitee, everyone) = (&invitation.invitee, self.everyone());
        let is_inside = everyone.iter().any(|it| it.address.name == invitee.name);
        if is_inside || invitee.name == self.host.address.name {
            return Err(ChangeError::AlreadyMember);
        }
        if everyone.len() >= MAX_SLIM_MEMBERS {
            return Err(ChangeError::Full);
        }
        self.replace_if_old().await;
        let session = match &mut self.session {
            Some(session) => session,
            None => {
                let session = self.host.open(&self.name, self.is_encrypted).await;
                self.session.insert(Box::new(session.map_err(ChangeError::Slim)?))
            }
        };
        let pace = || match invitation.is_withdrawn() || self.closing.is_cancelled() {
            true => Pace::Withdrawn,
            false if self.removals.is_empty() => Pace::Usual,
            false => Pace::Hurried,
        };
        let cause = match session.invite(invitee, pace).await {
            Ok(()) => return Ok(()),
            Err(Failure::Refused(ChangeError::Slim(error))) if session.age() > MIN_AGE => {
                Broken(error.to_string())
            }
            Err(Failure::Refused(error)) => return Err(error),
            Err(Failure::Broken(cause)) => cause,
        };
        self.replace_session(cause).await;
        Err(ChangeError::NoAnswer)
    }

    async fn replace_if_old(&mut self) {
        if self.is_encrypted && self.session.as_ref().is_some_and(|it| it.age() > MAX_AGE) {
            self.replace_session(Broken("its members' tokens are running out".into())).await;
        }
    }

    async fn replace_session(&mut self, Broken(cause): Broken) {
        let stayers: Vec<_> = self.session.iter().flat_map(|it| it.stayers()).cloned().collect();
        if !stayers.is_empty() {
            tracing::info!(channel = %self.name, cause, "a channel's session is replaced");
        }
        for invitee in stayers {
            self.waiting.push_front(Invitation {
                invitee,
                tries_left: TRIES_TO_CARRY_OVER,
                reply: None,
            });
        }
        self.end_session().await;
    }

    async fn end_session(&mut self) {
        if let Some(session) = self.session.take() {
            session.close().await;
        }
    }

    fn everyone(&self) -> Vec<Member> {
        let carried = self.waiting.iter().filter(|it| it.reply.is_none());
        let carried = carried.map(|it| Member { address: it.invitee.clone(), is_online: false });
        self.session.iter().flat_map(|it| it.members()).cloned().chain(carried).collect()
    }

    fn publish(&self) {
        let everyone = self.everyone();
        if *self.members.borrow() != everyone {
            self.members.send_replace(everyone);
        }
    }
}
