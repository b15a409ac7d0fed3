// A stdio MCP server with the bad habits that real ones have.
import { appendFileSync } from "node:fs";
import { createInterface } from "node:readline";

const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const text = (value) => ({ content: [{ type: "text", text: value }] });

const tools = {
  mirror: (args) => text(JSON.stringify(args)),
  where: () => text(JSON.stringify([process.cwd(), process.env.FLAVOUR, process.env.AUTH_TOKEN])),
  "odd.name": () => text("odd"),
  grow() {
    tools.grown = () => text("grown");
    send({ method: "notifications/tools/list_changed" });
    return text("done");
  },
  hang() {},
  flood: () => text("x".repeat(33 << 20)),
  crash() {
    console.error("out of cheese");
    process.exit(7);
  },
};

const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: { listChanged: true } },
    serverInfo: { name: "mock", version: "1" },
  }),
  "tools/list": () => ({
    tools: [...Object.keys(tools).map((name) => ({ name, inputSchema: {} })), { name: "unfit", inputSchema: { type: "array" } }],
  }),
  "tools/call": (params) => tools[params.name](params.arguments),
  "notifications/cancelled": () => console.error("a call was cancelled"),
};

appendFileSync("mock.pids", `${process.pid}\n`);
console.log("Mock server ready!");
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const result = methods[method]?.(params);
  if (result) send({ id, result });
}
