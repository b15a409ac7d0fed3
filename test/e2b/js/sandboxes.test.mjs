import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox } from "e2b";
import { create } from "./support.mjs";

test("connect and kill", async (t) => {
  const sandbox = await create(t);
  assert.equal((await Sandbox.connect(sandbox.sandboxId)).sandboxId, sandbox.sandboxId);
  assert.equal(await Sandbox.kill(sandbox.sandboxId), true);
  assert.equal(await Sandbox.kill(sandbox.sandboxId), false);
});
