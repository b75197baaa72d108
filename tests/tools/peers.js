// Other people's libraries, asked one question at a time: `node peers.js NAME`, with JSON in and out.
import { json } from "node:stream/consumers";

const questions = {
  async verifyJwt({ jwksUrl, jwt, issuer }) {
    const { createRemoteJWKSet, jwtVerify } = await import("jose");
    const { payload, protectedHeader } = await jwtVerify(jwt, createRemoteJWKSet(new URL(jwksUrl)), { issuer });
    return { payload, header: protectedHeader };
  },

  // The strict EIP-4361 parser. Writing the message out again shows that nothing was skipped.
  async parseSiwe({ messages }) {
    const { SiweMessage } = await import("siwe");
    return messages.map((text) => new SiweMessage(text)).map((it) => ({ ...it, text: it.prepareMessage() }));
  },
};

console.log(JSON.stringify(await questions[process.argv[2]](await json(process.stdin))));
