// AUTH_TOKEN is a team's key here, whose id is KEY_ID.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox } from "@vercel/sandbox";
import { sandhost } from "../../examples/vercel/sandhost.mjs";
import { refused, sh } from "./support.mjs";

test("a key works until it is revoked, which ends its stream", async () => {
  const sandbox = await Sandbox.create(sandhost);
  assert.equal(await sh(sandbox, "echo hi"), "hi\n");
  const command = await sandbox.runCommand({ cmd: "bash", args: ["-c", "echo on; sleep 60; echo late"], detached: true });
  const logs = command.logs();
  assert.equal((await logs.next()).value?.data, "on\n");

  const { SANDBOX_BASE_URL, KEY_ID, OPERATOR_TOKEN } = process.env;
  const revoked = await fetch(`${SANDBOX_BASE_URL}/v1/keys/${KEY_ID}`, { method: "DELETE", headers: { Authorization: `Bearer ${OPERATOR_TOKEN}` } });
  assert.equal(revoked.status, 200);
  await assert.rejects(logs.next());
  await refused(sandbox.runCommand("true"), 401, /revoked/);
});
