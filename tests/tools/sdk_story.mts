// The whole story through the types that openapi-typescript generates.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import createClient from "openapi-fetch";
import type { Hex } from "viem";
import { privateKeyToAccount } from "viem/accounts";
import type { components, paths } from "./anteroom.mjs";

type Schemas = components["schemas"];
type Wallet = { address: Hex; privateKey: Hex };

const baseUrl = process.env.ANTEROOM_URL;
const { GET, POST } = createClient<paths>({ baseUrl });
const { usdc, wallets } = (await (await fetch(`${baseUrl}/sandbox.json`)).json()) as { usdc: Hex; wallets: Wallet[] };
const [alice, bob, carol, dave] = wallets;
const onChain = (...words: string[]) => execFileSync("anteroom", ["sandbox", ...words], { encoding: "utf8" }).trim();

async function proof({ address: wallet, privateKey }: Wallet, action: Schemas["Action"]) {
  const { data } = await POST("/api/skyeskiff/challenge", { body: { wallet, action } });
  assert(data);
  return { wallet, nonce: data.nonce, signature: await privateKeyToAccount(privateKey).signMessage(data) };
}

const holding: Schemas["Condition"] = { type: "token_balance", chainId: 8453, contractAddress: usdc, threshold: "100" };
// @ts-expect-error A threshold is never a number.
export const mistyped: Schemas["Condition"] = { ...holding, threshold: 100 };

const declare = { ...(await proof(alice, "declare")), conditions: [holding], rule: { any: [0] }, capacity: 3 };
const quote = await POST("/api/skyeskiff/declare", { body: declare });
assert(quote.error && "error" in quote.error && quote.error.error.code === "payment_required");
assert(quote.response.headers.has("PAYMENT-REQUIRED"));

const bought = await POST("/api/skyeskiff/buy-key", { body: { chainId: 8453, txHash: onChain("pay", alice.address, "5") } });
assert.equal(bought.data?.creditsAdded, 125);
const { data: room } = await POST("/api/skyeskiff/declare", { body: declare, params: { header: { "Idempotency-Key": "1" } } });
assert(room);
const { channelId } = room;

const join = async (who: Wallet) => POST("/api/skyeskiff/join", { body: { ...(await proof(who, "join")), channelId } });
const { error: refusal } = await join(dave);
assert(refusal && "pass" in refusal && !refusal.attestation.attestation.results[0].met);
await join(bob);
const { data: live } = await join(carol);
assert(live && "sessionId" in live && live.agents.length === 3);
const { sessionId } = live;

const act = async (body: Schemas["SessionRequest"]) => (await POST("/api/skyeskiff/session", { body })).data;
const granted = await act({ action: "pass", channelId, audience: "story", ...(await proof(bob, "pass")) });
assert(granted && "pass" in granted);
const knock = { params: { query: { channelId, audience: "story" } }, headers: { Authorization: `Bearer ${granted.pass}` } };
assert.equal((await GET("/api/skyeskiff/door", knock)).data?.wallet, bob.address);

onChain("sell", bob.address);
const checked = await act({ action: "reverify", sessionId, ...(await proof(alice, "reverify")) });
assert(checked && "agents" in checked);
assert.deepEqual(checked.ejected, [bob.address]);
assert.equal((await GET("/api/skyeskiff/door", knock)).error?.error.code, "not_member");

const kicked = await act({ action: "kick", channelId, ...(await proof(alice, "kick")), creatorWallet: alice.address, wallet: carol.address });
assert(kicked && "kicked" in kicked && kicked.remainingAgents === 1);
assert.equal((await POST("/api/skyeskiff/credits", { body: await proof(alice, "credits") })).data?.credits, 118);
await act({ action: "leave", channelId, ...(await proof(alice, "leave")) });
assert.deepEqual((await GET("/api/skyeskiff/session", { params: { query: { id: sessionId } } })).data, { valid: false });
console.log("The room has closed.");
