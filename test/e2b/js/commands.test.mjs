import assert from "node:assert/strict";
import { after, test } from "node:test";
import { AuthenticationError, CommandExitError, InvalidArgumentError, NotFoundError, Sandbox, TimeoutError } from "e2b";
import { eventually } from "./support.mjs";

const box = await Sandbox.create(process.env.TEMPLATE ?? "base", { timeoutMs: 900_000 });
after(() => box.kill());
const { commands, pty } = box;

test("run", async () => {
  let streamed = "";
  const result = await commands.run(String.raw`printf "$A $PWD \xc3"; sleep 0.1; printf '\xa9'; echo e >&2`, {
    envs: { A: "b" },
    onStdout: (text) => void (streamed += text),
  });
  assert.deepEqual([result.stdout, streamed, result.stderr, result.exitCode], ["b /home/user é", "b /home/user é", "e\n", 0]);
  assert.equal((await commands.run("pwd", { cwd: "/tmp" })).stdout, "/tmp\n");
  assert.equal((await commands.run("sleep 300 & seq 500000")).stdout.length, 3388895);
  await assert.rejects(commands.run("exit 7"), (e) => e instanceof CommandExitError && e.exitCode === 7);
  await assert.rejects(commands.run("pwd", { cwd: "/absent" }), InvalidArgumentError);
  await assert.rejects(commands.run("id", { user: "stranger" }), AuthenticationError);
  await assert.rejects(commands.run("sleep 300", { timeoutMs: 500 }), TimeoutError);
});

test("background, list, connect and stdin", async () => {
  const handle = await commands.run("cat", { background: true, stdin: true });
  assert.ok((await commands.list()).some((p) => p.pid === handle.pid && p.args.at(-1) === "cat"));
  await handle.disconnect();
  const again = await commands.connect(handle.pid);
  await commands.sendStdin(handle.pid, "é\n");
  await commands.closeStdin(handle.pid);
  assert.equal((await again.wait()).stdout, "é\n");
  await assert.rejects(commands.connect(999999), NotFoundError);
});

test("kill", async () => {
  const handle = await commands.run("sleep 300", { background: true });
  await commands.run(`kill -0 ${handle.pid}`);
  assert.deepEqual([await handle.kill(), await commands.kill(handle.pid)], [true, false]);
  await assert.rejects(handle.wait(), CommandExitError);
  await assert.rejects(commands.run(`kill -0 ${handle.pid}`), CommandExitError);
});

test("pty", async () => {
  let seen = "";
  const terminal = await pty.create({ cols: 80, rows: 24, onData: () => {} });
  await terminal.disconnect();
  const again = await pty.connect(terminal.pid, { onData: (data) => void (seen += Buffer.from(data)) });
  await pty.resize(terminal.pid, { cols: 100, rows: 30 });
  await pty.sendInput(terminal.pid, Buffer.from("stty size\n"));
  await eventually(() => seen.includes("30 100"));
  assert.ok(await pty.kill(terminal.pid));
  await assert.rejects(again.wait(), CommandExitError);
});

test("the sandbox is killed under a command", async () => {
  const doomed = await Sandbox.create(process.env.TEMPLATE ?? "base");
  const handle = await doomed.commands.run("sleep 300", { background: true });
  await doomed.kill();
  await assert.rejects(handle.wait(), (e) => e instanceof TimeoutError && e.message.includes("killed or reached its end of life"));
});
