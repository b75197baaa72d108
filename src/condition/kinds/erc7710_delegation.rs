//! `erc7710_delegation`: a principal has delegated to the wallet, and has not taken that back.

use alloy::{
    primitives::{B256, Signature, U256},
    sol,
    sol_types::SolCall,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::fields::{AddressAsSent, ensure_chain};
use crate::{
    condition::{
        ChainId, ChainState, Check, Delegation, Halt, Judgement, Manager, Provable, Read,
        revocation_key,
    },
    primitives::{Invalid, Wallets, json},
};

sol! {
    function disabledDelegations(bytes32 hash) returns (bool);
    function isValidSignature(bytes32 digest, bytes signature) returns (bytes4);
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Fields {
    chain_id: Option<ChainId>,
    #[serde(default)]
    delegation_manager: Manager,
    expected_delegator: AddressAsSent,
    delegation: Delegation,
}

struct Erc7710Delegation {
    fields: Fields,
    hash: B256,
    /// Asks the delegator's contract. If there is none, its key decides, as in the manager.
    ask_delegator: Read,
    /// `None` for a signature that no key could have made.
    is_signed_by_key: Option<bool>,
}

pub fn parse(fields: json::Object) -> Result<Box<dyn Check>, Invalid> {
    let fields: Fields = json::decode(fields)?;
    ensure_chain(fields.chain_id, ChainId::BASE)?;
    let delegation = &fields.delegation;
    delegation.ensure_supported().map_err(|fault| fault.within("delegation"))?;

    let (digest, signature) =
        (delegation.digest(fields.delegation_manager), delegation.signature.clone());
    // The manager takes only a low `s`, and a `v` of 27 or 28.
    let is_signed_by_key = <&[u8; 65]>::try_from(&signature[..]).ok().map(|raw| {
        Signature::from_raw_array(raw).is_ok_and(|parsed| {
            parsed.normalized_s().as_bytes() == *raw
                && parsed.recover_address_from_prehash(&digest).ok() == Some(delegation.delegator)
        })
    });
    let ask_delegator =
        Read::call(delegation.delegator, &isValidSignatureCall { digest, signature });
    Ok(Box::new(Erc7710Delegation {
        hash: delegation.hash(),
        ask_delegator,
        is_signed_by_key,
        fields,
    }))
}

impl Erc7710Delegation {
    /// Asked first, so that the node is not shown a signature which it is not needed for.
    fn is_from_a_key(&self, state: &ChainState) -> Result<bool, Halt> {
        Ok(state.code_prefix(self.fields.delegation.delegator)?.is_empty())
    }

    fn is_revoked(&self, state: &ChainState) -> Result<bool, Halt> {
        let manager = self.fields.delegation_manager.address;
        Ok(!state.word(manager, &disabledDelegationsCall { hash: self.hash })?.is_zero())
    }
}

impl Check for Erc7710Delegation {
    fn chain(&self) -> ChainId {
        ChainId::BASE
    }

    fn judge(&self, wallets: &Wallets, state: &ChainState) -> Result<Judgement, Halt> {
        let (is_key, is_revoked) = Halt::both(self.is_from_a_key(state), self.is_revoked(state))?;
        let accepted =
            U256::from_be_bytes(B256::right_padding_from(&isValidSignatureCall::SELECTOR).0);
        let is_signed = if is_key {
            self.is_signed_by_key
        } else {
            Some(state.get([&self.ask_delegator])?[0].word() == Some(accepted))
        };
        let (delegation, now) = (&self.fields.delegation, u128::from(state.time().secs()));
        let is_outside =
            |(after, before)| (after > 0 && now <= after) || (before > 0 && now >= before);
        Ok(Judgement::unless([
            (delegation.delegate != wallets.wallet.address(), "delegate_mismatch"),
            (delegation.delegator != self.fields.expected_delegator.address, "principal_mismatch"),
            (is_signed == Some(false), "invalid_signature"),
            (is_signed.is_none(), "delegator_not_deployed"),
            (is_revoked, "revoked"),
            (!delegation.caveats.iter().all(|caveat| caveat.is_known()), "unknown_caveat_enforcer"),
            (
                delegation.caveats.iter().filter_map(|it| it.time_window()).any(is_outside),
                "outside_time_window",
            ),
        ]))
    }

    fn evaluated(&self, wallets: &Wallets, state: &ChainState) -> Value {
        let Fields { delegation, delegation_manager, expected_delegator, .. } = &self.fields;
        let is_key = self.is_from_a_key(state) == Ok(true);
        let unevaluated = delegation.caveats.iter().filter(|it| it.time_window().is_none()).count();
        json!({
            "chainId": ChainId::BASE,
            "delegationManager": delegation_manager,
            "domainVersion": "1",
            "frameworkVersion": delegation_manager.version,
            "delegationHash": self.hash,
            "delegator": delegation.delegator,
            "delegate": delegation.delegate,
            "wallet": wallets.wallet,
            "authority": "root",
            "expectedDelegator": expected_delegator.address,
            "signatureType": if is_key { "eoa" } else { "erc1271" },
            "caveatCoverage": if unevaluated == 0 { "full" } else { "partial" },
            "caveatCount": delegation.caveats.len().to_string(),
            "unevaluatedCaveats": unevaluated.to_string(),
            "operator": "authorized_by_principal",
        })
    }

    /// The storage layout is known for the newest manager only.
    fn provable(&self, _: &Wallets, state: &ChainState) -> Option<Provable> {
        let manager =
            Some(self.fields.delegation_manager).filter(|it| *it == Manager::default())?.address;
        Some(Provable::Revocation {
            manager,
            key: revocation_key(self.hash),
            is_revoked: self.is_revoked(state).ok()?,
        })
    }

    fn limits(&self) -> Option<Value> {
        let limits: Vec<_> =
            self.fields.delegation.caveats.iter().filter_map(|it| it.limit()).collect();
        (!limits.is_empty()).then(|| limits.into())
    }
}
