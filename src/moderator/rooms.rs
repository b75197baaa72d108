//! Each room's channel follows its roster, and the room shows how far it has got.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::{sync::watch, time::sleep};
use tokio_util::sync::CancellationToken;

use super::follow::follow;
use crate::{
    gate::{Gate, Keepers, Listing},
    primitives::SlimName,
    room::{Admission, Room},
    slim::{Address, Channel, Host, Member, SlimError},
};

/// After the store has failed.
const REST: Duration = Duration::from_secs(1);

/// The rooms' channels that this process moderates.
#[derive(Default)]
pub struct RoomChannels(Mutex<HashMap<SlimName, (Address, Channel)>>);

impl RoomChannels {
    pub(super) fn names(&self) -> Vec<SlimName> {
        self.0.lock().keys().cloned().collect()
    }

    /// The moderator, and its channel.
    pub(super) fn get(&self, name: &SlimName) -> Option<(Address, Channel)> {
        self.0.lock().get(name).cloned()
    }

    /// Until `over`. The channels then stay open unless [`Self::close`] is called.
    pub async fn moderate(
        self: &Arc<Self>,
        gate: &Arc<Gate>,
        host: &Arc<Host>,
        over: &CancellationToken,
    ) -> Result<(), SlimError> {
        let mut restored = host.restore().await?;
        let mut keepers = Keepers::new(gate.clone(), Listing::WithChannel);
        let keep_all = async {
            loop {
                let keep = |room: Arc<Room>| {
                    let channel = room.slim_channel().and_then(|name| restored.remove(&name));
                    self.clone().keep(gate.clone(), host.clone(), room, channel)
                };
                match keepers.start(keep).await {
                    // Their rooms have ended, or moved.
                    Ok(()) => restored
                        .drain()
                        .for_each(|(_, it)| drop(tokio::spawn(async move { it.close().await }))),
                    Err(error) => {
                        tracing::error!(%error, "the rooms with channels could not be listed")
                    }
                }
                keepers.rest().await;
            }
        };
        over.run_until_cancelled::<_>(keep_all).await;
        Ok(())
    }

    pub async fn close(&self) {
        let channels = std::mem::take(&mut *self.0.lock());
        join_all(channels.values().map(|(_, channel)| channel.close())).await;
    }

    async fn keep(
        self: Arc<Self>,
        gate: Arc<Gate>,
        host: Arc<Host>,
        mut room: Arc<Room>,
        restored: Option<Channel>,
    ) {
        let id = room.id();
        while restored.is_none() && !room.progress.slim.joined.is_empty() {
            match gate.move_channel(id).await {
                Ok(Some(moved)) => room = moved,
                Ok(None) => return,
                Err(_) => sleep(REST).await,
            }
        }
        let Some(name) = room.slim_channel() else { return };
        let channel = restored.unwrap_or_else(|| Channel::new(host.clone(), name.clone(), true));
        self.0.lock().insert(name.clone(), (host.address.clone(), channel.clone()));

        let (wanted, latest) = (watch::Sender::new(addresses(&room)), watch::Sender::new(room));
        let see = |room: Arc<Room>| {
            if !Arc::ptr_eq(&room, &latest.borrow()) {
                wanted.send_replace(addresses(&room));
                latest.send_replace(room);
            }
        };
        tokio::select! {
            () = gate.track_room(id, see) => {}
            () = follow(channel.clone(), wanted.subscribe()) => {}
            () = report(&gate, latest.subscribe(), channel.members()) => {}
        }
        channel.close().await;
        self.0.lock().remove(&name);
    }
}

async fn report(
    gate: &Gate,
    mut room: watch::Receiver<Arc<Room>>,
    mut members: watch::Receiver<Vec<Member>>,
) {
    loop {
        let seen = room.borrow_and_update().clone();
        let joined = joined(&seen, &members.borrow_and_update());
        if joined != seen.progress.slim.joined
            && gate.note_channel_members(seen.id(), &joined).await.is_err()
        {
            sleep(REST).await;
            continue;
        }
        tokio::select! {
            Ok(()) = room.changed() => {}
            Ok(()) = members.changed() => {}
            else => return,
        }
    }
}

fn addresses(room: &Room) -> Vec<Address> {
    room.members.iter().filter_map(|member| member.agent.slim.as_ref()).map(Address::from).collect()
}

fn joined(room: &Room, inside: &[Member]) -> Vec<Admission> {
    let is_inside = |address: Address| inside.iter().any(|it| address.covers(&it.address));
    let members = room.members.iter();
    members
        .filter(|it| it.agent.slim.as_ref().map(Address::from).is_some_and(is_inside))
        .map(|it| it.admission)
        .collect()
}
