import assert from "node:assert/strict";
import { test } from "node:test";
import { BuildError, Sandbox, Template, waitForFile } from "e2b";
import "./support.mjs";

test("build, create and tags", async (t) => {
  const template = Template({ fileContextPath: import.meta.dirname })
    .fromImage("debian")
    .copy("support.mjs", "/home/user/")
    .setEnvs({ WORD: "hello" })
    .runCmd("echo made-$WORD | tee made")
    .setStartCmd("touch /tmp/up", waitForFile("/tmp/up"));
  /** @type {string[]} */
  const logs = [];
  const build = await Template.build(template, "steps-js", { skipCache: true, onBuildLogs: (entry) => logs.push(entry.message) });
  assert.ok(logs.includes("made-hello") && (await Template.exists("steps-js")));
  assert.equal((await Template.getBuildStatus(build)).status, "ready");

  await Template.assignTags("steps-js", ["v1", "v2"]);
  await Template.removeTags("steps-js", "v2");
  assert.deepEqual((await Template.getTags("steps-js")).map(({ tag }) => tag).sort(), ["default", "v1"]);
  const sandbox = await Sandbox.create("steps-js:v1");
  t.after(() => sandbox.kill());
  assert.equal((await sandbox.commands.run("ls support.mjs /tmp/up; cat made")).stdout, "/tmp/up\nsupport.mjs\nmade-hello\n");
});

test("a failure points at its step", async () => {
  const failing = Template.build(Template().fromImage("debian").runCmd("exit 3"), "fails-js");
  await assert.rejects(failing, (error) => error instanceof BuildError && /exit 3/.test(error.message) && /templates\.test\.mjs/.test(error.stack ?? ""));
});
