//! The parts of a room that several answers show.

use super::App;
use crate::{
    room::{Room, Terms},
    wire::{Channel, ProofKind, Requirements, RoomStatus, SlimFields, WatchState, WatchStatus},
};

pub fn status(app: &App, room: &Room) -> Channel {
    let (terms, session_id) = (&room.terms, room.session());
    Channel {
        channel_id: terms.channel,
        status: if session_id.is_some() { RoomStatus::Active } else { RoomStatus::Waiting },
        session_id,
        agents_joined: room.members.len(),
        capacity: terms.capacity,
        reverify_policy: terms.policy,
        requirements: requirements(terms),
        expires_at: terms.expires_at,
        epoch: room.progress.epoch,
        slim: slim(app, room),
        watch: watch_status(app, room),
        jwks_url: app.gate.jwks_url().to_owned(),
    }
}

pub fn watch_status(app: &App, room: &Room) -> Option<WatchStatus> {
    let pause = room.terms.watch.then(|| app.gate.watch_pause(room))?;
    Some(WatchStatus {
        status: if pause.is_some() { WatchState::Paused } else { WatchState::Active },
        reason: pause.map(|pause| pause.reason),
        grace_ends_at: pause.and_then(|pause| pause.grace_ends_at()),
    })
}

pub fn slim(app: &App, room: &Room) -> SlimFields {
    let slim_channel = room.slim_channel();
    let moderator = slim_channel.as_ref().and(app.gate.slim_moderator());
    SlimFields { slim_moderator: moderator.and_then(|it| it.did), slim_channel }
}

pub fn requirements(terms: &Terms) -> Requirements {
    Requirements {
        conditions: terms.conditions.clone(),
        rule: terms.rule.clone(),
        conditions_hash: terms.conditions_hash.to_string(),
        agent_standing: terms.standing.clone(),
        proof: terms.with_proofs.then_some(ProofKind::Merkle),
    }
}
