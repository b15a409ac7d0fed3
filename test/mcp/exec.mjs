// The official client talks to a stdio server that "sandhost exec" runs. exec_test.go gives the command.
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [command, ...args] = process.argv.slice(2);
const options = { timeout: 120_000 };
const client = new Client({ name: "sandhost-tests", version: "1" });
await client.connect(new StdioClientTransport({ command, args, env: process.env }), options);

const { tools } = await client.listTools(undefined, options);
assert.ok(tools.some((tool) => tool.name === "echo"));

// The long message is more than the socket's window, in both directions.
const messages = ["hello", "é".repeat(1_500_000), ...Array.from({ length: 20 }, (_, i) => `message ${i}`)];
await Promise.all(
  messages.map(async (message) => {
    const result = await client.callTool({ name: "echo", arguments: { message } }, undefined, options);
    assert.ok(result.content[0].text === `Echo: ${message}`);
  }),
);
await client.close();
