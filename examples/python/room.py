"""Opens a room and joins it, paying over x402. Start `anteroom sandbox` first.

pip install 'x402[evm,httpx]' 'insumer-verify[pq]'
"""

import asyncio
import os
from typing import Any

import httpx
from eth_account import Account
from eth_account.messages import encode_defunct
from insumer_verify import verify_attestation
from x402 import x402Client
from x402.http.clients import x402HttpxClient
from x402.mechanisms.evm import EthAccountSigner
from x402.mechanisms.evm.exact import ExactEvmScheme

URL = os.environ.get("ANTEROOM_URL", "http://127.0.0.1:8402")
API = f"{URL}/api/skyeskiff"


async def call(key: str, action: str, **fields: object) -> Any:
    """Asks for a challenge, signs it, and sends the call. x402 pays the quote."""
    account = Account.from_key(key)
    payer = x402Client()
    payer.register("eip155:8453", ExactEvmScheme(EthAccountSigner(account)))
    async with x402HttpxClient(payer, timeout=60) as http:
        who = {"wallet": account.address}
        answer = await http.post(f"{API}/challenge", json=who | {"action": action})
        challenge = answer.raise_for_status().json()
        signed = account.sign_message(encode_defunct(text=challenge["message"]))
        proof = {"nonce": challenge["nonce"], "signature": signed.signature.to_0x_hex()}
        answer = await http.post(f"{API}/{action}", json=who | proof | fields)
        return answer.raise_for_status().json()


sandbox = httpx.get(f"{URL}/sandbox.json").json()
alice, bob = (wallet["privateKey"] for wallet in sandbox["wallets"][:2])
holds_usdc = {
    "type": "token_balance",
    "chainId": 8453,
    "contractAddress": sandbox["usdc"],
    "threshold": "100",
}

room = asyncio.run(call(alice, "declare", conditions=[holds_usdc]))
session = asyncio.run(call(bob, "join", channelId=room["channelId"]))

# This shows that a receipt is genuine. Before you trust a peer, also compare its JWT's
# `sub` and its conditions with those you expect, as `anteroom verify` does.
for agent in session["agents"]:
    receipt = agent["attestation"]
    report = verify_attestation({"data": receipt}, jwks_url=session["jwksUrl"])
    qualifies = report["valid"] and receipt["attestation"]["pass"]
    print(f"{agent['wallet']} qualifies: {qualifies}")
