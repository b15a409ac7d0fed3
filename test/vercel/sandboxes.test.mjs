import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { Sandbox, Snapshot } from "@vercel/sandbox";
import { portURL, sandhost } from "../../examples/vercel/sandhost.mjs";
import { create, refused, sh } from "./support.mjs";

// A server with the test's repository and tarball, which sandbox.toml lets sandboxes reach.
const origin = String(process.env.ORIGIN);
const prefix = `p${process.pid}-`;

/** @param {Sandbox} sandbox */
const reach = async (sandbox) => sh(sandbox, `curl -s -o /dev/null -w '%{http_code}' ${origin}/source.tgz`);

test("a sandbox is found by name, stops, and resumes with its files", async (t) => {
  const name = prefix + "kept";
  const sandbox = await create(t, { name, timeout: 600_000, env: { A: "1" }, ports: [3000], region: "fra1", resources: { vcpus: 2 } });
  await refused(Sandbox.create({ ...sandhost, name }), 409, /belongs to/);
  await sh(sandbox, "echo kept > f");
  const before = Number(sandbox.expiresAt);
  await sandbox.extendTimeout(60_000);
  assert.equal(Number(sandbox.expiresAt) - before, 60_000);
  assert.equal((await sandbox.stop()).status, "stopped");

  let resumed = 0;
  const again = await Sandbox.get({ ...sandhost, name, onResume: async () => void resumed++ });
  assert.deepEqual([again.status, again.timeout, again.persistent, resumed], ["stopped", 600_000, true, 0]);
  assert.deepEqual([await sh(again, "cat f; echo $A"), resumed], ["kept\n1\n", 1]);
  await sandbox.stop(); // its session is an earlier one
  assert.equal((await Sandbox.get({ ...sandhost, name })).status, "running");
  assert.equal(await sh(sandbox, "cat f"), "kept\n");
  assert.equal((await sandbox.listSessions()).sessions[0].id, again.currentSession().sessionId);

  await sandbox.update({ persistent: false });
  await sandbox.stop();
  await sandbox.stop();
  await refused(sandbox.runCommand("ls"), 410, /does not persist/);
  assert.equal(await sh(await Sandbox.getOrCreate({ ...sandhost, name, resume: true }), "ls"), "");
});

/**
 * Returns the paths of the files that a sandbox has written.
 * @param {string} name
 */
async function written(name) {
  const reply = await fetch(`${process.env.SANDBOX_BASE_URL}/v1/sandboxes/${name}/changes`, { headers: { Authorization: `Bearer ${sandhost.token}` } });
  assert.equal(reply.status, 200);
  return JSON.stringify(await reply.json());
}

test("a sandbox that does not persist loses its files, and keeps its record", async (t) => {
  const name = prefix + "passing";
  const sandbox = await create(t, { name, persistent: false });
  await sh(sandbox, "echo x > secret");
  assert.match(await written(name), /secret/);
  await sandbox.stop();
  assert.doesNotMatch(await written(name), /secret/);
  const [listed] = await (await Sandbox.list({ ...sandhost, namePrefix: name })).toArray();
  assert.deepEqual([listed.status, listed.persistent], ["stopped", false]);
  await sandbox.delete();
  await refused(Sandbox.get({ ...sandhost, name }), 404, /no sandbox/);

  await create(t, { name, persistent: false, timeout: 300, source: { type: "tarball", url: `${origin}/source.tgz` } });
  while ((await Sandbox.get({ ...sandhost, name })).status === "running") await setTimeout(50);
  assert.doesNotMatch(await written(name), /sandbox\/file/);
  await refused(Sandbox.get({ ...sandhost, name, resume: true }), 410, /does not persist/);
});

