import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { after, test } from "node:test";
import { FileNotFoundError, InvalidArgumentError, Sandbox } from "e2b";
import { eventually } from "./support.mjs";

const box = await Sandbox.create(process.env.TEMPLATE ?? "base", { timeoutMs: 900_000 });
after(() => box.kill());
const { files } = box;

test("write and read", async () => {
  const data = randomBytes(1 << 20);
  for (const options of [{}, { useOctetStream: true }, { gzip: true }]) {
    assert.equal((await files.write("new/é f", new Blob([data]), options)).path, "/home/user/new/é f");
    assert.ok(data.equals(await files.read("~/new/é f", { format: "bytes" })));
  }
  assert.equal((await files.read("new/é f", { format: "blob" })).size, data.length);
  assert.ok(data.equals(Buffer.from(await new Response(await files.read("new/é f", { format: "stream" })).arrayBuffer())));
  await files.write([{ path: "many/a", data: "1" }, { path: "/tmp/b", data: "" }]);
  assert.deepEqual([await files.read("many/a", { gzip: true }), await files.read("/tmp/b")], ["1", ""]);
  await assert.rejects(files.read("absent"), FileNotFoundError);
  await assert.rejects(files.read("many"), InvalidArgumentError);
});

test("entries", async () => {
  assert.deepEqual([await files.makeDir("tree/sub"), await files.makeDir("tree/sub")], [true, false]);
  await files.write("tree/f", "abc", { metadata: { key: "value" } });
  const info = await files.rename("tree/f", "tree/sub/g");
  assert.deepEqual([info.type, info.size, info.mode, info.permissions, info.metadata], ["file", 3, 0o644, "-rw-r--r--", { key: "value" }]);
  assert.ok(info.modifiedTime instanceof Date);
  await box.commands.run("ln -s sub/g tree/link");
  assert.equal((await files.getInfo("tree/link")).symlinkTarget, "/home/user/tree/sub/g");
  assert.deepEqual((await files.list("tree", { depth: 2 })).map((e) => e.name), ["link", "sub", "g"]);
  await files.remove("tree");
  assert.equal(await files.exists("tree"), false);
  await assert.rejects(files.getInfo("tree"), FileNotFoundError);
});

test("watch", async () => {
  /** @type {import("e2b").FilesystemEvent[]} */
  const events = [];
  await files.makeDir("watched");
  const handle = await files.watchDir("watched", (event) => void events.push(event), { recursive: true, includeEntry: true });
  await files.write("watched/sub/f", "x");
  await eventually(() => events.some((e) => e.type === "write" && e.name === "sub/f" && e.entry?.size === 1));
  await handle.stop();
  await assert.rejects(files.watchDir("absent", () => {}), FileNotFoundError);
});

test("signed URLs", async () => {
  const form = new FormData();
  form.append("file", new Blob(["content"]), "/tmp/elsewhere");
  const reply = await fetch(await box.uploadUrl("signed", { useSignatureExpiration: 600 }), { method: "POST", body: form });
  assert.deepEqual(await reply.json(), [{ name: "signed", type: "file", path: "/home/user/signed" }]);
  assert.equal(await files.exists("/tmp/elsewhere"), false);
  assert.equal(await (await fetch(await box.downloadUrl("signed"))).text(), "content");
  assert.equal((await fetch(await box.downloadUrl("signed", { useSignatureExpiration: -10 }))).status, 401);
});
