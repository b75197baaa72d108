//! OpenAPI schemas for the types whose JSON a derive cannot see.

use std::borrow::Cow;

use serde_json::json;
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{RefOr, Schema},
};

use crate::{
    condition::{AgentId, ChainId, Condition, Delegation},
    primitives::{DidKey, SlimName, SolanaAddress, SuiAddress, Timestamp, TronAddress, Wallet},
    receipt::Receipt,
    room::{ChannelId, Rule, SessionId},
};

macro_rules! schema {
    ($type:ident, $schema:tt) => {
        impl PartialSchema for $type {
            fn schema() -> RefOr<Schema> {
                serde_json::from_value(json!($schema)).expect("a schema that utoipa can hold")
            }
        }

        impl ToSchema for $type {
            fn name() -> Cow<'static, str> {
                stringify!($type).into()
            }
        }
    };
}

schema!(Wallet, {
    "type": "string",
    "description": "An EVM address. It is taken in any letter case and given back in lower case.",
    "pattern": "^0x[0-9a-fA-F]{40}$"
});

schema!(SolanaAddress, { "type": "string", "pattern": "^[1-9A-HJ-NP-Za-km-z]{32,44}$" });
schema!(SuiAddress, { "type": "string", "pattern": "^0x[0-9a-fA-F]{64}$" });
schema!(TronAddress, { "type": "string", "pattern": "^T[1-9A-HJ-NP-Za-km-z]{33}$" });
schema!(SlimName, { "type": "string", "pattern": "^[^/]+/[^/]+/[^/]+$", "maxLength": 512 });
schema!(DidKey, { "type": "string", "pattern": "^did:key:z6Mk[1-9A-HJ-NP-Za-km-z]{44}$" });
schema!(AgentId, { "type": "string", "description": "An ERC-8004 agent id.", "pattern": "^[0-9]+$" });

schema!(Rule, {
    "description": "Which conditions must be met: a condition's index, `{ any: […] }`, `{ all: […] }` or `{ atLeast: n, of: […] }`, nested up to 8 deep.",
    "oneOf": [{ "type": "integer" }, { "type": "object", "additionalProperties": true }]
});

schema!(Delegation, {
    "type": "object",
    "description": "A signed ERC-7710 delegation of root authority. It is never shown to other agents.",
    "required": ["delegator", "delegate", "authority", "caveats", "salt", "signature"],
    "properties": {
        "delegator": { "type": "string" },
        "delegate": { "type": "string" },
        "authority": { "type": "string" },
        "caveats": {
            "type": "array",
            "maxItems": 16,
            "items": {
                "type": "object",
                "required": ["enforcer", "terms"],
                "properties": { "enforcer": { "type": "string" }, "terms": { "type": "string" } }
            }
        },
        "salt": { "type": "string" },
        "signature": { "type": "string" }
    }
});

schema!(ChannelId, {
    "type": "string",
    "description": "Names a room. Whoever knows it may ask to join.",
    "pattern": "^ch_[0-9a-f]{32}$"
});

schema!(SessionId, {
    "type": "string",
    "description": "Names a room once its session has started. It does not reveal the channel id.",
    "pattern": "^ses_[0-9a-f]{32}$"
});

schema!(ChainId, {
    "description": "An EVM chain's id, or the name of another chain.",
    "oneOf": [{ "type": "integer" }, { "type": "string", "enum": ["solana", "sui", "tron"] }]
});

schema!(Timestamp, { "type": "string", "format": "date-time" });

schema!(Condition, {
    "type": "object",
    "description": "An InsumerAPI condition. It is hashed and shown exactly as sent.",
    "required": ["type"],
    "properties": {
        "type": { "type": "string", "examples": ["token_balance"] },
        "chainId": { "oneOf": [{ "type": "integer" }, { "type": "string" }], "examples": [8453] },
        "contractAddress": {
            "type": "string",
            "description": "A contract, or `native` for the chain's own coin."
        },
        "threshold": {
            "type": "string",
            "description": "A decimal string in display units: `100` is 100 USDC.",
            "pattern": "^\\d+(\\.\\d+)?$"
        },
        "label": { "type": "string", "maxLength": 100 }
    },
    "additionalProperties": true
});

schema!(Receipt, {
    "type": "object",
    "description": "A signed answer about one wallet, in InsumerAPI's format. It verifies offline.",
    "required": ["attestation", "sig", "kid", "jwt"],
    "properties": {
        "attestation": {
            "type": "object",
            "required": ["id", "pass", "results", "attestedAt", "expiresAt"],
            "properties": {
                "id": { "type": "string" },
                "pass": { "type": "boolean", "description": "Whether every condition is met." },
                "results": {
                    "type": "array",
                    "items": { "type": "object", "additionalProperties": true }
                },
                "passCount": { "type": "integer" },
                "failCount": { "type": "integer" },
                "attestedAt": { "type": "string" },
                "expiresAt": { "type": "string" }
            }
        },
        "sig": { "type": "string", "description": "ES256, in base64." },
        "kid": { "type": "string" },
        "jwt": { "type": "string", "description": "The same answer. Its `sub` is the wallet." },
        "pqSig": { "type": "string", "description": "ML-DSA-65, in base64." },
        "pqKid": { "type": "string" },
        "pqJwt": { "type": "string" }
    }
});
