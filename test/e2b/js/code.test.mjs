import assert from "node:assert/strict";
import { after, test } from "node:test";
import { NotFoundError, Sandbox, TimeoutError } from "@e2b/code-interpreter";
import "./support.mjs";

const box = await Sandbox.create({ envs: { WHOSE: "sandbox" }, timeoutMs: 900_000 });
after(() => box.kill());

test("state, callbacks, results and errors", async () => {
  assert.equal((await box.runCode("import os, sys; x = 6")).executionCount, 1);
  /** @type {unknown[]} */
  const seen = [];
  const note = (/** @type {unknown} */ item) => seen.push(item);
  const code = "print(x); print('e', file=sys.stderr); display({'image/png': 'AAAA'}, raw=True); y";
  const ran = await box.runCode(code, { onStdout: note, onStderr: note, onResult: note, onError: note });
  assert.deepEqual([ran.logs, ran.results[0].png, ran.error?.name, seen.length], [{ stdout: ["6\n"], stderr: ["e\n"] }, "AAAA", "NameError", 4]);
  assert.equal((await box.runCode("os.environ['WHOSE']", { envs: { WHOSE: "cell" } })).text, "cell");
  assert.equal((await box.runCode("process.env.WHOSE", { language: "js" })).text, "sandbox");
});

test("a timeout interrupts", async () => {
  await assert.rejects(box.runCode("while True: pass", { timeoutMs: 1500 }), TimeoutError);
  assert.equal((await box.runCode("x")).text, "6");
});

test("contexts", async () => {
  const context = await box.createCodeContext({ language: "javascript", cwd: "/tmp" });
  assert.deepEqual((await box.listCodeContexts()).at(-1), context);
  assert.equal((await box.runCode("const own = process.cwd(); own", { context })).text, "/tmp");
  await box.restartCodeContext(context);
  assert.equal((await box.runCode("own", { context })).error?.name, "ReferenceError");
  await box.removeCodeContext(context);
  await assert.rejects(box.runCode("1", { context }), NotFoundError);
});
