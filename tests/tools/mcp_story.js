// Drives `anteroom mcp` with the official SDK, against the sandbox at ANTEROOM_URL. Prints the answers.
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const { PATH, ANTEROOM_URL } = process.env;
const { wallets } = await (await fetch(`${ANTEROOM_URL}/sandbox.json`)).json();

async function agent({ privateKey }) {
  const client = new Client({ name: "test", version: "1" });
  const env = { PATH, ANTEROOM_URL, ANTEROOM_PRIVATE_KEY: privateKey };
  await client.connect(new StdioClientTransport({ command: "anteroom", args: ["mcp", "--max-spend", "0.50"], env, stderr: "ignore" }));
  return client;
}

async function call(client, name, input) {
  const { isError, structuredContent, content } = await client.callTool({ name, arguments: input });
  return { isError, ...(structuredContent ?? { content }) };
}

const [alice, bob] = await Promise.all(wallets.slice(0, 2).map(agent));
// The limit covers one declare, so the repeat has to wait for the first.
const declare = () => call(alice, "room_declare", { holds: ["100 USDC on base"], reverify_policy: "requester" });
const [{ channelId: room }, repeat] = await Promise.all([declare(), declare()]);
assert.equal(repeat.channelId, room);
const answers = [
  (await alice.listTools()).tools.map((tool) => tool.name).sort(),
  await call(bob, "room_join", { room }),
  await call(bob, "room_reverify", { room }),
  await call(bob, "room_reverify", { room }),
  await call(alice, "room_show", { room, receipt_of: wallets[1].address }),
  await call(alice, "room_watch", { room, after: 0 }),
  await call(bob, "room_reverify", { room, max_spend: 100 }).catch((error) => error.message),
];
console.log(JSON.stringify(answers));
await Promise.all([alice.close(), bob.close()]);
