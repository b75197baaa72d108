//! The OpenAPI schema of each type of condition. `docs/conditions.md` says what they mean.

use serde_json::{Value, json};

use super::schemas::reference;
use crate::condition::TEMPLATES;

pub fn all() -> Vec<(&'static str, Value)> {
    let text = |description: &str| json!({ "type": "string", "description": description });
    let address = json!({ "type": "string", "pattern": "^0x[0-9a-fA-F]{40}$" });
    let quantity = json!({
        "type": "string",
        "description": "A decimal string in display units: `100` is 100 USDC.",
        "pattern": "^[0-9]+(\\.[0-9]+)?$",
    });
    let token = text("A contract, mint or coin type, or `native` for the chain's own coin.");
    let decimals = json!({ "type": "integer", "minimum": 0, "maximum": 255, "description": "A cross-check of the token's own." });
    let (chain, evm) = (reference("ChainId"), json!({ "type": "integer", "minimum": 1 }));
    let templates: Vec<_> = TEMPLATES.iter().map(|(name, _)| name).collect();
    vec![
        condition(
            ("TokenBalance", "token_balance", "Holds at least `threshold` of a token."),
            json!({ "chainId": chain, "contractAddress": token, "threshold": quantity }),
            json!({ "decimals": decimals }),
        ),
        condition(
            ("NftOwnership", "nft_ownership", "Owns an NFT of a collection."),
            json!({ "chainId": chain, "contractAddress": text("An ERC-721 contract or, on Solana, a collection or an asset.") }),
            json!({}),
        ),
        condition(
            (
                "EasAttestation",
                "eas_attestation",
                "Has an attestation. Give `template`, or `chainId`, `schemaId`, `indexer` and `attester`.",
            ),
            json!({}),
            json!({
                "template": { "type": "string", "enum": templates },
                "chainId": evm,
                "schemaId": { "type": "string", "pattern": "^0x[0-9a-fA-F]{64}$" },
                "indexer": address,
                "attester": address,
            }),
        ),
        condition(
            ("FarcasterId", "farcaster_id", "Is the custody address of a Farcaster id."),
            json!({}),
            json!({ "chainId": evm }),
        ),
        condition(
            ("EvmViewCall", "evm_view_call", "A function returns `true` for the wallet."),
            json!({ "chainId": evm, "contractAddress": address, "selector": text("Such as `hasAccess(address)`.") }),
            json!({}),
        ),
        condition(
            ("RatioToAmount", "ratio_to_amount", "Holds at least `multiple` times `amount`."),
            json!({ "chainId": evm, "contractAddress": token, "multiple": quantity, "amount": quantity }),
            json!({ "decimals": decimals }),
        ),
        condition(
            (
                "RatioToSupply",
                "ratio_to_supply",
                "Holds at least a fraction, up to 1, of a token's supply.",
            ),
            json!({ "chainId": evm, "contractAddress": address, "minFraction": { "type": "string", "pattern": quantity["pattern"] } }),
            json!({}),
        ),
        condition(
            ("Erc8004Agent", "erc8004_agent", "Owns an agent id on Base, or is bound to it."),
            json!({ "agentId": reference("AgentId") }),
            json!({ "chainId": evm }),
        ),
        condition(
            ("Erc7710Delegation", "erc7710_delegation", "Has this delegation, unrevoked, on Base."),
            json!({ "expectedDelegator": address, "delegation": reference("Delegation") }),
            json!({ "chainId": evm, "delegationManager": address }),
        ),
        condition(
            ("AccountCode", "account_code", "Is a plain key, a delegated key or a contract."),
            json!({ "chainId": evm, "expect": { "type": "string", "enum": ["none", "eip7702", "contract"] } }),
            json!({ "delegate": address }),
        ),
    ]
}

fn condition(
    (name, kind, description): (&'static str, &str, &str),
    required: Value,
    optional: Value,
) -> (&'static str, Value) {
    let fields = |object: Value| object.as_object().cloned().unwrap_or_default();
    let mut properties = fields(json!({ "type": { "type": "string", "enum": [kind] } }));
    properties.extend(fields(required));
    let required: Vec<_> = properties.keys().cloned().collect();
    properties.extend(fields(optional));
    properties.insert("label".into(), json!({ "type": "string", "maxLength": 100, "description": "It is signed into the receipt." }));
    let schema = json!({
        "type": "object",
        "description": description,
        "required": required,
        "properties": properties,
        "additionalProperties": false,
    });
    (name, schema)
}
