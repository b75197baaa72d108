//! The statuses and headers that whole kinds of call share, and an example of each request.

use serde_json::{Value, json};

const OF_ANY_CALL: [(&str, &str); 2] = [
    ("500", "The service has failed, and has logged why."),
    ("503", "The service is overloaded. Try again."),
];
const OF_ANY_POST: [(&str, &str); 2] =
    [("408", "The body took over 10 seconds."), ("413", "The body is larger than 256 KiB.")];

pub fn add_to(document: &mut Value) {
    let refusal =
        json!({ "application/json": { "schema": { "$ref": "#/components/schemas/Refusal" } } });
    let header =
        |kind, description| json!({ "schema": { "type": kind }, "description": description });
    for (method, operation) in members(&mut document["paths"]).flat_map(|(_, path)| members(path)) {
        if let Some(examples) = examples_of(operation["operationId"].as_str().unwrap_or_default()) {
            operation["requestBody"]["content"]["application/json"]["examples"] = examples;
        }
        let responses = &mut operation["responses"];
        for (status, description) in
            OF_ANY_CALL.iter().chain(OF_ANY_POST.iter().filter(|_| method == "post"))
        {
            if responses.get(status).is_none() {
                responses[status] = json!({ "description": description, "content": refusal });
            }
        }
        let is_paid = responses.get("402").is_some();
        for (status, response) in members(responses) {
            let headers = &mut response["headers"];
            headers["X-Request-Id"] = header("string", "Names this request in the operator's log.");
            if matches!(status.as_str(), "429" | "503") {
                headers["Retry-After"] = header("integer", "Seconds to wait, where that is known.");
            }
            if is_paid && matches!(status.as_str(), "200" | "403" | "409") {
                headers["PAYMENT-RESPONSE"] =
                    header("string", "The x402 settlement, if there was one: JSON in base64.");
            }
        }
        responses.as_object_mut().into_iter().for_each(|all| all.sort_keys());
    }
}

fn members(object: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    object.as_object_mut().into_iter().flatten()
}

fn examples_of(operation: &str) -> Option<Value> {
    let (wallet, member) = (format!("0x{:040x}", 0xa11ce), format!("0x{:040x}", 0xb0b));
    let (channel, session) =
        (format!("ch_{}", "3f".repeat(16)), format!("ses_{}", "9c".repeat(16)));
    let signed = |mut fields: Value| {
        (fields["nonce"], fields["signature"]) =
            ("5e".repeat(32).into(), format!("0x{}1b", "7a".repeat(64)).into());
        json!({ "value": fields })
    };
    let holding = json!({
        "type": "token_balance",
        "chainId": 8453,
        "contractAddress": "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913",
        "threshold": "100",
    });
    Some(match operation {
        "createChallenge" => {
            json!({ "toDeclare": { "value": { "wallet": wallet, "action": "declare" } } })
        }
        "declareRoom" => {
            json!({ "holdersOfUsdc": signed(json!({ "wallet": wallet, "conditions": [holding], "capacity": 3 })) })
        }
        "joinRoom" => json!({ "join": signed(json!({ "wallet": member, "channelId": channel })) }),
        "actOnSession" => json!({
            "reverify": signed(json!({ "action": "reverify", "wallet": wallet, "sessionId": session })),
            "kick": signed(json!({ "action": "kick", "creatorWallet": wallet, "wallet": member, "channelId": channel })),
            "leave": signed(json!({ "action": "leave", "wallet": member, "channelId": channel })),
            "pass": signed(json!({ "action": "pass", "wallet": member, "channelId": channel, "audience": "https://tools.example" })),
        }),
        "proveWallet" => {
            json!({ "challenge": { "value": { "action": "challenge", "family": "sui", "wallet": format!("0x{}", "4d".repeat(32)) } } })
        }
        "claimCredits" => {
            json!({ "onBase": { "value": { "txHash": format!("0x{}", "6b".repeat(32)), "chainId": 8453 } } })
        }
        "readCredits" => json!({ "balance": signed(json!({ "wallet": wallet })) }),
        _ => return None,
    })
}
