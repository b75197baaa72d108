//! Many reads in one `eth_call`, through `BatchReader.sol`, which documents the encoding.

use alloy::{primitives::Bytes, sol_types::SolValue};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{ChainInfo, Node, RpcError};
use crate::{
    condition::{Read, Reading},
    primitives::bytecode,
};

const READER: &[u8] = bytecode!("BatchReader.hex");

/// Creation code may have 49,152 bytes (EIP-3860) and return 24,576 (EIP-170).
const MAX_REQUEST_BYTES: usize = 40_000;
const MAX_ANSWER_BYTES: usize = 20_000;
const CONCURRENT_BATCHES: usize = 4;

const READ_HEADER_LEN: usize = 25;
const READING_HEADER_LEN: usize = 3;
const COSTLY: u8 = 0x80;

pub struct Metered {
    pub reading: Reading,
    /// It used several times the gas of any honest balance.
    pub is_costly: bool,
}

impl Node<'_> {
    /// The readings, in order, all at this node's head. One request carries some 570 balances.
    pub async fn read_all(&self, reads: &[Read]) -> Result<Vec<Reading>, RpcError> {
        Ok(self.read_metered(reads).await?.into_iter().map(|it| it.reading).collect())
    }

    pub async fn read_metered(&self, reads: &[Read]) -> Result<Vec<Metered>, RpcError> {
        let batches: Vec<_> = batches(reads).map(|batch| self.read_batch(batch)).collect();
        stream::iter(batches).buffered(CONCURRENT_BATCHES).try_concat().await
    }

    async fn read_batch(&self, batch: &[Read]) -> Result<Vec<Metered>, RpcError> {
        let mut readings = Vec::with_capacity(batch.len());
        // The reader stops where its gas runs low, and is then run again on the rest.
        while readings.len() < batch.len() {
            let rest = &batch[readings.len()..];
            let answer = self.run(encode(self.chain, rest)).await?;
            let more = decode(&answer).filter(|more| (1..=rest.len()).contains(&more.len()));
            readings.extend(more.ok_or(RpcError::Malformed)?);
        }
        Ok(readings)
    }
}

/// The reader's kind, the account, the most bytes wanted, and the call data.
fn parts(read: &Read) -> (u8, &[u8], u16, &[u8]) {
    match read {
        Read::Call { to, data, max_len } => (0, to.as_slice(), *max_len, data),
        Read::Balance(account) => (1, account.as_slice(), 32, &[]),
        Read::Code(account) => (2, account.as_slice(), 32, &[]),
        other => unreachable!("a check on an EVM chain asked for {other:?}"),
    }
}

fn batches(mut reads: &[Read]) -> impl Iterator<Item = &[Read]> {
    std::iter::from_fn(move || {
        let (mut request, mut answer) = (0, 0);
        let fits = reads.iter().take_while(|read| {
            let (_, _, wanted, data) = parts(read);
            request += READ_HEADER_LEN + data.len();
            answer += READING_HEADER_LEN + usize::from(wanted);
            request <= MAX_REQUEST_BYTES && answer <= MAX_ANSWER_BYTES
        });
        reads.split_off(..fits.count().max(1))
    })
}

fn encode(chain: &ChainInfo, reads: &[Read]) -> Bytes {
    let mut packed = Vec::new();
    for (kind, account, wanted, data) in reads.iter().map(parts) {
        packed.push(kind);
        packed.extend(account);
        packed.extend(wanted.to_be_bytes());
        packed.extend((data.len() as u16).to_be_bytes());
        packed.extend(data);
    }
    // An endpoint is asked for its chain id only now and then, so the reader checks it every time.
    let chain_id = if chain.standard_state { chain.id } else { 0 };
    [READER, &(chain_id, Bytes::from(packed)).abi_encode_params()].concat().into()
}

fn decode(answer: &Bytes) -> Option<Vec<Metered>> {
    let mut rest = answer.strip_prefix(&[0])?;
    let mut readings = Vec::new();
    while let Some((&[status, high, low], tail)) = rest.split_first_chunk() {
        let data;
        (data, rest) = tail.split_at_checked(u16::from_be_bytes([high, low]).into())?;
        let reading = match status & !COSTLY {
            0 => Reading::Returned(answer.slice_ref(data)),
            1 => Reading::Failed(answer.slice_ref(data)),
            2 => Reading::NoContract,
            _ => return None,
        };
        readings.push(Metered { reading, is_costly: status & COSTLY != 0 });
    }
    rest.is_empty().then_some(readings)
}
