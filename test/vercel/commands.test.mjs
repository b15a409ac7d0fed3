import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { Readable } from "node:stream";
import { test } from "node:test";
import { sandhost } from "../../examples/vercel/sandhost.mjs";
import { create, refused, sh } from "./support.mjs";

/** @param {Buffer} data */
const sha256sum = (data) => createHash("sha256").update(data).digest("hex") + "  -\n";

test("a command has its directory, environment and exact arguments", async (t) => {
  const sandbox = await create(t, { env: { A: "sandbox", B: "sandbox" } });
  assert.equal(await sh(sandbox, "pwd"), "/vercel/sandbox\n");
  await sandbox.mkDir("sub");
  const args = ["-c", 'echo "$PWD $A $B $1"; echo wrong >&2; exit 3', "-", "$(x) 'é'"];
  const done = await sandbox.runCommand({ cmd: "bash", args, cwd: "sub", env: { B: "command" } });
  assert.deepEqual([await done.stdout(), await done.stderr(), done.exitCode], ["/vercel/sandbox/sub sandbox command $(x) 'é'\n", "wrong\n", 3]);
  assert.equal((await sandbox.runCommand("no-such-program")).exitCode, 127);
  assert.equal((await sandbox.runCommand("sleep", ["600"], { timeoutMs: 50 })).exitCode, 137);
  assert.equal((await sandbox.runCommand("bash", ["-c", "trap 'exit 0' TERM; sleep 600 & wait"], { timeoutMs: 500 })).exitCode, 137);
  assert.equal((await sandbox.runCommand("true", [], { timeoutMs: 600_000 })).exitCode, 0);
  await refused(sandbox.runCommand({ cmd: "true", cwd: "absent" }), 400, /absent does not exist/);
  await refused(sandbox.runCommand("echo", ["a\0b"]), 422, /args/);
  assert.equal(await sh(sandbox, "yes € | head -n 300000 | tr -d '\\n'"), "€".repeat(300000));
});

test("a detached command can be followed, found again and killed", async (t) => {
  const sandbox = await create(t);
  const command = await sandbox.runCommand({ cmd: "bash", args: ["-c", "echo ready; sleep 600"], detached: true });
  assert.equal(command.exitCode, null);
  const logs = command.logs();
  assert.deepEqual((await logs.next()).value, { stream: "stdout", data: "ready\n" });
  await (await sandbox.getCommand(command.cmdId)).kill("SIGKILL");
  assert.equal((await command.wait()).exitCode, 137);
  assert.ok((await logs.next()).done);
  assert.equal(await command.stdout(), "ready\n");
  await refused(sandbox.getCommand("cmd_absent"), 404, /no command/);
});

test("a command that a stop cuts short is not run again", async (t) => {
  const sandbox = await create(t);
  const run = sandbox.runCommand("bash", ["-c", "echo once >> runs; sleep 600"]);
  const outcome = run.then(({ exitCode }) => String(exitCode), String);
  await sh(sandbox, "until [ -s runs ]; do sleep 0.01; done");
  await sandbox.stop();
  assert.match(await outcome, /has stopped|^1(37|43)$/);
  assert.equal(await sh(sandbox, "cat runs"), "once\n");
});

test("a bound stream of 50 MB arrives intact", async (t) => {
  const sandbox = await create(t);
  const data = randomBytes(50_000_000);
  const pieces = Array.from({ length: 50 }, (_, i) => data.subarray(i * 1e6, (i + 1) * 1e6));
  const done = await sandbox.runCommand({ cmd: "sha256sum", stdin: Readable.from(pieces) });
  assert.equal(await done.stdout(), sha256sum(data));
});

