//! An ERC-7710 delegation, in MetaMask's Delegation Framework on Base.

use alloy::{
    primitives::{Address, B256, Bytes, U256, address, keccak256},
    sol,
    sol_types::{SolStruct, SolValue, eip712_domain},
};
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::{Value, json};
use serde_with::{DisplayFromStr, SerializeAs};

use crate::primitives::{Invalid, parse_address};

const ROOT_AUTHORITY: B256 = B256::repeat_byte(0xff);
const MAX_CAVEATS: usize = 16;

/// One of the framework's own managers. Any other contract could call anything unrevoked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "Address")]
pub struct Manager {
    pub address: Address,
    #[serde(skip)]
    pub version: &'static str,
}

const MANAGERS: [Manager; 3] = [
    Manager { address: address!("0xdb9B1e94B5b69Df7e401DDbedE43491141047dB3"), version: "1.3.0" },
    Manager { address: address!("0x56D56e07e3d6Ee5a24e30203A37a0a460f42D7A3"), version: "1.1.0" },
    Manager { address: address!("0xbe4138886cb096bdc1b930f2f0ca7892aa234d78"), version: "1.0.0" },
];

impl Default for Manager {
    fn default() -> Self {
        MANAGERS[0]
    }
}

impl TryFrom<String> for Manager {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let address = parse_address(&text)?;
        MANAGERS.into_iter().find(|manager| manager.address == address).ok_or_else(|| {
            format!(
                "must be one of MetaMask's managers on Base, such as {}",
                Self::default().address
            )
        })
    }
}

impl From<Manager> for Address {
    fn from(manager: Manager) -> Self {
        manager.address
    }
}

