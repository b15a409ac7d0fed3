import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox } from "@vercel/sandbox";
import { sandhost } from "../../examples/vercel/sandhost.mjs";
import { create, refused, sh } from "./support.mjs";

const secure = String(process.env.SECURE);

test("sudo needs an image, which may lack bash", async (t) => {
  await refused((await create(t)).runCommand({ cmd: "id", sudo: true }), 400, /sudo: .*image/);
  const sandbox = await create(t, { image: "busybox" });
  const done = await sandbox.runCommand({ cmd: "sh", args: ["-c", "id -u; echo $HOME; pwd"], sudo: true });
  assert.deepEqual([await done.stdout(), sandbox.image], ["0\n/root\n/vercel/sandbox\n", "busybox"]);
});

test("a runtime is a template of its name, or a version that the sandbox has", async (t) => {
  assert.equal(await sh(await create(t, { image: "vercel/sandbox/node:99" }), "echo $CHOSEN"), "node99\n");
  const version = await sh(await create(t, { image: "vercel/sandbox/universal:latest" }), "node --version");
  assert.equal(await sh(await create(t, { image: `vercel/sandbox/node:${parseInt(version.slice(1))}` }), "node --version"), version);
  await refused(create(t, { image: "vercel/sandbox/node:3" }), 400, /has only node .*templates."node3"/);
  await refused(create(t, { image: "vercel/sandbox/arch" }), 400, /templates."arch"/);
});

test("resources are limits, within the ceiling", async (t) => {
  const sandbox = await create(t, { resources: { vcpus: 1 } });
  assert.deepEqual([sandbox.vcpus, sandbox.memory], [1, 2048]);
  await sandbox.update({ resources: { vcpus: 1 } });
  await refused(sandbox.update({ resources: { vcpus: 2 } }), 400, /fork it/);
  const fork = await Sandbox.fork({ ...sandhost, sourceSandbox: sandbox.name, resources: { vcpus: 2 } });
  assert.deepEqual([fork.vcpus, fork.memory], [2, 4096]);
  await fork.delete();
  await refused(create(t, { resources: { vcpus: 4 } }), 403, /sandboxes.max_limits.memory/);
  await refused(create(t, { region: "syd1" }), 400, /plugins.vercel.config.regions/);
});

test("the home folder is writable", async (t) => {
  assert.equal(await sh(await create(t), "echo a > ~/f; echo b > /home/vercel-sandbox/g; cat ~/f /home/vercel-sandbox/g"), "a\nb\n");
});

test("a transform sets a header on HTTPS, and a denied subnet is not reached", async (t) => {
  const allow = { [secure]: [{ transform: [{ headers: { "x-key": "hunter2" } }] }] };
  const sandbox = await create(t, { image: "secure", networkPolicy: { allow } });
  const get = `curl -sS --noproxy '' https://${secure} 2>&1 || true`;
  assert.equal(await sh(sandbox, get), "key hunter2");
  assert.deepEqual(sandbox.networkPolicy, { allow: { [secure]: [{ transform: [{ headers: { "x-key": "<redacted>" } }] }] } });
  await sandbox.update({ networkPolicy: { allow: [secure], subnets: { deny: ["127.0.0.0/8"] } } });
  assert.deepEqual(sandbox.networkPolicy, { allow: [secure], subnets: { deny: ["127.0.0.0/8"] } });
  assert.match(await sh(sandbox, get), /403/);
});

test("only the last snapshots are kept", async (t) => {
  const sandbox = await create(t, { keepLastSnapshots: { count: 1, expiration: 3_600_000 } });
  await sandbox.snapshot();
  const last = await sandbox.snapshot();
  assert.deepEqual((await sandbox.listSnapshots()).snapshots.map(({ id }) => id), [last.snapshotId]);
  assert.equal(Number(last.expiresAt) - Number(last.createdAt), 3_600_000);
});