test("a connection that drops in mid-write doubles no byte", async (t) => {
  // The first write is cut off in its body. The second is taken, and its reply is lost.
  const faults = ["request", "reply"];
  const proxy = createServer((client) => {
    const fault = faults.shift();
    const server = connect({ host: "127.0.0.1", port: Number(new URL(String(process.env.SANDBOX_BASE_URL)).port) });
    const drop = () => [client, server].forEach((socket) => socket.destroy());
    client.on("error", drop).pipe(server.on("error", drop));
    if (fault === "request") client.on("data", () => client.bytesRead > 100_000 && drop());
    else server.on("data", drop);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  t.after(() => proxy.close());
  const { port } = /** @type {import("node:net").AddressInfo} */ (proxy.address());

  /** @type {number[]} */
  const offsets = [];
  /** @type {typeof fetch} */
  const faulty = (url, init) => {
    const { pathname } = new URL(String(url));
    const write = pathname.endsWith("/stdin") ? JSON.parse(String(init?.body)) : {};
    if (write.data) offsets.push(write.offset);
    return write.data && faults.length ? fetch(`http://127.0.0.1:${port}${pathname}`, init) : sandhost.fetch(url, init);
  };
  const sandbox = await create(t, { fetch: faulty });
  const data = randomBytes(700_000);
  const command = await sandbox.runCommand({ cmd: "sha256sum", stdin: true, detached: true });
  await command.writeStdin(data);
  await command.closeStdin();
  assert.equal(await command.stdout(), sha256sum(data));
  assert.deepEqual(offsets, [0, 0, 0, 512 * 1024]);
});

test("stdin says why it takes nothing", async (t) => {
  const sandbox = await create(t);
  const cat = await sandbox.runCommand({ cmd: "cat", stdin: true, detached: true });
  await cat.writeStdin("abc");
  const path = `https://sandhost.invalid/v2/sandboxes/sessions/${sandbox.currentSession().sessionId}/cmd/${cat.cmdId}/stdin`;
  const headers = { authorization: `Bearer ${sandhost.token}` };
  const gap = await sandhost.fetch(path, { method: "POST", headers, body: JSON.stringify({ data: "eA==", offset: 9 }) });
  assert.deepEqual([gap.status, JSON.parse(await gap.text()).error.bytesWritten], [409, 3]);
  const bad = await sandhost.fetch(path, { method: "POST", headers, body: JSON.stringify({ data: "not base64" }) });
  assert.match(`${bad.status} ${await bad.text()}`, /^422 .*base64/);
  await cat.closeStdin();
  await refused(cat.writeStdin("late"), 400, /closed/);
  assert.equal(await cat.stdout(), "abc");
  const without = await sandbox.runCommand({ cmd: "sleep", args: ["600"], detached: true });
  await refused(without.writeStdin("x"), 400, /stdin closed/);
  // A reader that has had enough is no error.
  const head = await sandbox.runCommand({ cmd: "head", args: ["-c", "2"], stdin: Readable.from([Buffer.alloc(1 << 20, "y")]) });
  assert.equal(await head.stdout(), "yy");
});

test("a language server answers a request", async (t) => {
  const sandbox = await create(t);
  const args = [`${process.env.MODULES}/yaml-language-server/bin/yaml-language-server`, "--stdio"];
  const server = await sandbox.runCommand({ cmd: "node", args, stdin: true, detached: true });
  const logs = server.logs();
  /** @param {object} message */
  const send = (message) => {
    const body = JSON.stringify({ jsonrpc: "2.0", ...message });
    return server.writeStdin(`Content-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`);
  };
  let unread = "";
  /** @param {number} id @param {string} method @param {object} params */
  const request = async (id, method, params) => {
    for (await send({ id, method, params }); ; ) {
      const head = /^Content-Length: (\d+)\r\n\r\n/.exec(unread);
      const end = head ? head[0].length + Number(head[1]) : Infinity;
      if (head && unread.length >= end) {
        const message = JSON.parse(unread.slice(head[0].length, end));
        unread = unread.slice(end);
        if (message.id === id && !message.method) return message.result;
        continue;
      }
      const { value } = await logs.next();
      assert.equal(value?.stream, "stdout", value?.data);
      unread += value?.data;
    }
  };
  const { capabilities } = await request(1, "initialize", { processId: null, rootUri: null, capabilities: {} });
  assert.ok(capabilities.documentSymbolProvider);
  const textDocument = { uri: "file:///vercel/sandbox/a.yaml", languageId: "yaml", version: 1, text: "first: 1\nsecond: 2\n" };
  await send({ method: "textDocument/didOpen", params: { textDocument } });
  /** @type {{name: string}[]} */
  const symbols = await request(2, "textDocument/documentSymbol", { textDocument });
  assert.deepEqual(symbols.map(({ name }) => name), ["first", "second"]);
  logs.close();
});

test("files are written and read whole", async (t) => {
  const sandbox = await create(t);
  const content = randomBytes(12 << 20);
  const long = `${"folder/".repeat(30)}é $(x).bin`;
  await sandbox.writeFiles([{ path: long, content }, { path: "/tmp/run", content: "old" }, { path: "empty", content: "" }]);
  await sandbox.writeFiles([{ path: "/tmp/run", content: "#!/bin/sh\necho ran", mode: 0o755 }]);
  assert.ok((await sandbox.readFileToBuffer({ path: long }))?.equals(content));
  assert.equal((await sandbox.readFileToBuffer({ path: "empty" }))?.length, 0);
  assert.equal(await (await sandbox.runCommand({ cmd: "./run", cwd: "/tmp" })).stdout(), "ran\n");
  assert.match(String(await sandbox.readFileToBuffer({ path: "run", cwd: "/tmp" })), /echo ran/);
  assert.equal(await sandbox.readFile({ path: "absent" }), null);
  await refused(sandbox.readFile({ path: "folder" }), 400, /400/);
  await refused(sandbox.writeFiles([{ path: "/usr/bin/x", content: "" }]), 400, /read-only|denied/);
});

test("the fs helpers work", async (t) => {
  const { fs } = await create(t);
  await fs.mkdir("a/b", { recursive: true });
  await fs.writeFile("a/f", "one");
  await fs.appendFile("a/f", " two");
  await fs.copyFile("a/f", "a/g");
  await fs.rename("a/g", "a/h");
  await fs.symlink("h", "a/link");
  await fs.chmod("a/h", 0o600);
  assert.equal(await fs.readFile("a/link", "utf8"), "one two");
  assert.deepEqual(await fs.readdir("a"), ["b", "f", "h", "link"]);
  const { size, mode } = await fs.stat("a/link");
  assert.deepEqual([size, mode & 0o777, await fs.realpath("a/link")], [7, 0o600, "/vercel/sandbox/a/h"]);
  await fs.rm("a", { recursive: true });
  assert.equal(await fs.exists("a"), false);
  await assert.rejects(fs.readFile("a/f"), { code: "ENOENT" });
});
