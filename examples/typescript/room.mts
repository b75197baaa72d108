// Opens a room and joins it, paying over x402. Start `anteroom sandbox` first.
//
//   npm install viem jose @x402/fetch @x402/evm tsx && npx tsx room.mts
import { ExactEvmScheme } from "@x402/evm/exact/client";
import { wrapFetchWithPayment, x402Client } from "@x402/fetch";
import { createRemoteJWKSet, jwtVerify } from "jose";
import type { Hex } from "viem";
import { privateKeyToAccount } from "viem/accounts";

const SERVICE = process.env.ANTEROOM_URL ?? "http://127.0.0.1:8402";

type Sandbox = { usdc: Hex; wallets: { privateKey: Hex }[] };
type Session = { jwksUrl: string; agents: { attestation: { jwt: string } }[] };

/** Asks for a challenge, signs it, and sends the call. x402 pays the quote. */
async function call<Answer>(key: Hex, action: string, fields: object): Promise<Answer> {
  const account = privateKeyToAccount(key);
  const send = wrapFetchWithPayment(fetch, new x402Client().register("eip155:8453", new ExactEvmScheme(account)));
  const post = async <T,>(path: string, more: object): Promise<T> => {
    const body = JSON.stringify({ wallet: account.address, ...more });
    const answer = await send(`${SERVICE}/api/skyeskiff/${path}`, { method: "POST", body });
    if (!answer.ok) throw new Error(`${answer.status}: ${await answer.text()}`);
    return (await answer.json()) as T;
  };
  const { message, nonce } = await post<{ message: string; nonce: string }>("challenge", { action });
  return post(action, { ...fields, nonce, signature: await account.signMessage({ message }) });
}

const { usdc, wallets } = (await (await fetch(`${SERVICE}/sandbox.json`)).json()) as Sandbox;
const [alice, bob] = wallets.map((wallet) => wallet.privateKey);

const conditions = [{ type: "token_balance", chainId: 8453, contractAddress: usdc, threshold: "100" }];
const { channelId } = await call<{ channelId: string }>(alice, "declare", { conditions });
const session = await call<Session>(bob, "join", { channelId });

// Before you trust a peer, also compare `payload.results` with your conditions, as `anteroom verify` does.
const keys = createRemoteJWKSet(new URL(session.jwksUrl));
for (const { attestation } of session.agents) {
  const { payload } = await jwtVerify(attestation.jwt, keys);
  console.log(`${payload.sub} qualifies: ${payload.pass}`);
}
