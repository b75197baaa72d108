// Other people's libraries, asked one question at a time: `node peers.js NAME`, with JSON in and out.
import { generateKeyPairSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { json } from "node:stream/consumers";

const questions = {
  async verifyJwt({ jwksUrl, jwk, jwt, issuer }) {
    const { createRemoteJWKSet, jwtVerify } = await import("jose");
    const { payload, protectedHeader } = await jwtVerify(jwt, jwk ?? createRemoteJWKSet(new URL(jwksUrl)), { issuer });
    return { payload, header: protectedHeader };
  },

  async wallets(requests) {
    return Promise.all(requests.map((await import("./wallets.js")).wallet));
  },

  async suiSchemaErrors(queries) {
    const { buildSchema, parse, validate } = await import("graphql");
    const schema = buildSchema(readFileSync("node_modules/@mysten/sui/src/graphql/generated/schema.graphql", "utf8"), { assumeValid: true });
    return queries.map((query) => validate(schema, parse(query)).map((error) => error.message));
  },

  async metamaskBytecode(names) {
    const all = await import("@metamask/delegation-abis/bytecode");
    return names.map((name) => all[name]);
  },

  async caveatTerms({ token, targets }) {
    const core = await import("@metamask/delegation-core");
    return [
      core.createTimestampTerms({ afterThreshold: 1, beforeThreshold: 4_000_000_000 }),
      core.createERC20TransferAmountTerms({ tokenAddress: token, maxAmount: 5_000_000n }),
      core.createNativeTokenTransferAmountTerms({ maxAmount: 7n }),
      core.createAllowedTargetsTerms({ targets }),
      core.createLimitedCallsTerms({ limit: 3 }),
    ];
  },

  async keystore({ key, password }) {
    const { Wallet, encryptKeystoreJson } = await import("ethers");
    return JSON.parse(await encryptKeystoreJson(new Wallet(key), password, { scrypt: { N: 1024 } }));
  },

  async thumbprint(jwk) {
    return (await import("jose")).calculateJwkThumbprint(jwk);
  },

  async pay({ url, body, key, network }) {
    const { decodePaymentResponseHeader, wrapFetchWithPayment, x402Client } = await import("@x402/fetch");
    const { ExactEvmScheme } = await import("@x402/evm/exact/client");
    const { privateKeyToAccount } = await import("viem/accounts");
    const client = new x402Client().register(network, new ExactEvmScheme(privateKeyToAccount(key)));
    const response = await wrapFetchWithPayment(fetch, client)(url, { method: "POST", body: JSON.stringify(body) });
    const settlement = decodePaymentResponseHeader(response.headers.get("payment-response"));
    return { status: response.status, body: await response.json(), settlement };
  },

  // New keys, in the two forms in which Coinbase hands them out.
  cdpKeys() {
    const ec = generateKeyPairSync("ec", { namedCurve: "P-256" });
    const { d, ...ed } = generateKeyPairSync("ed25519").privateKey.export({ format: "jwk" });
    const pem = ec.privateKey.export({ format: "pem", type: "sec1" });
    return [
      { secret: pem.replaceAll("\n", "\\n"), jwk: ec.publicKey.export({ format: "jwk" }) },
      { secret: Buffer.concat([d, ed.x].map((part) => Buffer.from(part, "base64url"))).toString("base64"), jwk: ed },
    ];
  },

  // The strict EIP-4361 parser. Writing the message out again shows that nothing was skipped.
  async parseSiwe({ messages }) {
    const { SiweMessage } = await import("siwe");
    return messages.map((text) => new SiweMessage(text)).map((it) => ({ ...it, text: it.prepareMessage() }));
  },
};

console.log(JSON.stringify(await questions[process.argv[2]](await json(process.stdin))));
