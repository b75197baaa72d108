"""Makes one call through the official Python x402 client.

Reads { url, body, key, network } on stdin, and writes { status, body, settlement }.
"""

import asyncio
import json
import sys

from eth_account import Account
from x402 import x402Client
from x402.http import decode_payment_response_header
from x402.http.clients import x402HttpxClient
from x402.mechanisms.evm import EthAccountSigner
from x402.mechanisms.evm.exact import ExactEvmScheme


async def call(url, body, key, network):
    client = x402Client()
    client.register(network, ExactEvmScheme(EthAccountSigner(Account.from_key(key))))
    async with x402HttpxClient(client, timeout=60) as http:
        response = await http.post(url, json=body)
    settlement = decode_payment_response_header(response.headers["payment-response"])
    return {
        "status": response.status_code,
        "body": response.json(),
        "settlement": settlement.model_dump(),
    }


json.dump(asyncio.run(call(**json.load(sys.stdin))), sys.stdout)
