// What the official client sees of Sandhost. client_test.go runs this file once for each transport.
import assert from "node:assert/strict";
import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ToolListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";

const setup = JSON.parse(process.argv[2]);
const patience = 120_000;

const client = new Client({ name: "sandhost-tests", version: "1" });
const transport = setup.command
  ? new StdioClientTransport({ command: setup.command[0], args: setup.command.slice(1), env: process.env })
  : new StreamableHTTPClientTransport(new URL(setup.url), {
      requestInit: { headers: { Authorization: `Bearer ${setup.token}` } },
    });

let changes = 0;
client.setNotificationHandler(ToolListChangedNotificationSchema, () => void changes++);
before(() => client.connect(transport, { timeout: patience }));
after(() => client.close());

const call = (name, args, options) => client.callTool({ name, arguments: args }, undefined, { timeout: patience, ...options });
const names = async () => (await client.listTools()).tools.map((tool) => tool.name);
const bash = async (args) => (await call("sandbox_execute_bash", args)).structuredContent;

async function eventually(what, holds) {
  const deadline = Date.now() + patience;
  while (!(await holds())) {
    assert.ok(Date.now() < deadline, `gave up waiting until ${what}`);
    await sleep(25);
  }
}

function pids(name) {
  const path = join(setup.workspace, name);
  return existsSync(path) ? readFileSync(path, "utf8").split("\n").slice(0, -1).map(Number) : [];
}

// A process id means that process only inside the sandbox.
const signal = async (name, pid) => (await bash({ cmd: `kill -s ${name} ${pid}`, new_session: true })).exit_code === 0;

test("the list has the plugins', the host's and the configured server's tools", async () => {
  await eventually("the reference server is listed", async () => (await names()).includes("everything__echo"));
  const listed = await names();
  for (const name of ["execute_bash", "execute_code", "get_context", "get_packages"]) {
    assert.ok(listed.includes(`sandbox_${name}`), `${name} in ${listed}`);
  }
});

test("the shell keeps its state, except for a new session", async () => {
  await bash({ cmd: "mkdir sub; kept=é42" });
  const same = await bash({ cmd: 'echo "$kept ${PWD##*/}"; (exit 3)', cwd: "sub" });
  assert.deepEqual([same.output.trim(), same.exit_code], ["é42 sub", 3]);
  assert.equal((await bash({ cmd: 'printf "[$kept]"', new_session: true })).output, "[]");
  assert.equal((await bash({ cmd: 'printf "[$kept]"; cd ..' })).output, "[é42]");
});

test("a timeout stops the command and keeps the shell", async () => {
  assert.equal((await bash({ cmd: "sleep 600", timeout: 0.2 })).status, "hard_timeout");
  assert.equal((await bash({ cmd: 'printf "$kept"' })).output, "é42");
});

test("a cancelled command is stopped", async () => {
  const cancel = new AbortController();
  const cmd = "sh -c 'echo $$ > sleeper; exec sleep 600'";
  const running = call("sandbox_execute_bash", { cmd, cwd: setup.workspace, timeout: 0 }, { signal: cancel.signal });
  await eventually("it runs", () => pids("sleeper").length > 0);
  cancel.abort();
  await assert.rejects(running);
  await eventually("it is gone", async () => !(await signal(0, pids("sleeper")[0])));
  assert.equal((await bash({ cmd: "printf next" })).output, "next");
});

test("a bad argument is a result that names it", async () => {
  for (const [tool, args, complaint] of [
    ["sandbox_execute_bash", undefined, /cmd: is required/],
    ["sandbox_execute_bash", { cmd: "true", cwd: "/no/such" }, /cwd.*\/no\/such/],
    ["sandbox_execute_code", { code: "", language: "cobol" }, /cobol/],
    ["sandbox_get_packages", { language: "cobol" }, /language/],
  ]) {
    const result = await call(tool, args);
    assert.equal(result.isError, true);
    assert.match(result.content[0].text, complaint);
  }
  await assert.rejects(call("no_such_tool", {}), /no_such_tool/);
});

test("code runs, and the sandbox describes itself", async () => {
  const ran = await call("sandbox_execute_code", { language: "js", code: "console.log(6 * 7)" });
  assert.equal(ran.structuredContent.stdout, "42\n");
  assert.deepEqual(JSON.parse(ran.content[0].text), ran.structuredContent);
  assert.equal((await call("sandbox_get_context")).structuredContent.workspace, setup.workspace);
  assert.match((await call("sandbox_get_packages", { language: "nodejs" })).content[0].text, /^Node\.js .* global packages/);
});

test("the configured server's images, structure and progress pass through", async () => {
  assert.ok((await call("everything__get-tiny-image", {})).content.some((part) => part.mimeType === "image/png"));
  const weather = await call("everything__get-structured-content", { location: "Chicago" });
  assert.equal(typeof weather.structuredContent.temperature, "number");

  const cancel = new AbortController();
  let report;
  const onprogress = (first) => {
    report ??= first;
    cancel.abort();
  };
  await assert.rejects(call("everything__trigger-long-running-operation", { duration: 100, steps: 1000 }, { onprogress, signal: cancel.signal }));
  assert.equal(report.total, 1000);
});

test("the configured server comes back after a kill", async () => {
  assert.ok(await signal("KILL", pids("everything.pids")[0]));
  await eventually("it is started again", () => pids("everything.pids").length === 2);
  assert.match((await call("everything__echo", { message: "again" })).content[0].text, /again/);
});

test("a new plugin is a tool at once, and the client hears of it", async () => {
  const original = readFileSync(setup.config);
  const reload = async (listed) => {
    const heard = changes;
    process.kill(setup.pid || transport.pid, "SIGHUP");
    await eventually("the list has changed", async () => changes > heard && (await names()).includes("extra_languages") === listed);
  };
  appendFileSync(setup.config, `[plugins.extra]\npath = ${JSON.stringify(setup.plugin)}\n`);
  await reload(true);
  assert.ok((await call("extra_languages", {})).structuredContent.languages.length > 0);
  writeFileSync(setup.config, original);
  await reload(false);
  assert.equal(pids("everything.pids").length, 2, "an unchanged server keeps running");
});
