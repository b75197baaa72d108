//! The attester that reads the chains itself and signs with this deployment's keys.
//!
//! An EVM chain is read once, at one block, for all questions together, so one holding passed from
//! hand to hand cannot satisfy two of them.

mod proofs;
mod survey;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::future::try_join_all;

pub use self::survey::{ChainSurvey, Survey};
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

pub struct Local {
    chains: Arc<Chains>,
    issuer: Arc<Issuer>,
    jwks_url: String,
    clock: Arc<dyn Clock>,
}

impl Local {
    pub fn new(chains: Arc<Chains>, issuer: Arc<Issuer>, clock: Arc<dyn Clock>) -> Self {
        let jwks_url = format!("{}/.well-known/jwks.json", issuer.url);
        Self { chains, issuer, jwks_url, clock }
    }

    /// The chain that a condition is read on, if this service can read it there.
    fn chain_of(&self, condition: &Condition) -> Result<ChainId, Invalid> {
        let check = &condition.parsed()?.check;
        let id = check.chain();
        if !self.chains.serves(id) {
            let served: Vec<_> = self.chains.ids().map(|id| id.to_string()).collect();
            let reason = format!("this service does not read {id}, only {}", served.join(", "));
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

    async fn survey(
        &self,
        id: ChainId,
        questions: &[Question],
    ) -> Result<(ChainId, ChainSurvey), ChainUnavailable> {
        let needs = &|state: &_| survey::needs(questions, id, state);
        let unlisted = || ChainUnavailable("a chain that is not listed");
        let snapshot = match id {
            ChainId::Evm(_) => {
                let chain = self.chains.evm(id).ok_or_else(unlisted)?;
                return Ok((id, chain.at_head(|node| ChainSurvey::take(node, questions)).await?));
            }
            ChainId::Solana => {
                self.chains
                    .solana()
                    .ok_or_else(unlisted)?
                    .at_head(|it| Snapshot::take(it, needs))
                    .await
            }
            ChainId::Sui => {
                self.chains
                    .sui()
                    .ok_or_else(unlisted)?
                    .at_head(|it| Snapshot::take(it, needs))
                    .await
            }
            ChainId::Tron => {
                self.chains
                    .tron()
                    .ok_or_else(unlisted)?
                    .at_head(|it| Snapshot::take(it, needs))
                    .await
            }
        };
        Ok((id, snapshot?.into()))
    }

    /// Signs what the survey shows about each question.
    pub async fn sign(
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
        let mut chains = BTreeSet::new();
        for question in &questions {
            let ids =
                condition::parse_each(&question.conditions, |condition| self.chain_of(condition));
            chains.extend(ids.map_err(AttestError::Rejected)?);
        }
        let deadline = READ_DEADLINE + READ_TIME_PER_QUESTION * questions.len() as u32;
        let surveys = try_join_all(chains.into_iter().map(|id| self.survey(id, &questions)));
        let surveys = tokio::time::timeout(deadline, surveys)
            .await
            .map_err(|_| AttestError::NoVerdict("the chain took too long to read".into()))?
            .map_err(|error| AttestError::NoVerdict(error.to_string()))?;
        let survey = surveys.into_iter().map(|(id, survey)| (id, Arc::new(survey))).collect();
        self.sign(questions, Survey(survey)).await
    }

    fn jwks_url(&self) -> &str {
        &self.jwks_url
    }
}
