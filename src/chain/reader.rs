//! What every family of chains can do for the local attester.

use std::collections::HashSet;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::RpcError;
use crate::{
    condition::{ChainState, Read, Reading},
    primitives::{Timestamp, json},
};

/// For chains that take one request for each read.
const READS_AT_ONCE: usize = 8;

/// One endpoint, at one point of its chain.
pub trait Reader: Sync {
    /// The fields by which a receipt names that point.
    fn anchor(&self) -> json::Object;

    fn time(&self) -> Timestamp;

    /// The readings, in order.
    fn read(&self, reads: &[Read]) -> impl Future<Output = Result<Vec<Reading>, RpcError>> + Send;
}

/// All that some checks need of one chain.
pub struct Snapshot {
    pub anchor: json::Object,
    pub state: ChainState,
}

impl Snapshot {
    /// Asks `needs` what is missing and reads that, equal reads once, until nothing is.
    pub async fn take(
        reader: impl Reader,
        needs: impl Fn(&ChainState) -> HashSet<Read>,
    ) -> Result<Self, RpcError> {
        let mut state = ChainState::at(reader.time());
        loop {
            let reads = Vec::from_iter(needs(&state));
            if reads.is_empty() {
                return Ok(Self { anchor: reader.anchor(), state });
            }
            let readings = reader.read(&reads).await?;
            reads.into_iter().zip(readings).for_each(|(read, reading)| state.insert(read, reading));
        }
    }
}

pub(super) async fn one_by_one<'a, Answer>(
    reads: &'a [Read],
    read: impl Fn(&'a Read) -> Answer,
) -> Result<Vec<Reading>, RpcError>
where
    Answer: Future<Output = Result<Reading, RpcError>>,
{
    let requests: Vec<_> = reads.iter().map(read).collect();
    stream::iter(requests).buffered(READS_AT_ONCE).try_collect().await
}

pub(super) fn anchor<const N: usize>(fields: [(&str, serde_json::Value); N]) -> json::Object {
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
