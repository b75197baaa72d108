"""The whole story through the client that openapi-python-client generates."""

import os
import subprocess
from typing import TypedDict

import httpx
from anteroom_client import AuthenticatedClient, Client, models
from anteroom_client.api.credits_ import claim_credits, read_credits
from anteroom_client.api.door import check_pass
from anteroom_client.api.rooms import (
    act_on_session,
    create_challenge,
    declare_room,
    join_room,
    read_session,
)
from eth_account import Account
from eth_account.messages import encode_defunct

URL = os.environ["ANTEROOM_URL"]
client = Client(base_url=URL, raise_on_unexpected_status=True)
sandbox = httpx.get(f"{URL}/sandbox.json").json()
keys = {wallet["address"]: wallet["privateKey"] for wallet in sandbox["wallets"]}
alice, bob, carol, dave = keys


class Proof(TypedDict):
    nonce: str
    signature: str


def proof(wallet: str, action: models.Action) -> Proof:
    body = models.ChallengeRequest(wallet=wallet, action=action)
    challenge = create_challenge.sync(client=client, body=body)
    assert isinstance(challenge, models.ChallengeAnswer)
    signed = Account.sign_message(encode_defunct(text=challenge.message), keys[wallet])
    return {"nonce": challenge.nonce, "signature": signed.signature.to_0x_hex()}


def on_chain(*words: str) -> str:
    return subprocess.check_output(["anteroom", "sandbox", *words], text=True).strip()


holding = models.TokenBalance(
    type_=models.TokenBalanceType.TOKEN_BALANCE,
    chain_id=8453,
    contract_address=sandbox["usdc"],
    threshold="100",
)
declare = models.DeclareRequest(
    wallet=alice,
    conditions=[holding],
    rule=models.AnyRule(any_=[0]),
    capacity=3,
    **proof(alice, models.Action.DECLARE),
)
quote = declare_room.sync_detailed(client=client, body=declare)
assert isinstance(quote.parsed, models.Refusal) and "PAYMENT-REQUIRED" in quote.headers
assert quote.parsed.error.code is models.ErrorCode.PAYMENT_REQUIRED

purchase = models.BuyKeyRequest(tx_hash=on_chain("pay", alice, "5"), chain_id=8453)
assert isinstance(claim_credits.sync(client=client, body=purchase), models.Bought)
room = declare_room.sync(client=client, body=declare, idempotency_key="1")
assert isinstance(room, models.Declared)
channel = room.channel_id


def join(wallet: str) -> object:
    signed = proof(wallet, models.Action.JOIN)
    body = models.JoinRequest(wallet=wallet, channel_id=channel, **signed)
    return join_room.sync(client=client, body=body)


assert isinstance(join(dave), models.NotMet)
assert isinstance(join(bob), models.JoinedWaiting)
live = join(carol)
assert isinstance(live, models.JoinedLive) and live.conditions == [holding]
assert isinstance(read_session.sync(client=client, channel_id=channel), models.Channel)
session = read_session.sync(client=client, id=live.session_id)
assert isinstance(session, models.Session)
receipt = session.agents[1].attestation
assert isinstance(receipt, models.Receipt) and receipt.attestation.results[0].met

ask = models.PassRequest(
    action=models.PassRequestAction.PASS,
    channel_id=channel,
    wallet=bob,
    audience="story",
    **proof(bob, models.Action.PASS),
)
granted = act_on_session.sync(client=client, body=ask)
assert isinstance(granted, models.MemberPass)
bearer = AuthenticatedClient(base_url=URL, token=granted.pass_)
cleared = check_pass.sync(client=bearer, channel_id=channel, audience="story")
assert isinstance(cleared, models.Cleared) and cleared.wallet == bob

on_chain("sell", bob)
reverify = models.ReverifyRequest(
    action=models.ReverifyRequestAction.REVERIFY,
    session_id=live.session_id,
    wallet=alice,
    **proof(alice, models.Action.REVERIFY),
)
checked = act_on_session.sync(client=client, body=reverify)
assert isinstance(checked, models.Session) and checked.ejected == [bob]
shut = check_pass.sync(client=bearer, channel_id=channel, audience="story")
assert isinstance(shut, models.Refusal) and shut.error.code == "not_member"

kick = models.KickRequest(
    action=models.KickRequestAction.KICK,
    channel_id=channel,
    wallet=carol,
    creator_wallet=alice,
    **proof(alice, models.Action.KICK),
)
assert isinstance(act_on_session.sync(client=client, body=kick), models.Kicked)
mine = models.CreditsRequest(wallet=alice, **proof(alice, models.Action.CREDITS))
balance = read_credits.sync(client=client, body=mine)
assert isinstance(balance, models.CreditBalance) and balance.credits_ == 118
leave = models.LeaveRequest(
    action=models.LeaveRequestAction.LEAVE,
    channel_id=channel,
    wallet=alice,
    **proof(alice, models.Action.LEAVE),
)
assert isinstance(act_on_session.sync(client=client, body=leave), models.Left)
assert isinstance(
    read_session.sync(client=client, id=live.session_id), models.NoSession
)
print("The room has closed.")
