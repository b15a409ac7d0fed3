import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Sandbox } from "e2b";

// Without these the SDKs call E2B's own service.
for (const name of ["E2B_API_URL", "E2B_SANDBOX_URL"]) {
  assert.match(new URL(process.env[name] ?? "").hostname, /^(127\.0\.0\.1|localhost)$/);
}

/**
 * Makes a sandbox that is killed after the test.
 * @param {import("node:test").TestContext} t
 * @param {import("e2b").SandboxOpts} [options]
 */
export async function create(t, options) {
  const sandbox = await Sandbox.create(options);
  t.after(() => sandbox.kill());
  return sandbox;
}

/**
 * Waits for a true result.
 * @param {() => unknown} holds
 */
export async function eventually(holds) {
  const deadline = Date.now() + 60_000;
  while (!(await holds())) {
    assert.ok(Date.now() < deadline, "the condition never held");
    await sleep(50);
  }
}
