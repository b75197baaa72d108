//! The three calls that need verdicts: whom each has to ask about, and what refuses it sooner.

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;

use super::{Caller, Gate, GateError};
use crate::{
    attest::{AttestError, Attester},
    billing::{EntryBudget, Order, Tariff},
    primitives::Wallet,
    room::{Admission, REVERIFY_WINDOW, ReverifyPolicy, Room, RoomError, SessionId, Step, Terms},
};

pub(super) enum Check {
    Declare(Arc<Terms>),
    Join,
    Reverify,
}

/// A check that nothing known beforehand refuses.
pub(super) struct Plan<'a> {
    room: Arc<Room>,
    purpose: Purpose,
    _window: Option<WindowClaim<'a>>,
}

enum Purpose {
    Open,
    Admit { wallet: Wallet, after: Option<Admission> },
    Recheck,
}

impl Gate {
    pub(super) async fn plan(
        &self,
        check: Check,
        id: SessionId,
        wallet: Wallet,
    ) -> Result<Plan<'_>, GateError> {
        let room = match &check {
            Check::Declare(terms) => Arc::new(Room::empty(terms.clone())),
            Check::Join | Check::Reverify => self.room(id).await?.ok_or(RoomError::NotFound)?,
        };
        let mut window = None;
        let purpose = match check {
            Check::Declare(_) => Purpose::Open,
            Check::Join => {
                let past = self.rooms.past(id, wallet).await?;
                room.ensure_may_join(wallet, &past, self.clock.now())?;
                Purpose::Admit { wallet, after: past.last_admission }
            }
            Check::Reverify => {
                room.ensure_may_reverify(wallet, self.clock.now())?;
                if room.terms.policy == ReverifyPolicy::Members {
                    window = Some(WindowClaim::new(&self.reverifying, id)?);
                }
                Purpose::Recheck
            }
        };
        Ok(Plan { room, purpose, _window: window })
    }
}

impl Plan<'_> {
    /// What the call costs, and whose credits pay.
    pub fn order<'a>(&self, tariff: &Tariff, caller: &'a Caller) -> Order<'a> {
        let terms = &self.room.terms;
        let (price, sponsor, budget) = match self.purpose {
            Purpose::Open => (tariff.declare(), terms.creator, None),
            Purpose::Admit { .. } => {
                (tariff.join(), terms.creator, Some(EntryBudget(terms.entry_budget)))
            }
            Purpose::Recheck => {
                let asker_pays = terms.policy == ReverifyPolicy::Requester;
                let sponsor = if asker_pays { caller.proof.wallet } else { terms.creator };
                (tariff.reverify(self.room.members.len() as u64), sponsor, None)
            }
        };
        let payment = caller.tender.as_ref().map(|tender| &tender.payment);
        Order { room: self.room.id(), request: caller.request, price, sponsor, budget, payment }
    }

    pub async fn get_verdicts(&self, attester: &dyn Attester) -> Result<Step, GateError> {
        let terms = &self.room.terms;
        let attest_one = async |wallet| {
            let verdict = attester.attest(&terms.conditions, &[wallet]).await?.pop();
            verdict.ok_or_else(|| AttestError::NoVerdict("the attester gave no verdict".into()))
        };
        Ok(match self.purpose {
            Purpose::Open => match attest_one(terms.creator).await {
                Err(AttestError::Unreadable(fault)) => return Err(fault.into()),
                verdict => Step::Open { terms: terms.clone(), verdict: verdict? },
            },
            Purpose::Admit { wallet, after } => {
                Step::Admit { after, verdict: attest_one(wallet).await? }
            }
            Purpose::Recheck => {
                let (admissions, wallets): (Vec<_>, Vec<_>) =
                    self.room.members.iter().map(|it| (it.admission, it.wallet)).unzip();
                let verdicts = attester.attest(&terms.conditions, &wallets).await?;
                Step::Recheck { verdicts: admissions.into_iter().zip(verdicts).collect() }
            }
        })
    }
}

/// Only one of several simultaneous re-verifies can be published in a `members` room, so the
/// others are refused before they cost any reads. Between replicas, publishing decides.
struct WindowClaim<'a> {
    claimed: &'a Mutex<HashSet<SessionId>>,
    id: SessionId,
}

impl<'a> WindowClaim<'a> {
    fn new(claimed: &'a Mutex<HashSet<SessionId>>, id: SessionId) -> Result<Self, RoomError> {
        if !claimed.lock().insert(id) {
            return Err(RoomError::TooSoon { retry_after: REVERIFY_WINDOW });
        }
        Ok(Self { claimed, id })
    }
}

impl Drop for WindowClaim<'_> {
    fn drop(&mut self) {
        self.claimed.lock().remove(&self.id);
    }
}
