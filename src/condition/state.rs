//! What has been read of one chain at one block.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use alloy::{
    primitives::{Address, Bytes, U256, address, keccak256},
    sol_types::SolCall,
};

use super::Halt;
use crate::primitives::{SolanaAddress, SuiAddress, Timestamp, Wallet};

/// An address that nobody controls. Asking about it tells a contract that fails for one wallet
/// from one that fails for all.
const BYSTANDER: Address = address!("0xa17e700000000000000000000000000000000001");

const WORD: usize = 32;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Read {
    /// A static call, of whose answer the first `max_len` bytes are wanted.
    Call {
        to: Address,
        data: Bytes,
        max_len: u16,
    },
    /// The native coin's balance, as one word.
    Balance(Address),
    /// The first word of the account's code, or less if it is shorter.
    Code(Address),
    /// Without a mint, of SOL.
    SolanaBalance {
        owner: SolanaAddress,
        mint: Option<SolanaAddress>,
    },
    /// `address` is a collection, or one asset.
    SolanaNft {
        owner: SolanaAddress,
        address: SolanaAddress,
    },
    SuiBalance {
        owner: SuiAddress,
        coin: Arc<str>,
    },
}

impl Read {
    /// A call that answers with one word.
    pub fn call(to: Address, call: &impl SolCall) -> Self {
        Self::Call { to, data: call.abi_encode().into(), max_len: WORD as u16 }
    }

    /// A call of a function of one address.
    fn view(to: Address, signature: &str, about: Address) -> Self {
        let data = [&keccak256(signature)[..4], about.into_word().as_slice()].concat().into();
        Self::Call { to, data, max_len: WORD as u16 }
    }

    /// The contract and the selector.
    fn function(&self) -> Option<(Address, [u8; 4])> {
        let Self::Call { to, data, .. } = self else { return None };
        Some((*to, *data.first_chunk()?))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reading {
    Returned(Bytes),
    /// The call reverted, or used up the gas that is its own. With the start of its error.
    Failed(Bytes),
    /// There is no code at the address that was called, or no such mint or coin.
    NoContract,
    Amount {
        base_units: U256,
        decimals: u8,
    },
    Owns(bool),
}

impl Reading {
    /// `None` unless a whole word came back: a short answer is not a zero.
    pub fn word(&self) -> Option<U256> {
        let Self::Returned(bytes) = self else { return None };
        bytes.first_chunk::<WORD>().map(|word| U256::from_be_bytes(*word))
    }
}

#[derive(Clone)]
pub struct ChainState {
    time: Timestamp,
    readings: HashMap<Read, Reading>,
    /// The functions that have answered for at least one argument.
    answering: HashSet<(Address, [u8; 4])>,
}

impl ChainState {
    pub fn at(time: Timestamp) -> Self {
        Self { time, readings: HashMap::new(), answering: HashSet::new() }
    }

    /// The block's time, by which whatever expires on chain is judged.
    pub fn time(&self) -> Timestamp {
        self.time
    }

    pub fn insert(&mut self, read: Read, reading: Reading) {
        self.answering.extend(reading.word().and(read.function()));
        self.readings.insert(read, reading);
    }

    /// As if these reads had not been made, so that a check which uses one says so.
    pub fn without(&self, reads: &[Read]) -> Self {
        let mut rest = self.clone();
        reads.iter().for_each(|read| drop(rest.readings.remove(read)));
        rest
    }

    /// The readings, or a halt that asks for all that are missing at once.
    pub fn get<const N: usize>(&self, reads: [&Read; N]) -> Result<[&Reading; N], Halt> {
        let missing = reads.into_iter().filter(|read| !self.readings.contains_key(read));
        let missing: Vec<Read> = missing.cloned().collect();
        if missing.is_empty() {
            Ok(reads.map(|read| &self.readings[read]))
        } else {
            Err(Halt::Needs(missing))
        }
    }

    /// The word that `contract` answers about `wallet`.
    ///
    /// `None` means that it fails for this wallet while it answers for others, so that nobody
    /// escapes a check by being unreadable. A contract that answers for nobody gives no verdict.
    pub fn word_about<C: SolCall>(
        &self,
        contract: Address,
        wallet: Address,
        ask: impl Fn(Address) -> C,
    ) -> Result<Option<U256>, Halt> {
        let read = Read::call(contract, &ask(wallet));
        let [reading] = self.get([&read])?;
        if *reading == Reading::NoContract {
            return Err(Halt::no_answer::<C>(contract, reading));
        }
        if !read.function().is_some_and(|function| self.answering.contains(&function)) {
            let [for_bystander] = self.get([&Read::call(contract, &ask(BYSTANDER))])?;
            return Err(Halt::no_answer::<C>(contract, for_bystander));
        }
        Ok(reading.word())
    }

    /// The word that `contract` answers to a call that concerns no wallet.
    pub fn word<C: SolCall>(&self, contract: Address, call: &C) -> Result<U256, Halt> {
        let [reading] = self.get([&Read::call(contract, call)])?;
        reading.word().ok_or_else(|| Halt::no_answer::<C>(contract, reading))
    }

    /// The answer of a function of one address, for which reverting is a way of saying no.
    pub fn view(
        &self,
        contract: Address,
        signature: &str,
        wallet: Wallet,
    ) -> Result<Option<U256>, Halt> {
        match self.get([&Read::view(contract, signature, wallet.address())])? {
            [Reading::NoContract] => {
                Err(Halt::Unreadable(format!("there is no contract at {contract}")))
            }
            [reading] => Ok(reading.word()),
        }
    }

    /// Like [`Self::view`], for a contract that says no with one of `refusals`. If it fails in any
    /// other way for everybody, it is broken.
    pub fn view_or_refusal(
        &self,
        contract: Address,
        signature: &str,
        wallet: Wallet,
        refusals: &[[u8; 4]],
    ) -> Result<Option<U256>, Halt> {
        for asked_about in [wallet.address(), BYSTANDER] {
            let [reading] = self.get([&Read::view(contract, signature, asked_about)])?;
            let is_refusal = |error: &Bytes| refusals.iter().any(|it| error.starts_with(it));
            if reading.word().is_some()
                || matches!(reading, Reading::Failed(error) if is_refusal(error))
            {
                return self.view(contract, signature, wallet);
            }
        }
        Err(Halt::Unreadable(format!("{signature} at {contract} answers for nobody")))
    }

    pub fn balance(&self, account: Address) -> Result<U256, Halt> {
        let [reading] = self.get([&Read::Balance(account)])?;
        reading.word().ok_or_else(|| Halt::Unreadable("the node gave no balance".into()))
    }

    pub fn code_prefix(&self, account: Address) -> Result<&[u8], Halt> {
        match self.get([&Read::Code(account)])? {
            [Reading::Returned(code)] => Ok(code),
            _ => Err(Halt::Unreadable("the node gave no code".into())),
        }
    }
}
