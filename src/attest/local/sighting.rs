//! A look at one block for many questions, with nothing signed.

use std::{slice, sync::Arc};

use parking_lot::Mutex;

use super::{ChainSurvey, Local, survey};
use crate::{
    chain::{ChainUnavailable, EvmChain, Header, Node, Reader, RpcError, Snapshot},
    condition::{ChainId, ChainState, MAX_CONDITIONS, Question, Read, Reading},
    primitives::{Timestamp, json},
};

pub struct Sighting {
    pub chain: ChainId,
    pub block: Header,
    /// Without Merkle proofs.
    pub(super) survey: Arc<ChainSurvey>,
    /// If any read was costly, the state without those.
    cheap_part: Option<ChainState>,
}

/// Which of a question's conditions are not met: a bit for each.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Unmet(u16);

const _: () = assert!(MAX_CONDITIONS <= u16::BITS as usize);

impl Unmet {
    pub fn goes_beyond(self, earlier: Self) -> bool {
        self.0 & !earlier.0 != 0
    }
}

impl Sighting {
    /// Of the conditions on this chain. `None` if one of them gives no verdict.
    pub fn unmet(&self, question: &Question) -> Option<Unmet> {
        let mut unmet = Unmet::default();
        for (index, met) in self.met(question).enumerate() {
            unmet.0 |= u16::from(!met?) << index;
        }
        Some(unmet)
    }

    /// The question's `met` values, if all that this block does not refute were met.
    pub fn met_at_best(&self, question: &Question) -> Vec<bool> {
        self.met(question).map(|met| met != Some(false)).collect()
    }

    /// For each condition, `None` if it gives no verdict. One on another chain counts as met.
    fn met(&self, question: &Question) -> impl Iterator<Item = Option<bool>> {
        question.conditions.iter().map(|condition| match condition.parsed() {
            Ok(parsed) if parsed.check.chain() == self.chain => {
                Some(parsed.check.judge(&question.wallets, self.survey.state()).ok()?.met)
            }
            _ => Some(true),
        })
    }

    pub fn was_costly(&self, question: &Question) -> bool {
        let needs_more =
            |state| !survey::needs(slice::from_ref(question), self.chain, state).is_empty();
        self.cheap_part.as_ref().is_some_and(needs_more)
    }
}

impl Local {
    pub async fn head(&self, chain: ChainId) -> Result<Header, ChainUnavailable> {
        self.evm(chain)?.at_head(|node| async move { Ok(node.head) }).await
    }

    pub async fn header(&self, chain: ChainId, number: u64) -> Result<Header, ChainUnavailable> {
        self.evm(chain)?.ask("eth_getBlockByNumber", (format!("{number:#x}"), false)).await
    }

    pub async fn sight(
        &self,
        chain: ChainId,
        block: Header,
        questions: &[Question],
    ) -> Result<Sighting, ChainUnavailable> {
        let needs = &|state: &_| survey::needs(questions, chain, state);
        let costly = Mutex::default();
        let take = |node| Snapshot::take(Meter { node, costly: &costly }, needs);
        let snapshot = self.evm(chain)?.at_block(block, take).await?;
        let costly = costly.into_inner();
        let cheap_part = (!costly.is_empty()).then(|| snapshot.state.without(&costly));
        Ok(Sighting { chain, block, survey: Arc::new(snapshot.into()), cheap_part })
    }

    pub(super) fn evm(&self, chain: ChainId) -> Result<&EvmChain, ChainUnavailable> {
        self.chains.evm(chain).ok_or(super::UNLISTED)
    }
}

/// Notes which reads were costly.
struct Meter<'a> {
    node: Node<'a>,
    costly: &'a Mutex<Vec<Read>>,
}

impl Reader for Meter<'_> {
    fn anchor(&self) -> json::Object {
        self.node.anchor()
    }

    fn time(&self) -> Timestamp {
        self.node.time()
    }

    async fn read(&self, reads: &[Read]) -> Result<Vec<Reading>, RpcError> {
        let metered = self.node.read_metered(reads).await?;
        let costly = reads.iter().zip(&metered).filter(|(_, it)| it.is_costly);
        self.costly.lock().extend(costly.map(|(read, _)| read.clone()));
        Ok(metered.into_iter().map(|it| it.reading).collect())
    }
}