test("a sandbox that does not persist resumes from its current snapshot", async (t) => {
  const sandbox = await create(t, { persistent: false });
  const current = async () => (await Sandbox.get({ ...sandhost, name: sandbox.name })).currentSnapshotId;
  await sh(sandbox, "echo first > f");
  const first = await sandbox.snapshot();
  assert.equal(await current(), first.snapshotId);
  await sh(sandbox, "echo lost >> f");
  await sandbox.stop();
  await sh(sandbox, "echo second >> f");
  const second = await sandbox.snapshot();
  assert.deepEqual([await current(), await sh(sandbox, "cat f")], [second.snapshotId, "first\nsecond\n"]);
  await refused(sandbox.update({ currentSnapshotId: first.snapshotId }), 409, /stop it/);
  await sandbox.stop();
  await sandbox.update({ currentSnapshotId: first.snapshotId });
  assert.equal(await sh(sandbox, "cat f"), "first\n");
  await sandbox.stop();
  await first.delete();
  assert.equal(await current(), undefined);
  await refused(sandbox.runCommand("ls"), 410, /no snapshot/);
});

test("a snapshot expires", async (t) => {
  const sandbox = await create(t, { snapshotExpiration: 1 });
  const brief = await sandbox.snapshot();
  const lasting = await sandbox.snapshot({ expiration: 0 });
  await refused(Snapshot.get({ ...sandhost, snapshotId: brief.snapshotId }), 404, /no snapshot/);
  assert.deepEqual((await sandbox.listSnapshots()).snapshots.map(({ id }) => id), [lasting.snapshotId]);
});

test("a session ends at its timeout, unless it is extended", async (t) => {
  /**
   * On a busy machine the extension may come too late, and then the next try has longer.
   * @type {(timeout: number) => Promise<Sandbox>}
   */
  const extendInTime = async (timeout) => {
    const deadline = Date.now() + timeout;
    const sandbox = await create(t, { timeout });
    await sandbox.extendTimeout(600_000).catch((error) => assert.ok(Date.now() >= deadline, error));
    return Date.now() < deadline ? sandbox : extendInTime(2 * timeout);
  };
  const extended = await extendInTime(2000);
  const { name } = await create(t, { timeout: extended.timeout });
  while ((await Sandbox.get({ ...sandhost, name })).status === "running") await setTimeout(50);
  assert.equal((await Sandbox.get({ ...sandhost, name: extended.name })).status, "running");
});

test("lists are filtered and paged", async (t) => {
  const namePrefix = prefix + "list-";
  const made = [];
  for (const name of "bca") made.push(await create(t, { name: namePrefix + name, tags: { kind: "x:y" } }));
  await made[1].update({ tags: { kind: "other" } });
  /** @param {object} options */
  const names = async (options) => (await (await Sandbox.list({ ...sandhost, namePrefix, limit: 2, ...options })).toArray()).map(({ name }) => name.at(-1)).join("");
  assert.equal(await names({}), "acb");
  assert.equal(await names({ sortBy: "name", sortOrder: "asc" }), "abc");
  assert.equal(await names({ tags: { kind: "x:y" } }), "ab");
});

test("snapshots and forks have the files, and then go their own way", async (t) => {
  const parent = await create(t, { env: { A: "1" }, networkPolicy: "deny-all", timeout: 900_000 });
  await sh(parent, "echo parent > f");
  const fork = await Sandbox.fork({ ...sandhost, sourceSandbox: parent.name, env: { B: "2" }, persistent: false });
  assert.equal(await sh(fork, "echo fork >> f; cat f; echo $A$B"), "parent\nfork\n12\n");
  assert.deepEqual([fork.networkPolicy, fork.timeout, await reach(fork)], ["deny-all", 900_000, "403"]);
  await fork.stop();

  const { snapshotId } = await parent.snapshot();
  assert.equal(parent.status, "stopped");
  assert.equal((await Sandbox.get({ ...sandhost, name: parent.name })).currentSnapshotId, snapshotId);
  const child = await create(t, { source: { type: "snapshot", snapshotId } });
  assert.deepEqual([await sh(child, "pwd; cat f"), child.sourceSnapshotId], ["/vercel/sandbox\nparent\n", snapshotId]);
  assert.deepEqual((await parent.listSnapshots()).snapshots.map(({ id }) => id), [snapshotId]);
  await (await Snapshot.get({ ...sandhost, snapshotId })).delete();
  await refused(create(t, { source: { type: "snapshot", snapshotId } }), 404, /no snapshot/);

  const orphan = await child.snapshot();
  await child.delete({ deleteOrphanSnapshots: true });
  await refused(Snapshot.get({ ...sandhost, snapshotId: orphan.snapshotId }), 404, /no snapshot/);
});

