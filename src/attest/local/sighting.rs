//! A look at one block for many questions, with nothing signed.

use std::sync::Arc;

use super::{ChainSurvey, Local, survey};
use crate::{
    chain::{ChainUnavailable, EvmChain, Header, Snapshot},
    condition::{ChainId, MAX_CONDITIONS, Question},
};

pub struct Sighting {
    pub(super) chain: ChainId,
    pub(super) block: Header,
    /// Without Merkle proofs.
    pub(super) survey: Arc<ChainSurvey>,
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
        for (index, condition) in survey::checks_on(self.chain, question).enumerate() {
            let judgement = condition.check.judge(&question.wallets, self.survey.state()).ok()?;
            unmet.0 |= u16::from(!judgement.met) << index;
        }
        Some(unmet)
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
        let snapshot = self.evm(chain)?.at_block(block, |node| Snapshot::take(node, needs)).await?;
        Ok(Sighting { chain, block, survey: Arc::new(snapshot.into()) })
    }

    pub(super) fn evm(&self, chain: ChainId) -> Result<&EvmChain, ChainUnavailable> {
        self.chains.evm(chain).ok_or(super::UNLISTED)
    }
}
