//! The named EAS checks. A receipt signs what a template stands for, not its name.

use alloy::primitives::{Address, B256, address, b256};

use super::ChainId;

#[derive(Clone, Copy)]
pub enum Template {
    Schema {
        chain_id: u64,
        schema: B256,
        attester: Option<Address>,
        indexer: Address,
    },
    /// Gitcoin Passport's, which a contract decodes.
    Decoder {
        chain_id: u64,
        decoder: Address,
        method: &'static str,
    },
}

const fn coinbase(schema: B256) -> Template {
    Template::Schema {
        chain_id: 8453,
        schema,
        attester: Some(address!("0x357458739F90461b99789350868CD7CF330Dd7EE")),
        indexer: address!("0x2c7eE1E5f416dfF40054c27A62f7B357C4E8619C"),
    }
}

const fn gitcoin(method: &'static str) -> Template {
    Template::Decoder {
        chain_id: 10,
        decoder: address!("0x5558D441779Eca04A329BcD6b47830D2C6607769"),
        method,
    }
}

pub static TEMPLATES: [(&str, Template); 5] = [
    (
        "coinbase_verified_account",
        coinbase(b256!("0xf8b05c79f090979bf4a80270aba232dff11a10d9ca55c4f88de95317970f0de9")),
    ),
    (
        "coinbase_verified_country",
        coinbase(b256!("0x1801901fabd0e6189356b4fb52bb0ab855276d84f7ec140839fbd1f6801ca065")),
    ),
    (
        "coinbase_one",
        coinbase(b256!("0x254bd1b63e0591fefa66818ca054c78627306f253f86be6023725a67ee6bf9f4")),
    ),
    ("gitcoin_passport_score", gitcoin("isHuman")),
    ("gitcoin_passport_active", gitcoin("getScore")),
];

impl Template {
    pub fn named(name: &str) -> Option<&'static Self> {
        TEMPLATES.iter().find(|(known, _)| *known == name).map(|(_, template)| template)
    }

    pub fn chain(&self) -> ChainId {
        let (Self::Schema { chain_id, .. } | Self::Decoder { chain_id, .. }) = self;
        ChainId::Evm(*chain_id)
    }

    /// The receipt's `evaluatedCondition`, after its `type`.
    pub fn evaluated(&self) -> serde_json::Value {
        match self {
            Self::Schema { chain_id, schema, attester, .. } => serde_json::json!({
                "chainId": chain_id,
                "schemaId": schema,
                "attester": attester.map(|attester| attester.to_checksum(None)),
                "operator": "valid",
            }),
            Self::Decoder { chain_id, decoder, method } => serde_json::json!({
                "chainId": chain_id,
                "decoder": decoder.to_checksum(None),
                "decoderMethod": method,
                "operator": "decoder",
            }),
        }
    }
}
