//! What has been read for some questions, and the answers that follow from it.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use serde_json::Value;

use super::proofs::Proofs;
use crate::{
    attest::AttestError,
    chain::{Node, RpcError, Snapshot},
    condition::{
        self, ChainId, ChainState, Condition, Halt, Judgement, ParsedCondition, Question, Read,
    },
    primitives::{Invalid, json},
    receipt::ConditionResult,
};

pub struct ChainSurvey {
    snapshot: Snapshot,
    proofs: Proofs,
}

impl From<Snapshot> for ChainSurvey {
    fn from(snapshot: Snapshot) -> Self {
        Self { snapshot, proofs: Proofs::default() }
    }
}

impl ChainSurvey {
    pub fn state(&self) -> &ChainState {
        &self.snapshot.state
    }

    /// Reads an EVM chain, with the Merkle proofs that the questions ask for.
    pub async fn take(node: Node<'_>, questions: &[Question]) -> Result<Self, RpcError> {
        let id = ChainId::Evm(node.chain.id);
        let snapshot = Snapshot::take(node, |state| needs(questions, id, state)).await?;
        let mut facts = HashSet::new();
        for question in questions.iter().filter(|question| question.with_proofs) {
            facts.extend(
                checks_on(id, question)
                    .filter_map(|it| it.check.provable(&question.wallets, &snapshot.state)),
            );
        }
        Ok(Self { proofs: Proofs::fetch(node, facts).await?, snapshot })
    }
}

/// The reads that the questions still need on one chain.
pub fn needs(questions: &[Question], chain: ChainId, state: &ChainState) -> HashSet<Read> {
    let mut needed = HashSet::new();
    for question in questions {
        for condition in checks_on(chain, question) {
            if let Err(Halt::Needs(reads)) = condition.check.judge(&question.wallets, state) {
                needed.extend(reads);
            }
        }
    }
    needed
}

fn checks_on(chain: ChainId, question: &Question) -> impl Iterator<Item = &ParsedCondition> {
    question
        .conditions
        .iter()
        .filter_map(|it| it.parsed().ok())
        .filter(move |it| it.check.chain() == chain)
}

pub struct Survey(pub BTreeMap<ChainId, Arc<ChainSurvey>>);

struct Judged<'a> {
    condition: &'a ParsedCondition,
    judgement: Judgement,
    on: &'a ChainSurvey,
}

impl Survey {
    /// The `results` of the question's receipt.
    pub fn results(&self, question: &Question) -> Result<Vec<Value>, AttestError> {
        let result = |(index, condition)| {
            let Judged { condition, judgement, on } = self.judge(index, condition, question)?;
            let (check, wallets, state) = (&condition.check, &question.wallets, &on.snapshot.state);
            let mut details = json::Object::from_iter(
                judgement.note.map(|(field, text)| (field.into(), text.into())),
            );
            if let Some(limits) = check.limits().filter(|_| !question.hide_limits) {
                details.insert("declaredLimits".into(), limits);
            }
            details.extend(on.snapshot.anchor.clone());
            if question.with_proofs {
                details.insert("proof".into(), on.proofs.of(check.provable(wallets, state)));
            }
            let (label, evaluated) =
                (condition.label.as_str(), condition.evaluated(wallets, state));
            Ok(ConditionResult {
                label,
                evaluated,
                chain: check.chain(),
                met: judgement.met,
                details,
            }
            .into_json(index))
        };
        question.conditions.iter().enumerate().map(result).collect()
    }

    fn judge<'a>(
        &'a self,
        index: usize,
        condition: &'a Condition,
        question: &Question,
    ) -> Result<Judged<'a>, AttestError> {
        let at_fault = |fault| condition::in_condition(index, fault);
        let unread = || AttestError::NoVerdict("a read is missing".into());
        let condition =
            condition.parsed().map_err(|fault| AttestError::Rejected(at_fault(fault)))?;
        let chain = condition.check.chain();
        let on = self.0.get(&chain).ok_or_else(unread)?;
        match condition.check.judge(&question.wallets, &on.snapshot.state) {
            Ok(judgement) => Ok(Judged { condition, judgement, on }),
            Err(Halt::Rejected(fault)) => Err(AttestError::Rejected(at_fault(fault))),
            Err(Halt::Unreadable(reason)) => Err(AttestError::Unreadable(at_fault(
                Invalid::whole(format!("on chain {chain}, {reason}")),
            ))),
            Err(Halt::Needs(_)) => Err(unread()),
        }
    }
}
