//! The attester that reads the chains itself and signs with this deployment's keys.
//!
//! An EVM chain is read once, at one block, for all questions together, so one holding passed from
//! hand to hand cannot satisfy two of them.

mod proofs;
mod sighting;
mod survey;

use std::{collections::BTreeSet, sync::Arc, thread, time::Duration};

use async_trait::async_trait;
use futures_util::future::try_join_all;
use tokio::sync::Semaphore;

pub use self::sighting::{Sighting, Unmet};
use self::survey::{ChainSurvey, Survey};
use super::{AttestError, Attester};
use crate::{
    chain::{ChainUnavailable, Chains, Snapshot},
    condition::{self, ChainId, Condition, Question},
    primitives::{Clock, Invalid},
    receipt::{Issuer, Verdict},
};

/// For all reads of one call, failing over included. Some chains take a request for each member.
const READ_DEADLINE: Duration = Duration::from_secs(30);
const READ_TIME_PER_QUESTION: Duration = Duration::from_millis(20);

const UNLISTED: ChainUnavailable = ChainUnavailable("a chain that is not listed");

pub struct Local {
    chains: Arc<Chains>,
    issuer: Arc<Issuer>,
    jwks_url: String,
    /// More threads would sign no faster, and each costs memory.
    cores: Semaphore,
    clock: Arc<dyn Clock>,
}

impl Local {
    pub fn new(chains: Arc<Chains>, issuer: Arc<Issuer>, clock: Arc<dyn Clock>) -> Self {
        let jwks_url = format!("{}/.well-known/jwks.json", issuer.url);
        let cores = Semaphore::new(thread::available_parallelism().map_or(1, usize::from));
        Self { chains, issuer, jwks_url, cores, clock }
    }

    /// The chain that a condition is read on, if this service can read it there.
    fn chain_of(&self, condition: &Condition) -> Result<ChainId, Invalid> {
        let check = &condition.parsed()?.check;
        let id = check.chain();
        if !self.chains.serves(id) {
            let served: Vec<_> = self.chains.ids().map(|id| id.to_string()).collect();
            let reason = format!(
                "the condition is read on chain {id}, and this service reads only {}",
                served.join(", ")
            );
            return Err(Invalid::field("chainId", reason));
        }
        if check.needs_asset_index() && !self.chains.solana().is_some_and(|it| it.has_asset_index())
        {
            return Err(Invalid::whole(
                "Solana NFTs need a DAS endpoint, which this service lacks. For a single uncompressed \
                 NFT, ask for a token_balance of \"1\"",
            ));
        }
        Ok(id)
    }

    /// Verdicts as [`Attester::attest`] gives them. On the chain of a sighting, which has to have
    /// covered these questions, they are of its block.
    pub async fn attest_from(
        &self,
        sighting: Option<&Sighting>,
        questions: Vec<Question>,
    ) -> Result<Vec<Verdict>, AttestError> {
        let mut chains = BTreeSet::new();
        for question in &questions {
            let ids =
                condition::parse_each(&question.conditions, |condition| self.chain_of(condition));
            chains.extend(ids.map_err(AttestError::Rejected)?);
        }
        let deadline = READ_DEADLINE + READ_TIME_PER_QUESTION * questions.len() as u32;
        let surveys = try_join_all(chains.iter().map(|id| self.survey(*id, sighting, &questions)));
        let surveys = tokio::time::timeout(deadline, surveys)
            .await
            .map_err(|_| AttestError::NoVerdict("the chain took too long to read".into()))?
            .map_err(|error| AttestError::NoVerdict(error.to_string()))?;
        self.sign(questions, Survey(chains.into_iter().zip(surveys).collect())).await
    }

    async fn survey(
        &self,
        id: ChainId,
        sighting: Option<&Sighting>,
        questions: &[Question],
    ) -> Result<Arc<ChainSurvey>, ChainUnavailable> {
        let (needs, chains) = (&|state: &_| survey::needs(questions, id, state), &self.chains);
        let take = |node| ChainSurvey::take(node, questions);
        let survey = match (id, sighting.filter(|it| it.chain == id)) {
            (_, Some(seen)) if questions.iter().all(|it| !it.with_proofs) => {
                return Ok(seen.survey.clone());
            }
            (_, Some(seen)) => self.evm(id)?.at_block(seen.block, take).await?,
            (ChainId::Evm(_), _) => self.evm(id)?.at_head(take).await?,
            (ChainId::Solana, _) => {
                let chain = chains.solana().ok_or(UNLISTED)?;
                chain.at_head(|it| Snapshot::take(it, needs)).await?.into()
            }
            (ChainId::Sui, _) => {
                chains.sui().ok_or(UNLISTED)?.at_head(|it| Snapshot::take(it, needs)).await?.into()
            }
            (ChainId::Tron, _) => {
                chains.tron().ok_or(UNLISTED)?.at_head(|it| Snapshot::take(it, needs)).await?.into()
            }
        };
        Ok(Arc::new(survey))
    }

    /// Signs what the survey shows about each question.
    async fn sign(
        &self,
        questions: Vec<Question>,
        survey: Survey,
    ) -> Result<Vec<Verdict>, AttestError> {
        let (issuer, now, is_one) = (self.issuer.clone(), self.clock.now(), questions.len() == 1);
        let sign_all = move || {
            let sign = |question: &Question| {
                let results = survey.results(question)?;
                let receipt = issuer.issue(&question.subject(), &results, now);
                Ok(Verdict::new(question.wallets.wallet, &results, now, receipt))
            };
            questions.iter().map(sign).collect()
        };
        // A room's worth of signatures would hold up every other request on this thread.
        if is_one {
            sign_all()
        } else {
            let _core = self.cores.acquire().await;
            let signed = tokio::task::spawn_blocking(sign_all).await;
            signed.map_err(|_| AttestError::NoVerdict("signing was interrupted".into()))?
        }
    }
}

#[async_trait]
impl Attester for Local {
    fn validate(&self, conditions: &[Condition]) -> Result<(), Invalid> {
        condition::parse_each(conditions, |condition| self.chain_of(condition)).map(drop)
    }

    async fn attest(&self, questions: Vec<Question>) -> Result<Vec<Verdict>, AttestError> {
        self.attest_from(None, questions).await
    }

    fn jwks_url(&self) -> &str {
        &self.jwks_url
    }

    fn as_local(&self) -> Option<&Local> {
        Some(self)
    }
}
