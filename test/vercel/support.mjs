import assert from "node:assert/strict";
import { APIError, Sandbox } from "@vercel/sandbox";
import { sandhost } from "../../examples/vercel/sandhost.mjs";

/**
 * Makes a sandbox that goes with the test.
 * @param {import("node:test").TestContext} t
 * @param {object} [options]
 */
export async function create(t, options) {
  const sandbox = await Sandbox.create({ ...sandhost, ...options });
  t.after(() => sandbox.delete().catch((error) => assert.equal(error.response.status, 404)));
  return sandbox;
}

/**
 * Returns the output of a script that succeeds.
 * @param {Sandbox} sandbox
 * @param {string} script
 */
export async function sh(sandbox, script) {
  const done = await sandbox.runCommand("bash", ["-c", script]);
  assert.equal(done.exitCode, 0, await done.stderr());
  return done.stdout();
}

/**
 * Asserts that a call fails with a status, and that the SDK's error shows the server's reason.
 * @param {Promise<unknown>} call
 * @param {number} status
 * @param {RegExp} reason
 */
export const refused = (call, status, reason) =>
  assert.rejects(call, (error) => {
    if (!(error instanceof APIError)) throw error;
    assert.match(error.message, reason);
    assert.equal(error.response.status, status);
    return true;
  });
