//! The task that carries out one channel's changes, one at a time and removals first.
//!
//! A session is opened only by an invitation, so an empty channel costs SLIM nothing. A session
//! that cannot be trusted is replaced, with new keys, and its members are invited again.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::{ChangeError, Invitation, MAX_WAITING, Reply};
use crate::{
    primitives::{MAX_SLIM_MEMBERS, SlimName},
    slim::{
        Address, Host, Member,
        session::{Broken, Failure, Pace, Session},
    },
};

/// MLS holds the token with which each member joined, and cannot change a group once one of them
/// has expired. SLIM's tokens live an hour.
const MAX_AGE: Duration = Duration::from_mins(55);
/// An invitee can make MLS fail on purpose, but not have the keys replaced more often than this.
const MIN_AGE: Duration = Duration::from_mins(1);
const TRIES_TO_CARRY_OVER: u32 = 3;

pub(super) struct Queue {
    pub host: Arc<Host>,
    pub name: SlimName,
    pub is_encrypted: bool,
    pub session: Option<Box<Session>>,
    pub invitations: mpsc::Receiver<Invitation>,
    pub removals: mpsc::Receiver<(SlimName, Reply)>,
    /// In order. One that has another try goes to the back.
    pub waiting: VecDeque<Invitation>,
    pub members: watch::Sender<Vec<Member>>,
    pub closing: CancellationToken,
}

impl Queue {
    pub async fn run(mut self) {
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
        for address in self.find_the_stale().await {
            let (channel, member) = (&self.name, &address.name);
            tracing::warn!(%channel, %member, "a member cannot follow the keys, and is removed: it may not trust another");
            self.expel(&address).await;
        }
        self.publish();
    }

    async fn find_the_stale(&mut self) -> Vec<Address> {
        let Some(session) = self.session.as_mut().filter(|it| it.wants_roll_call()) else {
            return Vec::new();
        };
        match session.call_roll().await {
            Ok(stale) => return stale,
            Err(cause) => self.replace_session(cause).await,
        }
        Vec::new()
    }

    /// The newcomer goes, and those whom it left on old keys are given the new ones.
    async fn undo(&mut self, invitation: Invitation, stale: Vec<Address>) {
        self.remove(&invitation.invitee.name).await.ok();
        self.publish();
        invitation.end(Err(ChangeError::Opposed(stale[0].name.clone())));
        for address in stale {
            self.expel(&address).await;
            self.carry_over(address);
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
        if invitation.yields_to_members {
            let stale = self.find_the_stale().await;
            if !stale.is_empty() {
                return self.undo(invitation, stale).await;
            }
        }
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
        stayers.into_iter().for_each(|it| self.carry_over(it));
        self.end_session().await;
    }

    fn carry_over(&mut self, invitee: Address) {
        if !self.waiting.iter().any(|it| it.reply.is_none() && it.invitee == invitee) {
            self.waiting.push_front(Invitation {
                invitee,
                tries_left: TRIES_TO_CARRY_OVER,
                yields_to_members: false,
                reply: None,
            });
        }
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
