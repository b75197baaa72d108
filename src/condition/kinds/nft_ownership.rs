//! `nft_ownership`: at least one token of an ERC-721 collection or, on Solana, of a verified
//! collection or the one asset that is named.

use alloy::primitives::Address;
use serde::Deserialize;
use serde_json::{Value, json};

use super::fields::{balanceOfCall, missing};
use crate::{
    condition::{ChainId, ChainState, Check, Halt, Judgement, Read, Reading},
    primitives::{Family, Invalid, SolanaAddress, Wallets, json, parse_address},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Fields {
    chain_id: ChainId,
    contract_address: String,
}

enum Collection {
    Evm(Address),
    Solana(SolanaAddress),
}

struct NftOwnership(Fields, Collection);

pub fn parse(fields: json::Object) -> Result<Box<dyn Check>, Invalid> {
    let fields: Fields = json::decode(fields)?;
    let collection = match fields.chain_id {
        ChainId::Evm(_) => parse_address(&fields.contract_address).map(Collection::Evm),
        ChainId::Solana => fields.contract_address.parse().map(Collection::Solana),
        _ => return Err(Invalid::field("chainId", "NFTs are read on EVM chains and Solana only")),
    };
    let collection = collection.map_err(|reason| Invalid::field("contractAddress", reason))?;
    Ok(Box::new(NftOwnership(fields, collection)))
}

impl Check for NftOwnership {
    fn chain(&self) -> ChainId {
        self.0.chain_id
    }

    fn judge(&self, wallets: &Wallets, state: &ChainState) -> Result<Judgement, Halt> {
        let owns = match self.1 {
            Collection::Evm(contract) => {
                let count = state.word_about(contract, wallets.wallet.address(), |owner| {
                    balanceOfCall { owner }
                })?;
                count.is_some_and(|count| !count.is_zero())
            }
            Collection::Solana(address) => {
                let owner = wallets.solana_wallet.ok_or_else(|| missing(Family::Solana))?;
                state.get([&Read::SolanaNft { owner, address }])? == [&Reading::Owns(true)]
            }
        };
        Ok(owns.into())
    }

    fn evaluated(&self, _: &Wallets, _: &ChainState) -> Value {
        json!({
            "chainId": self.0.chain_id,
            "contractAddress": self.0.contract_address,
            "operator": "gt",
            "threshold": 0,
        })
    }

    fn needs_asset_index(&self) -> bool {
        matches!(self.1, Collection::Solana(_))
    }
}
