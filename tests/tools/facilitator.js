// An x402 facilitator on the official @x402/evm. Arguments: a private key, then CHAIN_ID=RPC_URL.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { x402Facilitator } from "@x402/core/facilitator";
import { toFacilitatorEvmSigner } from "@x402/evm";
import { ExactEvmScheme } from "@x402/evm/exact/facilitator";
import { createWalletClient, http, publicActions } from "viem";
import { privateKeyToAccount } from "viem/accounts";

const [key, ...chains] = process.argv.slice(2);
const account = privateKeyToAccount(key);
const facilitator = new x402Facilitator();

for (const [id, url] of chains.map((chain) => chain.split("="))) {
  const chain = { id: Number(id), name: id, nativeCurrency: {}, rpcUrls: { default: { http: [url] } } };
  const client = createWalletClient({ account, chain, transport: http(), pollingInterval: 50 }).extend(publicActions);
  const signer = toFacilitatorEvmSigner({ ...client, address: account.address });
  facilitator.register(`eip155:${id}`, new ExactEvmScheme(signer));
}

async function answer(request) {
  if (request.url === "/supported") return facilitator.getSupported();
  const { paymentPayload, paymentRequirements } = await json(request);
  return facilitator[request.url === "/settle" ? "settle" : "verify"](paymentPayload, paymentRequirements);
}

const server = createServer(async (request, response) => response.end(JSON.stringify(await answer(request))));
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
