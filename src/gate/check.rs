//! The calls that need verdicts: whom each has to ask about, and what refuses it sooner.

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;

use super::{Caller, Gate, GateError};
use crate::{
    attest::{AttestError, Attester},
    billing::{EntryBudget, Order, Tariff},
    primitives::{Family, Invalid, Wallet},
    room::{
        Admission, Applicant, Application, Finding, REVERIFY_WINDOW, ReverifyPolicy, Room,
        RoomError, SessionId, Step, Terms,
    },
};

/// An agent that wants in, and the tokens that prove its linked wallets.
pub struct Entrant {
    pub application: Application,
    pub tokens: Vec<(Family, String)>,
}

pub(super) enum Check {
    Declare(Arc<Terms>, Entrant),
    Join(Entrant),
    Reverify,
}

/// A check that nothing known beforehand refuses.
pub(super) struct Plan<'a> {
    pub room: Arc<Room>,
    purpose: Purpose,
    window: Option<WindowClaim<'a>>,
}

enum Purpose {
    Open(Arc<Applicant>),
    Admit {
        agent: Arc<Applicant>,
        after: Option<Admission>,
    },
    Recheck {
        _places: OwnedSemaphorePermit,
    },
    /// The watch has its verdicts before it knows what they cost.
    Watch(Vec<Finding>),
}

impl Gate {
    pub(super) async fn plan(
        &self,
        check: Check,
        id: SessionId,
        wallet: Wallet,
    ) -> Result<Plan<'_>, GateError> {
        let room = match &check {
            Check::Declare(terms, _) => Arc::new(Room::empty(terms.clone())),
            Check::Join(_) | Check::Reverify => self.room(id).await?.ok_or(RoomError::NotFound)?,
        };
        let mut window = None;
        let purpose = match check {
            Check::Declare(terms, entrant) => {
                Purpose::Open(self.applicant(&terms, &entrant).await?)
            }
            Check::Join(entrant) => {
                let agent = self.applicant(&room.terms, &entrant).await?;
                let past = self.rooms.past(&room, &agent.wallets).await?;
                room.ensure_may_join(&agent, &past, self.clock.now())?;
                Purpose::Admit { agent, after: past.last_admission }
            }
            Check::Reverify => {
                room.ensure_may_reverify(wallet, self.clock.now())?;
                if room.terms.policy == ReverifyPolicy::Members {
                    window = Some(WindowClaim::new(&self.reverifying, id)?);
                }
                Purpose::Recheck { _places: self.burden.places_for_members(room.members.len())? }
            }
        };
        Ok(Plan { room, purpose, window })
    }

    async fn applicant(
        &self,
        terms: &Terms,
        entrant: &Entrant,
    ) -> Result<Arc<Applicant>, GateError> {
        let applicant = terms.applicant(&entrant.application)?;
        // Needed or not, a linked wallet is shown to the others, and so has to be proved.
        for linked in applicant.wallets.linked() {
            let token = entrant.tokens.iter().find(|(family, _)| *family == linked.family());
            self.wallet_proofs
                .ensure_proven(linked, token.map(|(_, token)| token.as_str()))
                .await?;
        }
        if !terms.accepts_principal_of(&entrant.application) {
            return Err(RoomError::PrincipalNotAccepted.into());
        }
        Ok(Arc::new(applicant))
    }
}

impl Plan<'_> {
    pub fn of_watch(room: Arc<Room>, findings: Vec<Finding>) -> Self {
        Self { room, purpose: Purpose::Watch(findings), window: None }
    }

    pub fn release_window(&mut self) {
        self.window = None;
    }

    /// What the call costs, and whose credits pay.
    pub fn order<'a>(&self, tariff: &Tariff, caller: &'a Caller) -> Order<'a> {
        let terms = &self.room.terms;
        let (price, sponsor, budget) = match self.purpose {
            Purpose::Open(_) => (tariff.declare(), terms.creator, None),
            Purpose::Admit { .. } => (
                tariff.join(terms.with_proofs),
                terms.creator,
                Some(EntryBudget(terms.entry_budget)),
            ),
            Purpose::Watch(ref findings) => {
                (tariff.reverify(findings.len() as u64, terms.with_proofs), terms.creator, None)
            }
            Purpose::Recheck { .. } => {
                let asker_pays = terms.policy == ReverifyPolicy::Requester;
                let sponsor = if asker_pays { caller.proof.wallet } else { terms.creator };
                (tariff.reverify(self.room.members.len() as u64, terms.with_proofs), sponsor, None)
            }
        };
        let payment = caller.tender.as_ref().map(|tender| &tender.payment);
        Order { room: self.room.id(), request: caller.request, price, sponsor, budget, payment }
    }

    pub async fn get_verdicts(&self, attester: &dyn Attester) -> Result<Step, GateError> {
        let terms = &self.room.terms;
        let attest_one = async |agent: &Applicant| {
            let verdict = attester.attest(vec![terms.question_about(agent)]).await?.pop();
            verdict.ok_or_else(|| AttestError::NoVerdict("the attester gave no verdict".into()))
        };
        Ok(match &self.purpose {
            Purpose::Open(agent) => match attest_one(agent).await {
                Err(AttestError::Unreadable(fault)) => return Err(terms.as_declared(fault).into()),
                verdict => {
                    Step::Open { terms: terms.clone(), agent: agent.clone(), verdict: verdict? }
                }
            },
            Purpose::Admit { agent, after } => Step::Admit {
                after: *after,
                agent: agent.clone(),
                verdict: attest_one(agent).await?,
            },
            Purpose::Watch(findings) => Step::Watch { findings: findings.clone() },
            Purpose::Recheck { .. } => {
                let members = self.room.members.iter();
                let verdicts = match attester
                    .attest(members.clone().map(|it| terms.question_about(&it.agent)).collect())
                    .await
                {
                    // An upstream's reason could quote another member's delegation.
                    Err(AttestError::Rejected(_)) if terms.standing.is_some() => {
                        return Err(Invalid::field(
                            "conditions",
                            "the attester no longer takes them",
                        )
                        .into());
                    }
                    verdicts => verdicts?,
                };
                Step::Recheck {
                    verdicts: members.map(|member| member.admission).zip(verdicts).collect(),
                }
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
