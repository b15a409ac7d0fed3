import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { Sandbox } from "@vercel/sandbox";
import { sandhost } from "../../examples/vercel/sandhost.mjs";
import { create, sh } from "./support.mjs";

test("a stop and a timeout keep the processes for the next session", async (t) => {
  const sandbox = await create(t, { timeout: 600_000 });
  const status = async () => (await Sandbox.get({ ...sandhost, name: sandbox.name })).status;
  const pid = (await sh(sandbox, "sleep 1000 >/dev/null 2>&1 & echo $!")).trim();
  const first = sandbox.currentSession().sessionId;
  assert.equal((await sandbox.stop()).status, "stopped");
  assert.equal(await status(), "stopped");
  assert.equal(await sh(sandbox, `cat /proc/${pid}/comm`), "sleep\n");
  assert.notEqual(sandbox.currentSession().sessionId, first);

  await fetch(`${process.env.SANDBOX_BASE_URL}/v1/sandboxes/${sandbox.name}`, {
    method: "PATCH",
    headers: { Authorization: `Bearer ${process.env.AUTH_TOKEN}` },
    body: JSON.stringify({ lifetime: "1ms" }),
  });
  while ((await status()) !== "stopped") await setTimeout(50);
  assert.equal(await sh(sandbox, `cat /proc/${pid}/comm`), "sleep\n");
});
