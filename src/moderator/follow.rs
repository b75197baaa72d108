//! Keeping a channel's members equal to a list: a room's roster, or the configuration's.

use std::{collections::HashMap, time::Duration};

use futures_util::future::{BoxFuture, FutureExt, OptionFuture, join_all};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use crate::slim::{Address, Channel, Member};

/// The rest between two invitations doubles from the first of these to the second.
const REST: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(8));
/// A member who has lost its session cannot say so. So one that stays offline is removed, and
/// invited again. All look offline for a moment after a restart.
const OFFLINE_FOR: Duration = Duration::from_secs(5);
const ROUND: Duration = Duration::from_secs(1);

/// Ends when the channel does, or the list's sender.
pub async fn follow(channel: Channel, mut wanted: watch::Receiver<Vec<Address>>) {
    let mut members = channel.members();
    let mut offline_since = HashMap::<Address, Instant>::new();
    // How often each absent one has been invited, and when it is next.
    let mut invited = HashMap::<Address, (u32, Instant)>::new();
    let mut invitation: Option<(Address, BoxFuture<_>)> = None;
    loop {
        let (list, inside) =
            (wanted.borrow_and_update().clone(), members.borrow_and_update().clone());
        let now = Instant::now();
        offline_since = inside
            .iter()
            .filter(|member| !member.is_online)
            .map(|it| (it.address.clone(), offline_since.get(&it.address).copied().unwrap_or(now)))
            .collect();
        let must_go = |Member { address, .. }: &&Member| {
            !list.iter().any(|it| it.covers(address))
                || offline_since.get(address).is_some_and(|since| *since + OFFLINE_FOR < now)
        };
        // Dropping an invitation withdraws it.
        invitation.take_if(|(invitee, _)| !list.contains(invitee));
        join_all(inside.iter().filter(must_go).map(|it| channel.remove(it.address.name.clone())))
            .await;

        let absent =
            list.iter().filter(|it| inside.iter().all(|member| member.address.name != it.name));
        invited =
            absent.map(|it| (it.clone(), invited.get(it).copied().unwrap_or((0, now)))).collect();
        // Newcomers first, so that those who stay offline keep nobody waiting.
        let due = invited.iter_mut().filter(|(_, (_, at))| *at <= now).min_by_key(|(_, it)| **it);
        if let Some((invitee, (times, at))) = due.filter(|_| invitation.is_none()) {
            *at = now + (REST.0 * 2u32.pow(*times)).min(REST.1);
            *times = (*times + 1).min(REST.1.div_duration_f32(REST.0).log2() as u32);
            invitation = Some((invitee.clone(), channel.invite(invitee.clone()).boxed()));
        }

        tokio::select! {
            changed = wanted.changed() => if changed.is_err() { return },
            changed = members.changed() => if changed.is_err() { return },
            Some(_) = OptionFuture::from(invitation.as_mut().map(|(_, it)| it)) => invitation = None,
            () = sleep_until(now + ROUND), if !(invited.is_empty() && offline_since.is_empty()) => {}
        }
    }
}
