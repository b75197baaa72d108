//! OpenAPI schemas for the types whose JSON a derive cannot see.

use std::borrow::Cow;

use serde_json::{Map, Value, json};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{RefOr, Schema},
};

use super::{
    DeclaredCondition, ErrorCode, KickRequest, LeaveRequest, PassRequest, ReverifyRequest,
    SessionRequest, condition_schemas,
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
    "oneOf": [{ "type": "integer", "minimum": 0 }, reference("AnyRule"), reference("AllRule"), reference("AtLeastRule")]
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
                "title": "Caveat",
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

schema!(ErrorCode, { "type": "string", "description": "For programs.", "enum": ErrorCode::NAMES });

schema!(Condition, {
    "description": "What a room asks of a wallet. It is hashed and shown exactly as sent.",
    "oneOf": condition_schemas::all().iter().map(|(name, _)| reference(name)).collect::<Vec<_>>()
});

schema!(DeclaredCondition, {
    "description": "A condition as its creator sent it. Under InsumerAPI it may be of a type that is not listed here.",
    "anyOf": [reference("Condition"), reference("OtherCondition")]
});

schema!(SessionRequest, {
    "oneOf": SESSION_ACTIONS.map(|(name, ..)| reference(name)),
    "discriminator": {
        "propertyName": "action",
        "mapping": Map::from_iter(SESSION_ACTIONS.map(|(name, action, _)| (action.into(), reference(name)["$ref"].take())))
    }
});

type Derived = fn() -> RefOr<Schema>;

const SESSION_ACTIONS: [(&str, &str, Derived); 4] = [
    ("ReverifyRequest", "reverify", ReverifyRequest::schema),
    ("KickRequest", "kick", KickRequest::schema),
    ("LeaveRequest", "leave", LeaveRequest::schema),
    ("PassRequest", "pass", PassRequest::schema),
];

/// Those that the schemas here refer to, and that no type stands for.
pub fn named_schemas() -> Vec<(&'static str, Value)> {
    let request = |(name, action, derived): (_, &str, Derived)| {
        let tag = json!({ "required": ["action"], "properties": { "action": { "type": "string", "enum": [action] } } });
        (name, json!({ "allOf": [tag, derived()] }))
    };
    let parts =
        json!({ "type": "array", "minItems": 1, "maxItems": 32, "items": reference("Rule") });
    let object = |properties: Value| {
        let required: Vec<_> = properties.as_object().into_iter().flat_map(Map::keys).collect();
        json!({ "type": "object", "required": required, "properties": properties, "additionalProperties": false })
    };
    let others = [
        ("AnyRule", object(json!({ "any": parts }))),
        ("AllRule", object(json!({ "all": parts }))),
        (
            "AtLeastRule",
            object(json!({ "atLeast": { "type": "integer", "minimum": 1 }, "of": parts })),
        ),
        (
            "OtherCondition",
            json!({
                "type": "object",
                "required": ["type"],
                "properties": { "type": { "type": "string" } },
                "additionalProperties": true
            }),
        ),
    ];
    SESSION_ACTIONS.map(request).into_iter().chain(others).chain(condition_schemas::all()).collect()
}

pub(super) fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

schema!(Receipt, {
    "type": "object",
    "description": "A signed answer about one wallet, in InsumerAPI's format. It verifies offline.",
    "required": ["attestation", "sig", "kid", "jwt"],
    "properties": {
        "attestation": {
            "title": "Attestation",
            "type": "object",
            "required": ["id", "pass", "results", "attestedAt", "expiresAt"],
            "properties": {
                "id": { "type": "string" },
                "pass": { "type": "boolean", "description": "Whether every condition is met." },
                "results": {
                    "type": "array",
                    "items": {
                        "title": "ConditionResult",
                        "type": "object",
                        "required": ["met", "conditionHash", "evaluatedCondition"],
                        "properties": {
                            "met": { "type": "boolean" },
                            "conditionHash": { "type": "string" },
                            "evaluatedCondition": { "title": "EvaluatedCondition", "type": "object", "additionalProperties": true }
                        },
                        "additionalProperties": true
                    }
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
