#!/usr/bin/env bash
# Opens a room and joins it, on credits. Start `anteroom sandbox` first. Needs curl and jq.
set -euo pipefail
URL=${ANTEROOM_URL:-http://127.0.0.1:8402}
API=$URL/api/skyeskiff

sandbox=$(curl -fsS "$URL/sandbox.json")
alice=$(jq '.wallets[0]' <<<"$sandbox")
bob=$(jq '.wallets[1]' <<<"$sandbox")

# WHO ACTION FIELDS: asks for a challenge, signs it, and sends the call.
call() {
  jq --arg action "$2" '{wallet: .address, $action}' <<<"$1" |
    curl -sS "$API/challenge" -d @- |
    ANTEROOM_PRIVATE_KEY=$(jq -r .privateKey <<<"$1") anteroom wallet sign --json |
    jq --argjson fields "$3" '. + $fields' |
    curl -sS --fail-with-body "$API/$2" -d @-
}

anteroom sandbox fund "$(jq -r .address <<<"$bob")" 100 >/dev/null
payment=$(anteroom sandbox pay "$(jq -r .address <<<"$alice")" 5)
curl -fsS "$API/buy-key" -d '{"chainId": 8453, "txHash": "'"$payment"'"}' >/dev/null

terms=$(jq '{conditions: [{type: "token_balance", chainId, contractAddress: .usdc, threshold: "100"}]}' <<<"$sandbox")
room=$(call "$alice" declare "$terms" | jq '{channelId}')

call "$bob" join "$room" | anteroom verify --jwks "$URL/.well-known/jwks.json" --json |
  jq -r '.receipts[] | "\(.about) qualifies: \(.qualifies)"'
