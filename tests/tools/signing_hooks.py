"""Signs schemathesis's requests and aims them at a real room, so that they get past the 401."""

import itertools
import os
import subprocess

import httpx
import schemathesis
from eth_account import Account
from eth_account.messages import encode_defunct

http = httpx.Client(base_url=os.environ["ANTEROOM_URL"] + "/api/skyeskiff/")
sandbox = http.get(os.environ["ANTEROOM_URL"] + "/sandbox.json").json()
alice = Account.from_key(sandbox["wallets"][0]["privateKey"])
plain_key = {"type": "account_code", "chainId": 8453, "expect": "none"}
turns = itertools.count()


def proof(account, action):
    asked = {"wallet": account.address, "action": action}
    challenge = http.post("challenge", json=asked).json()
    signed = account.sign_message(encode_defunct(text=challenge["message"]))
    return {"nonce": challenge["nonce"], "signature": signed.signature.to_0x_hex()}


pay = ["anteroom", "sandbox", "pay", alice.address, "500"]
payment = subprocess.check_output(pay, text=True).strip()
http.post("buy-key", json={"chainId": 8453, "txHash": payment}).raise_for_status()
terms = {"conditions": [plain_key], "capacity": 10000, "autoStart": True}
terms |= {"wallet": alice.address, "reverifyPolicy": "requester"}
room = http.post("declare", json=terms | proof(alice, "declare")).json()


@schemathesis.hook
def before_call(context, case, kwargs):
    call, body = case.path.rsplit("/", 1)[-1], case.body
    turn = next(turns) % 4
    if turn == 0:
        return
    if call == "session" and isinstance(case.query, dict):
        for name, value in [("id", "sessionId"), ("channelId", "channelId")]:
            if name in case.query:
                case.query[name] = room[value]
    if not isinstance(body, dict) or "signature" not in body:
        return
    action = body.get("action") if call == "session" else call
    if action not in [
        "declare",
        "join",
        "reverify",
        "kick",
        "leave",
        "pass",
        "credits",
    ]:
        return
    signer = Account.create() if action in ["join", "leave"] else alice
    body |= {name: room[name] for name in ["channelId", "sessionId"] if name in body}
    body["creatorWallet" if action == "kick" else "wallet"] = signer.address
    body |= proof(signer, action)
    if action == "declare" and turn == 1:
        body["conditions"] = [plain_key]
    if case.headers and turn != 3:
        case.headers.pop("PAYMENT-SIGNATURE", None)
