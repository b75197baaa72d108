//! The attester that reads the chains itself and signs with this deployment's keys.
//!
//! Each chain is read once, at one block, for all wallets together, so one holding passed from
//! hand to hand cannot satisfy two of them.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use futures_util::future::try_join_all;

use super::{AttestError, Attester};
use crate::{
    chain::{Chains, EvmChain, Header, Node, RpcError},
    condition::{self, ChainId, ChainState, Condition, Halt, ParsedCondition, Read},
    primitives::{Clock, Invalid, Wallet, json},
    receipt::{ConditionResult, Issuer, Verdict},
};

/// For all reads of one call, failing over included.
const READ_DEADLINE: Duration = Duration::from_secs(30);

pub struct Local {
    chains: Arc<Chains>,
    issuer: Arc<Issuer>,
    jwks_url: String,
    clock: Arc<dyn Clock>,
}

/// All that the checks need of one chain.
struct Snapshot {
    head: Header,
    state: ChainState,
}

impl Local {
    pub fn new(chains: Arc<Chains>, issuer: Arc<Issuer>, clock: Arc<dyn Clock>) -> Self {
        let jwks_url = format!("{}/.well-known/jwks.json", issuer.url);
        Self { chains, issuer, jwks_url, clock }
    }

    fn parse(&self, conditions: &[Condition]) -> Result<Vec<ParsedCondition>, Invalid> {
        condition::parse_each(conditions, |condition| {
            let parsed = ParsedCondition::parse(condition)?;
            self.chain(parsed.check.chain())?;
            Ok(parsed)
        })
    }

    fn chain(&self, id: ChainId) -> Result<&EvmChain, Invalid> {
        self.chains.evm(id).ok_or_else(|| {
            let served: Vec<_> = self.chains.ids().map(|id| id.to_string()).collect();
            let reason = format!("this service does not read {id}, only {}", served.join(", "));
            Invalid::field("chainId", reason)
        })
    }

    async fn snapshot(
        &self,
        id: ChainId,
        conditions: &[ParsedCondition],
        wallets: &[Wallet],
    ) -> Result<(ChainId, Snapshot), AttestError> {
        let here: Vec<_> = conditions.iter().filter(|it| it.check.chain() == id).collect();
        let chain = self.chain(id).map_err(AttestError::Rejected)?;
        let snapshot = chain.at_head(|node| read_until_judged(node, &here, wallets)).await;
        Ok((id, snapshot.map_err(|error| AttestError::NoVerdict(error.to_string()))?))
    }
}

#[async_trait]
impl Attester for Local {
    fn validate(&self, conditions: &[Condition]) -> Result<(), Invalid> {
        self.parse(conditions).map(drop)
    }

    async fn attest(
        &self,
        conditions: &[Condition],
        wallets: &[Wallet],
    ) -> Result<Vec<Verdict>, AttestError> {
        let conditions = self.parse(conditions).map_err(AttestError::Rejected)?;
        let chains: BTreeSet<_> = conditions.iter().map(|it| it.check.chain()).collect();
        let reads = chains.into_iter().map(|id| self.snapshot(id, &conditions, wallets));
        let snapshots = tokio::time::timeout(READ_DEADLINE, try_join_all(reads))
            .await
            .map_err(|_| AttestError::NoVerdict("the chain took too long to read".into()))??;
        let snapshots = BTreeMap::from_iter(snapshots);

        let (issuer, now, wallets) = (self.issuer.clone(), self.clock.now(), wallets.to_vec());
        let is_one = wallets.len() == 1;
        let sign_all = move || {
            let sign = |wallet: Wallet| {
                let results = judge(&conditions, wallet, &snapshots)?;
                let receipt = issuer.issue(&wallet.checksummed(), &results, now);
                Ok(Verdict::new(wallet, &results, now, receipt))
            };
            wallets.into_iter().map(sign).collect()
        };
        // A room's worth of signatures would hold up every other request on this thread.
        if is_one {
            sign_all()
        } else {
            let signed = tokio::task::spawn_blocking(sign_all).await;
            signed.map_err(|_| AttestError::NoVerdict("signing was interrupted".into()))?
        }
    }

    fn jwks_url(&self) -> &str {
        &self.jwks_url
    }
}

/// Asks every check what it needs and reads that in shared batches, until none needs more.
async fn read_until_judged(
    node: Node<'_>,
    conditions: &[&ParsedCondition],
    wallets: &[Wallet],
) -> Result<Snapshot, RpcError> {
    let mut state = ChainState::default();
    loop {
        let mut needed = HashSet::new();
        for condition in conditions {
            for wallet in wallets {
                if let Err(Halt::Needs(reads)) = condition.check.judge(*wallet, &state) {
                    needed.extend(reads);
                }
            }
        }
        if needed.is_empty() {
            return Ok(Snapshot { head: node.head, state });
        }
        let reads: Vec<Read> = needed.into_iter().collect();
        let readings = node.read(&reads).await?;
        reads.into_iter().zip(readings).for_each(|(read, reading)| state.insert(read, reading));
    }
}

/// The `results` of one wallet's receipt.
fn judge(
    conditions: &[ParsedCondition],
    wallet: Wallet,
    snapshots: &BTreeMap<ChainId, Snapshot>,
) -> Result<Vec<serde_json::Value>, AttestError> {
    let judge_one = |(index, condition): (usize, &ParsedCondition)| {
        let chain = condition.check.chain();
        let Snapshot { head, state } = &snapshots[&chain];
        let met = condition.check.judge(wallet, state).map_err(|halt| match halt {
            Halt::Rejected(fault) => AttestError::Rejected(condition::in_condition(index, fault)),
            Halt::Unreadable(reason) => {
                let fault = Invalid::whole(format!("on chain {chain}, {reason}"));
                AttestError::Unreadable(condition::in_condition(index, fault))
            }
            Halt::Needs(_) => AttestError::NoVerdict("a read is missing".into()),
        })?;
        let details = json::Object::from_iter([
            ("blockNumber".into(), format!("{:#x}", head.number()).into()),
            ("blockTimestamp".into(), head.time().to_string().into()),
        ]);
        let (label, evaluated) = (condition.label.as_str(), condition.evaluated());
        Ok(ConditionResult { label, evaluated, chain, met, details }.into_json(index))
    };
    conditions.iter().enumerate().map(judge_one).collect()
}