/// Where the 1.3.0 manager stores whether a delegation is revoked.
pub fn revocation_key(delegation_hash: B256) -> B256 {
    keccak256((delegation_hash, U256::from(4)).abi_encode())
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Delegation {
    pub delegator: Address,
    pub delegate: Address,
    authority: B256,
    pub caveats: Vec<Caveat>,
    #[serde(serialize_with = "DisplayFromStr::serialize_as", deserialize_with = "salt")]
    salt: U256,
    pub signature: Bytes,
}

/// A caveat's `args` are chosen when it is redeemed and are not signed, so they are not kept.
#[derive(Clone, Serialize, Deserialize)]
pub struct Caveat {
    enforcer: Address,
    terms: Bytes,
}

/// InsumerAPI wants decimal text. MetaMask's own tools write hex, and `0x` for zero.
fn salt<'de, D: Deserializer<'de>>(deserializer: D) -> Result<U256, D::Error> {
    let salt = match Value::deserialize(deserializer)? {
        Value::String(text) if !text.is_empty() => text.parse().ok(),
        other => other.as_u64().map(U256::from),
    };
    salt.ok_or_else(|| D::Error::custom("must be a whole number, as a decimal or 0x string"))
}

mod typed {
    super::sol! {
        struct Caveat { address enforcer; bytes terms; }
        struct Delegation { address delegate; address delegator; bytes32 authority; Caveat[] caveats; uint256 salt; }
    }
}

impl Delegation {
    pub fn ensure_supported(&self) -> Result<(), Invalid> {
        if self.authority != ROOT_AUTHORITY {
            return Err(Invalid::field("authority", "must be the root authority: 0x and 64 f's"));
        }
        if self.caveats.len() > MAX_CAVEATS {
            return Err(Invalid::field("caveats", format!("may list at most {MAX_CAVEATS}")));
        }
        let is_malformed =
            |caveat: &Caveat| caveat.enforcer().is_some() && caveat.limit().is_none();
        match self.caveats.iter().position(is_malformed) {
            Some(index) => {
                Err(Invalid::field(format!("caveats[{index}].terms"), "do not fit their enforcer"))
            }
            None => Ok(()),
        }
    }

    /// The EIP-712 struct hash, by which a manager knows it.
    pub fn hash(&self) -> B256 {
        self.typed().eip712_hash_struct()
    }

    /// What the delegator signs.
    pub fn digest(&self, manager: Manager) -> B256 {
        self.typed().eip712_signing_hash(&eip712_domain! {
            name: "DelegationManager",
            version: "1",
            chain_id: 8453,
            verifying_contract: manager.address,
        })
    }

    fn typed(&self) -> typed::Delegation {
        let caveat = |it: &Caveat| typed::Caveat { enforcer: it.enforcer, terms: it.terms.clone() };
        typed::Delegation {
            delegate: self.delegate,
            delegator: self.delegator,
            authority: self.authority,
            caveats: self.caveats.iter().map(caveat).collect(),
            salt: self.salt,
        }
    }
}

#[derive(Clone, Copy)]
enum Enforcer {
    Timestamp,
    Erc20TransferAmount,
    NativeTransferAmount,
    AllowedTargets,
    LimitedCalls,
}

/// Each enforcer's addresses in the framework's versions 1.3.0, 1.1.0 and 1.0.0.
const ENFORCERS: [(Enforcer, &[Address]); 5] = [
    (
        Enforcer::Timestamp,
        &[
            address!("0x1046bb45C8d673d4ea75321280DB34899413c069"),
            address!("0x550FdD13eEBC1f22ea2a2480024BacBF0Ad7e5CE"),
            address!("0x78e05f779490c24bf3bfa135b4112e7003b321cd"),
        ],
    ),
    (
        Enforcer::Erc20TransferAmount,
        &[
            address!("0xf100b0819427117EcF76Ed94B358B1A5b5C6D2Fc"),
            address!("0x9A069b18032B31429A363AeCFb1B6A0564b44471"),
            address!("0x92ac423b9c111962179a6242e1adb58d02c103be"),
        ],
    ),
    (
        Enforcer::NativeTransferAmount,
        &[
            address!("0xF71af580b9c3078fbc2BBF16FbB8EEd82b330320"),
            address!("0x5eD3833d7B957A8DB8A461c3AF2d668Ec25382E0"),
        ],
    ),
    (
        Enforcer::AllowedTargets,
        &[
            address!("0x7F20f61b1f09b08D970938F6fa563634d65c4EeB"),
            address!("0x06aaE4c67EEA95277c46Bf79b1583d4a01772D22"),
            address!("0xbc8673c0afa52d86d991c06881e55b2966920564"),
        ],
    ),
    (
        Enforcer::LimitedCalls,
        &[
            address!("0x04658B29F6b82ed55274221a06Fc97D318E25416"),
            address!("0xe694bFfffEA3E85923b1210b37e6a0175e910863"),
            address!("0x4b3adad4a328bee8ba17b86074d92fe7372180cd"),
        ],
    ),
];

impl Caveat {
    fn enforcer(&self) -> Option<Enforcer> {
        ENFORCERS
            .iter()
            .find(|(_, addresses)| addresses.contains(&self.enforcer))
            .map(|(kind, _)| *kind)
    }

    pub fn is_known(&self) -> bool {
        self.enforcer().is_some()
    }

    /// For a timestamp caveat: the seconds after and before which it holds. 0 is no bound.
    pub fn time_window(&self) -> Option<(u128, u128)> {
        let (Some(Enforcer::Timestamp), (&[after, before], [])) =
            (self.enforcer(), self.terms.as_chunks())
        else {
            return None;
        };
        Some((u128::from_be_bytes(after), u128::from_be_bytes(before)))
    }

    /// Its entry in a receipt's `declaredLimits`. `None` if it cannot be read.
    pub fn limit(&self) -> Option<Value> {
        let number =
            |bytes: &[u8]| Some(U256::from_be_bytes::<32>(bytes.try_into().ok()?).to_string());
        Some(match self.enforcer()? {
            Enforcer::Timestamp => {
                let (after, before) = self.time_window()?;
                json!({ "type": "timestamp", "after": after.to_string(), "before": before.to_string() })
            }
            Enforcer::Erc20TransferAmount => {
                let (token, most) = self.terms.split_first_chunk()?;
                json!({ "type": "erc20_transfer_amount", "token": Address::new(*token), "maxAmount": number(most)? })
            }
            Enforcer::NativeTransferAmount => {
                json!({ "type": "native_transfer_amount", "maxAmount": number(&self.terms)? })
            }
            Enforcer::AllowedTargets => {
                let (targets @ [_, ..], []) = self.terms.as_chunks() else { return None };
                let targets: Vec<_> = targets.iter().copied().map(Address::new).collect();
                json!({ "type": "allowed_targets", "targets": targets })
            }
            Enforcer::LimitedCalls => {
                json!({ "type": "limited_calls", "maxCalls": number(&self.terms)? })
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delegation_hashes_as_the_real_manager_does() {
        let delegation = json!({
            "delegate": "0x72092393F113A8175Ed7ec2D08ccBcA028BEdc77",
            "delegator": "0x7de88F9D224cf170dF625Cf6aFd1E04d0c2e0B5B",
            "authority": ROOT_AUTHORITY, "caveats": [], "salt": "1794069647951715", "signature": "0x",
        });

        let hash = Delegation::deserialize(delegation).unwrap().hash();

        assert_eq!(
            hash.to_string(),
            "0x309878d4cc5a70a3077a581f636be3013d0fa45f422afb959aefcca8c26e6042"
        );
        assert_eq!(
            revocation_key(hash).to_string(),
            "0xfe7edf96c6174235ea3e30e6041e4844a0e2974c57c6bcf8214a4c0f14eed296"
        );
    }
}
