// Talks to a stdio MCP server that runs in a sandbox:
//   node mcp.mjs TOOL ARGUMENTS COMMAND...
import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import { Sandbox } from "@vercel/sandbox";
import { sandhost } from "./sandhost.mjs";

const [tool, input, cmd, ...args] = process.argv.slice(2);
const sandbox = await Sandbox.create({ ...sandhost, persistent: false });
try {
  const [stdin, stdout] = [new PassThrough(), new PassThrough()];
  const lines = createInterface({ input: stdout })[Symbol.asyncIterator]();
  const server = sandbox.runCommand({ cmd, args, stdin, stdout, stderr: process.stderr }).finally(() => stdout.end());

  /** @param {object} message */
  const send = (message) => stdin.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");
  let id = 0;
  /** @param {string} method @param {object} params */
  const request = async (method, params) => {
    send({ id: ++id, method, params });
    for (let line = await lines.next(); !line.done; line = await lines.next()) {
      const reply = JSON.parse(line.value);
      if (reply.id === id && reply.error) throw new Error(reply.error.message);
      if (reply.id === id && reply.result) return reply.result;
    }
    throw new Error(`the server exited with ${(await server).exitCode}`);
  };

  const clientInfo = { name: "example", version: "1" };
  const { serverInfo } = await request("initialize", { protocolVersion: "2025-06-18", capabilities: {}, clientInfo });
  send({ method: "notifications/initialized" });
  /** @type {{tools: {name: string}[]}} */
  const { tools } = await request("tools/list", {});
  console.log(`${serverInfo.name} has ${tools.map(({ name }) => name).join(", ")}`);
  const { content } = await request("tools/call", { name: tool, arguments: JSON.parse(input) });
  console.log(content[0].text);
  stdin.end();
  await server;
} finally {
  await sandbox.stop();
}
