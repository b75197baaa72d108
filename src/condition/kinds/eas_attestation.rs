//! `eas_attestation`: the wallet has a valid attestation of the Ethereum Attestation Service, or
//! a Gitcoin Passport.

use alloy::{
    primitives::{Address, B256, U256, address},
    sol,
    sol_types::{SolCall, SolError, SolValue},
};
use serde::Deserialize;
use serde_json::Value;

use super::fields::{AddressAsSent, EvmChain, ensure_chain};
use crate::{
    condition::{
        ChainId, ChainState, Check, Halt, Judgement, Read, Reading, Template, templates::TEMPLATES,
    },
    primitives::{Invalid, Wallet, Wallets, json},
};

const EAS: [(u64, Address); 5] = [
    (1, address!("0xA1207F3BBa224E2c9c3c6D5aF63D0eb1582Ce587")),
    (10, address!("0x4200000000000000000000000000000000000021")),
    (137, address!("0x5E634ef5355f45A855d02D66eCD687b1502AF790")),
    (8453, address!("0x4200000000000000000000000000000000000021")),
    (42161, address!("0xbD75f629A22Dc1ceD33dDA0b68c546A1c035c458")),
];

sol! {
    /// Coinbase's indexer interface, which EAS's own `Indexer` does not have.
    function getAttestationUid(address recipient, bytes32 schema) returns (bytes32);
    function getAttestation(bytes32 uid);

    /// How Gitcoin's decoder says that a wallet has no passport, or an old one.
    error AttestationNotFound();
    error AttestationExpired(uint64 expirationTime);

    /// The start of what `getAttestation` returns. The rest, its data, may be of any length.
    struct AttestationHead {
        uint256 offset;
        bytes32 uid;
        bytes32 schema;
        uint64 time;
        uint64 expirationTime;
        uint64 revocationTime;
        bytes32 refUID;
        address recipient;
        address attester;
    }
}

const ATTESTATION_HEAD_LEN: u16 = 9 * 32;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Fields {
    template: Option<String>,
    chain_id: Option<EvmChain>,
    schema_id: Option<B256>,
    indexer: Option<AddressAsSent>,
    attester: Option<AddressAsSent>,
}

struct EasAttestation {
    asked: Template,
    eas: Address,
}

pub fn parse(fields: json::Object) -> Result<Box<dyn Check>, Invalid> {
    let Fields { template, chain_id, schema_id, indexer, attester } = json::decode(fields)?;
    let required = |field| Invalid::field(field, "is required, unless there is a template");
    let asked = match template {
        Some(_) if schema_id.is_some() || indexer.is_some() || attester.is_some() => {
            return Err(Invalid::field(
                "template",
                "does not go with schemaId, indexer or attester",
            ));
        }
        Some(name) => *Template::named(&name).ok_or_else(|| {
            let names: Vec<_> = TEMPLATES.iter().map(|(name, _)| *name).collect();
            Invalid::field("template", format!("must be one of {}", names.join(", ")))
        })?,
        None => Template::Schema {
            chain_id: chain_id.ok_or_else(|| required("chainId"))?.0,
            schema: schema_id.ok_or_else(|| required("schemaId"))?,
            indexer: indexer.ok_or_else(|| required("indexer"))?.address,
            attester: attester.map(|it| it.address),
        },
    };
    ensure_chain(chain_id.map(ChainId::from), asked.chain())?;
    let (_, eas) = EAS
        .into_iter()
        .find(|(id, _)| ChainId::Evm(*id) == asked.chain())
        .ok_or_else(|| Invalid::field("chainId", "EAS is read on 1, 10, 137, 8453 and 42161"))?;
    Ok(Box::new(EasAttestation { asked, eas }))
}

impl EasAttestation {
    /// The indexer only finds the attestation. All that counts is read from EAS itself.
    fn find(
        &self,
        indexer: Address,
        schema: B256,
        wallet: Wallet,
        state: &ChainState,
    ) -> Result<Option<AttestationHead>, Halt> {
        let uid = state.word_about(indexer, wallet.address(), |recipient| {
            getAttestationUidCall { recipient, schema }
        })?;
        let Some(uid) = uid.filter(|uid| !uid.is_zero()).map(B256::from) else { return Ok(None) };
        let data = getAttestationCall { uid }.abi_encode().into();
        let [reading] =
            state.get([&Read::Call { to: self.eas, data, max_len: ATTESTATION_HEAD_LEN }])?;
        let found = match reading {
            Reading::Returned(bytes) => AttestationHead::abi_decode(bytes).ok(),
            _ => None,
        };
        let found =
            found.ok_or_else(|| Halt::no_answer::<getAttestationCall>(self.eas, reading))?;
        Ok(Some(found)
            .filter(|it| (it.uid, it.schema, it.recipient) == (uid, schema, wallet.address())))
    }
}

impl Check for EasAttestation {
    fn chain(&self) -> ChainId {
        self.asked.chain()
    }

    fn judge(&self, wallets: &Wallets, state: &ChainState) -> Result<Judgement, Halt> {
        match self.asked {
            Template::Schema { schema, attester, indexer, .. } => {
                let Some(found) = self.find(indexer, schema, wallets.wallet, state)? else {
                    return Ok(Judgement::unless([(true, "not_found")]));
                };
                Ok(Judgement::unless([
                    (attester.is_some_and(|wanted| wanted != found.attester), "attester_mismatch"),
                    (found.revocationTime != 0, "revoked"),
                    ((1..=state.time().secs()).contains(&found.expirationTime), "expired"),
                ]))
            }
            Template::Decoder { decoder, method, .. } => {
                let refusals = [AttestationNotFound::SELECTOR, AttestationExpired::SELECTOR];
                let signature = format!("{method}(address)");
                let answer =
                    state.view_or_refusal(decoder, &signature, wallets.wallet, &refusals)?;
                Ok(answer.is_some_and(|answer| answer > U256::ZERO).into())
            }
        }
    }

    fn evaluated(&self, _: &Wallets, _: &ChainState) -> Value {
        self.asked.evaluated()
    }
}
