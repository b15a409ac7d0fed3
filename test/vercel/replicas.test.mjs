// test/cluster runs this behind a load balancer over three replicas.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox, Snapshot } from "@vercel/sandbox";
import { sandhost } from "../../examples/vercel/sandhost.mjs";
import { create, refused, sh } from "./support.mjs";

test("every call finds its replica", async (t) => {
  const names = ["a", "b.1", "c"];
  const made = [];
  for (const name of names) made.push(await create(t, { name }));
  assert.deepEqual(made.map((sandbox) => sandbox.currentSession().sessionId.split("-")[1]), ["0", "1", "2"]);
  const listed = await (await Sandbox.list({ ...sandhost, limit: 2, sortBy: "name", sortOrder: "asc" })).toArray();
  assert.deepEqual(listed.map(({ name }) => name), names);

  const [, sandbox] = made;
  const { name } = sandbox;
  await refused(Sandbox.create({ ...sandhost, name }), 409, /belongs to/);
  await sandbox.writeFiles([{ path: "f", content: Buffer.from(name) }]);
  assert.equal(String(await sandbox.readFileToBuffer({ path: "f" })), name);
  await sandbox.extendTimeout(60_000);
  await sandbox.update({ tags: { seen: "yes" }, networkPolicy: "deny-all" });

  const command = await sandbox.runCommand({ cmd: "bash", args: ["-c", "echo begun; sleep 300"], detached: true });
  for await (const line of command.logs()) {
    assert.equal(line.data, "begun\n");
    break;
  }
  await command.kill();
  assert.notEqual((await command.wait()).exitCode, 0);

  const fork = await Sandbox.fork({ ...sandhost, sourceSandbox: name, persistent: false });
  assert.equal(await sh(fork, "cat f"), name);
  await fork.stop();
  const { snapshotId } = await sandbox.snapshot();
  assert.equal(await sh(await create(t, { source: { type: "snapshot", snapshotId } }), "cat f"), name);
  assert.deepEqual((await sandbox.listSnapshots()).snapshots.map(({ id }) => id), [snapshotId]);
  await (await Snapshot.get({ ...sandhost, snapshotId })).delete();
  assert.equal(await sh(await Sandbox.getOrCreate({ ...sandhost, name }), "cat f"), name);
  await refused(Sandbox.get({ ...sandhost, name: "absent" }), 404, /no sandbox/);
});
