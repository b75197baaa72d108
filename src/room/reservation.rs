//! What a paid step holds while its money is being taken, so that nobody pays for a seat or a
//! re-verify that somebody else then gets. No read shows a reservation.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{CallId, ReverifyPolicy, Room, Step};
use crate::primitives::{Timestamp, Wallets};

const SEAT_LIFETIME: Duration = Duration::from_secs(60);
/// Just enough for a usual settlement, since it holds up the re-verifies of others.
const WINDOW_LIFETIME: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Reservation {
    call: CallId,
    until: Timestamp,
    held: Held,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Held {
    SeatFor(Wallets),
    ReverifyWindow,
}

impl Room {
    pub fn reserve(&mut self, call: CallId, step: &Step, now: Timestamp) {
        let held = match step {
            Step::Admit { agent, verdict, .. } if self.terms.are_satisfied_by(verdict) => {
                Held::SeatFor(agent.wallets)
            }
            Step::Recheck { .. } if self.terms.policy == ReverifyPolicy::Members => {
                Held::ReverifyWindow
            }
            _ => return,
        };
        let lifetime = if held == Held::ReverifyWindow { WINDOW_LIFETIME } else { SEAT_LIFETIME };
        self.progress.reservations.retain(|reservation| now < reservation.until);
        self.progress.reservations.push(Reservation { call, until: now + lifetime, held });
    }

    pub fn unreserve(&mut self, call: CallId) {
        self.progress.reservations.retain(|reservation| reservation.call != call);
    }

    pub(super) fn reserved_seats(&self, now: Timestamp) -> impl Iterator<Item = &Wallets> {
        self.progress.reservations.iter().filter_map(move |reservation| match &reservation.held {
            Held::SeatFor(wallets) if now < reservation.until => Some(wallets),
            _ => None,
        })
    }

    pub(super) fn window_reserved_until(&self) -> Option<Timestamp> {
        let windows =
            self.progress.reservations.iter().filter(|it| it.held == Held::ReverifyWindow);
        windows.map(|reservation| reservation.until).max()
    }
}