test("a source is fetched before the policy begins", async (t) => {
  const tarball = await create(t, { source: { type: "tarball", url: `${origin}/source.tgz` }, networkPolicy: "deny-all" });
  assert.deepEqual([await sh(tarball, "ls -A; cat file"), await reach(tarball)], ["file\nsecond\n", "403"]);

  const git = { type: "git", url: `${origin}/git/.git`, username: "reader", password: "pass word$" };
  assert.equal(await sh(await create(t, { source: git }), "cd git; cat file; grep -rl 'word[$]' .git/config ~ || true"), "second\n");
  assert.equal(await sh(await create(t, { source: { ...git, depth: 1, revision: "old" } }), "cat git/file"), "first\n");
  // The older route, which SDK 3 takes when it is given a runtime, clones into the working directory.
  const older = await fetch(`${process.env.SANDBOX_BASE_URL}/v2/sandboxes`, {
    method: "POST",
    headers: { Authorization: `Bearer ${sandhost.token}` },
    body: JSON.stringify({ runtime: "node99", source: git }),
  });
  const created = /** @type {{sandbox: {name: string}}} */ (await older.json());
  assert.equal(await sh(await Sandbox.get({ ...sandhost, name: created.sandbox.name }), "cat file"), "second\n");
  const name = prefix + "failed";
  await refused(create(t, { name, source: { ...git, password: "wrong" } }), 400, /Authentication failed/);
  await refused(create(t, { name, source: { type: "tarball", url: `${origin}/absent` } }), 400, /404/);
  await create(t, { name });
});

test("a network policy is enforced or refused", async (t) => {
  const sandbox = await create(t);
  assert.equal(await reach(sandbox), "200");
  await sandbox.update({ networkPolicy: { allow: ["allowed.invalid"] } });
  assert.deepEqual([sandbox.networkPolicy, await reach(sandbox)], [{ allow: ["allowed.invalid"] }, "403"]);
  await sandbox.update({ networkPolicy: { allow: { [new URL(origin).host]: [] } } });
  assert.equal(await reach(sandbox), "200");

  await refused(create(t, { networkPolicy: "allow-all" }), 403, /max_network/);
  await refused(create(t, { networkPolicy: { allow: { "allowed.invalid": [{ forwardURL: "https://a.invalid" }] } } }), 400, /forwardURL/);
  await refused(sandbox.update({ networkPolicy: Object({ allow: ["allowed.invalid"], deny: ["a.invalid"] }) }), 400, /unknown field "deny"/);
  assert.equal(await reach(sandbox), "200");
});

test("refusals name their cause", async (t) => {
  await refused(create(t, { token: "wrong" }), 401, /Authorization/);
  await refused(create(t, { timeout: -1 }), 422, /timeout/);
  await refused(create(t, { image: "not a name" }), 400, /image/);
  await refused(create(t, { mounts: { "/data": { drive: "d", mode: "read-write" } } }), 400, /no drives/);
  await refused((await create(t)).openInteractive(), 400, /no interactive/);
});

test("a port has our URL, and never one of Vercel's", async (t) => {
  const sandbox = await create(t, { ports: [3000] });
  assert.throws(() => sandbox.domain(3000), /No route for port 3000/);
  const url = await portURL(sandbox, 3000);
  const script = "require('http').createServer((q, r) => r.end(q.url)).listen(3000, () => console.log('up'))";
  const server = await sandbox.runCommand({ cmd: "node", args: ["-e", script], detached: true });
  for await (const { data } of server.logs()) if (data.includes("up")) break;
  assert.equal(await (await fetch(url + "index.html")).text(), "/index.html");
  await assert.rejects(portURL({ name: "nobody" }, 3000), /no sandbox/);
});
