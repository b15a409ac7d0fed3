// The control API: all that is done to a sandbox from outside.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { get } from "node:http";
import { test } from "node:test";
import { ALL_TRAFFIC, Sandbox, SandboxNotFoundError, Volume } from "e2b";
import { create, eventually } from "./support.mjs";

/** @type {(sandbox: Sandbox, command: string) => Promise<string>} */
const sh = async (sandbox, command) => (await sandbox.commands.run(command)).stdout.trim();

/**
 * Returns the status of a request to a port. Not every resolver knows the names below localhost.
 * @type {(sandbox: Sandbox, headers?: Record<string, string>) => Promise<number | undefined>}
 */
const visit = (sandbox, headers) =>
  new Promise((resolve, reject) => {
    const options = { headers: { host: sandbox.getHost(3000), ...headers } };
    get(process.env.E2B_SANDBOX_URL ?? "", options, (reply) => resolve(reply.resume().statusCode)).on("error", reject);
  });

test("create, info, timeout and kill", async (t) => {
  const sandbox = await create(t, { metadata: { k: "é" }, envs: { GREETING: "hi" }, timeoutMs: 600_000 });
  assert.equal(await sh(sandbox, "echo $GREETING $PWD"), "hi /home/user");
  const info = await sandbox.getInfo();
  assert.deepEqual([info.state, info.metadata, info.templateId], ["running", { k: "é" }, "base"]);
  await Sandbox.connect(sandbox.sandboxId, { timeoutMs: 10_000 });
  assert.deepEqual((await sandbox.getInfo()).endAt, info.endAt);
  await sandbox.setTimeout(900_000);
  assert.ok((await sandbox.getInfo()).endAt > info.endAt);
  assert.equal(await Sandbox.kill(sandbox.sandboxId), true);
  assert.equal(await Sandbox.kill(sandbox.sandboxId), false);
  assert.equal(await sandbox.isRunning(), false);
  await assert.rejects(sandbox.connect(), SandboxNotFoundError);
});

test("list", async (t) => {
  const metadata = { "run &=": `${randomUUID()} é+%41` };
  const first = await create(t, { metadata });
  const second = await create(t, { metadata });
  await first.pause();
  const paginator = Sandbox.list({ query: { metadata, state: ["running", "paused"] }, limit: 1 });
  for (const sandbox of [second, first]) {
    assert.deepEqual((await paginator.nextItems()).map((s) => s.sandboxId), [sandbox.sandboxId]);
  }
  assert.equal(paginator.hasNext, false);
  const paused = await Sandbox.list({ query: { metadata, state: ["paused"] } }).nextItems();
  assert.deepEqual(paused.map((s) => s.sandboxId), [first.sandboxId]);
});

test("a pause lasts until connect", async (t) => {
  const sandbox = await create(t, { lifecycle: { onTimeout: "pause" } });
  await sh(sandbox, "sleep 600 >/dev/null 2>&1 & echo $! > pid");
  assert.deepEqual([await sandbox.pause(), await sandbox.pause()], [true, false]);
  await assert.rejects(sh(sandbox, "true"));
  assert.equal(await sandbox.isRunning(), false);
  await sandbox.connect();
  await sandbox.setTimeout(1000);
  await eventually(async () => (await sandbox.getInfo()).state === "paused");
  assert.equal(await sh(await sandbox.connect(), "cat /proc/$(cat pid)/comm"), "sleep");
});

test("fork and snapshots", async (t) => {
  const sandbox = await create(t);
  await sh(sandbox, "echo kept > state");
  const { snapshotId } = await sandbox.createSnapshot();
  for (const copy of [...(await sandbox.fork({ count: 2 })), await Sandbox.create(snapshotId)]) {
    assert.ok(copy instanceof Sandbox);
    assert.equal(await sh(copy, "cat state"), "kept");
    await copy.kill();
  }
  assert.deepEqual((await sandbox.listSnapshots().nextItems()).map((s) => s.snapshotId), [snapshotId]);
  assert.deepEqual([await Sandbox.deleteSnapshot(snapshotId), await Sandbox.deleteSnapshot(snapshotId)], [true, false]);
});

test("metrics", async (t) => {
  const sandbox = await create(t);
  await sh(sandbox, "head -c 8M /dev/zero > big");
  await eventually(async () => (await sandbox.getMetrics()).some((m) => m.diskUsed >= 8 << 20 && m.memTotal > m.memUsed));
});

test("network rules", async (t) => {
  const origin = process.env.ORIGIN ?? "";
  const sandbox = await create(t, { allowInternetAccess: false });
  const fetched = () => sh(sandbox, `curl -fsS --noproxy '' http://${origin}/; true`);
  assert.equal(await fetched(), "");
  await sandbox.updateNetwork({ allowOut: [origin], denyOut: [ALL_TRAFFIC] });
  assert.equal(await fetched(), "origin");
  assert.deepEqual((await sandbox.getInfo()).network?.allowOut, [origin]);
});

test("ports", async (t) => {
  const sandbox = await create(t, { network: { allowPublicTraffic: false } });
  await sandbox.commands.run("python3 -m http.server 3000", { background: true, timeoutMs: 0 });
  await eventually(async () => (await visit(sandbox, { "e2b-traffic-access-token": sandbox.trafficAccessToken ?? "" })) === 200);
  assert.equal(await visit(sandbox), 403);
});

test("refusals", async () => {
  await assert.rejects(Sandbox.create("absent"), /template 'absent' not found/);
  await assert.rejects(Volume.create("volume"), /Sandhost has no volumes/);
});
