import assert from "node:assert/strict";
import { test } from "node:test";
import { answer, api, assertInert, eventually, goToPane, markup, newPage, open, proxy, shows, signIn } from "./support.js";

test("following, killing and closing a session by keyboard", async (t) => {
  const command = `seq 200; echo '${markup}' | tee /dev/stderr; while read -r line; do echo "heard $line"; done`;
  await api("POST", "v1/bash/exec", { session_id: markup, command, async_mode: true });
  const page = await open(t, "#activity");
  const entry = page.locator("#entries button", { hasText: markup });
  await entry.press("Enter");
  await shows(page, "#stdout", markup);
  await shows(page, "#stderr", markup);
  await api("POST", "v1/bash/write", { session_id: markup, input: "one\n" });
  await api("POST", "v1/shell/exec", { id: "agent", command: "echo from$((1+1))" });
  await shows(page, "#stdout", "heard one");
  await shows(page, "#entries", "agent");
  assert.ok(await entry.evaluate((button) => button === document.activeElement), "polling took the focus");

  const stdout = page.locator("#stdout");
  await stdout.evaluate((view) => (view.scrollTop = 0));
  await api("POST", "v1/bash/write", { session_id: markup, input: "two\n" });
  await shows(page, "#following", "Paused");
  assert.equal(await stdout.evaluate((view) => view.scrollTop), 0);
  await stdout.press("End");
  await shows(page, "#stdout", "heard two");
  await assertInert(page);

  await page.getByRole("button", { name: /^Kill/ }).press("Enter");
  await answer(page, "Kill “seq 200;", "Kill");
  await shows(page, "#processes .badge", "killed");
  await page.getByRole("button", { name: "Close session" }).press("Enter");
  await answer(page, markup, "Close");
  await entry.waitFor({ state: "detached" });

  await page.locator("#entries button", { hasText: "agent" }).click();
  const [terminal] = await Promise.all([page.waitForEvent("popup"), page.getByRole("link", { name: "Open in terminal" }).click()]);
  await shows(terminal, ".xterm-rows", "from2");
});

/**
 * Makes a sandbox for one test, and opens a pane of its page.
 * @param {import("node:test").TestContext} t
 * @param {string} name
 */
async function inSandbox(t, name, pane = "activity") {
  await api("POST", "v1/sandboxes", { name, network: { mode: "none" } });
  const page = await open(t, `sandboxes/${name}/#${pane}`);
  t.after(() => api("POST", `v1/sandboxes/${name}/stop`)); // which ends the requests that a failed test has left
  /** @type {(path: string, body: object) => Promise<any>} */
  const post = (path, body) => api("POST", `sandboxes/${name}/v1/${path}`, body);
  /** @param {string} file */
  const touch = (file) => post("file/write", { file, content: "" });
  /** @param {string} session */
  const choose = async (session) => {
    await page.locator("#entries button", { has: page.getByText(session, { exact: true }) }).click();
    await shows(page, "#detail-name", session);
  };
  return { page, post, touch, choose };
}

test("a sandbox's token sees only its own counts", async (t) => {
  const { id, token } = await api("POST", "v1/sandboxes", { name: "mine" });
  await api("POST", "v1/sandboxes", { name: "theirs" });
  for (const name of ["mine", "theirs", "theirs", "theirs"]) await api("POST", `sandboxes/${name}/v1/bash/exec`, { command: "true" });
  const page = await newPage(t);
  await page.goto(`${proxy}/box/sandboxes/${id}/#activity`);
  await signIn(page, token);
  await shows(page, "#totals", "Sessions1");
  await goToPane(page, "Plugins");
  const bash = page.locator("#plugin-rows > *", { has: page.locator("strong", { hasText: /^bash$/ }) });
  await bash.waitFor();
  assert.deepEqual((await bash.locator(".number").allTextContents()).slice(0, 3), ["1", "1", "0"]);
});

test("a cell, a shell's command and Node show their code and their growing output", async (t) => {
  const { page, post, touch, choose } = await inSandbox(t, "growing");
  /** @type {(name: string) => string} */
  const python = (name) => `import os, time\nfor n in 1, 2:\n    print('step', n)\n    while not os.path.exists(f'${name}{n}'): time.sleep(0.05)\n6 * 7`;
  /** @type {(name: string) => string} */
  const node = (name) => `(async () => { for (const n of [1, 2]) { console.log("step", n); while (!require("fs").existsSync("/workspace/${name}" + n)) await new Promise((go) => setTimeout(go, 50)); } })()`;
  const shell = `for n in 1 2; do echo step $n; until [ -e shell$n ]; do sleep 0.05; done; done # ${"a long comment ".repeat(40)}the end`;
  /** @type {[string, string, string, object][]} */
  const runs = [
    ["cell", python("cell"), "jupyter/execute", { session_id: "cell", code: python("cell"), timeout: 300 }],
    ["shell", shell, "shell/exec", { id: "shell", command: shell }],
    ["node", node("node"), "nodejs/execute", { session_id: "node", stateful: true, code: `await ${node("node")}`, timeout: 300 }],
    ["No session", node("No session"), "nodejs/execute", { code: node("No session"), timeout: 300 }],
  ];
  for (const [name, code, path, body] of runs) {
    const ended = post(path, body);
    await choose(name);
    await shows(page, "#processes li:has(.badge.good) code", code);
    await shows(page, "#stdout", "step 1");
    assert.doesNotMatch(await page.locator("#stdout").innerText(), /step 2/);
    await touch(`${name}1`);
    await shows(page, "#stdout", "step 2");
    assert.doesNotMatch(await page.locator("#activity-pane").innerText(), /__sandhost|builtin/);
    for (const width of [380, 1100]) {
      await page.setViewportSize({ width, height: 700 });
      const whole = await page.locator("#processes code").first().evaluate((text) => text.scrollWidth <= text.clientWidth && text.scrollHeight <= text.clientHeight + 1);
      assert.ok(whole, `the command is cut off at ${width} px`);
    }
    await touch(`${name}2`);
    await ended;
  }
  await choose("cell");
  await page.reload();
  await shows(page, "#stdout", "42");
});

test("a server in the background shows as running, and Kill ends it", async (t) => {
  const { page, post, choose } = await inSandbox(t, "serving");
  const command = "python3 -m http.server --bind 127.0.0.1 &";
  const listens = async () => (await post("bash/exec", { session_id: "probe", command: ": </dev/tcp/127.0.0.1/8000" })).exit_code === 0;
  /** @type {[string, () => Promise<unknown>][]} */
  const starts = [
    ["exec", () => post("bash/exec", { session_id: "exec", command })],
    ["terminal", async () => {
      await post("shell/exec", { id: "terminal", command: "kept=yes" });
      await post("shell/write", { id: "terminal", input: command, press_enter: true });
    }],
  ];
  for (const [name, start] of starts) {
    await start();
    await eventually(listens);
    await shows(page, "#entries button", new RegExp(`^${name}.*http.server.*in the background.*running$`));
    await choose(name);
    await page.getByRole("button", { name: /^Kill .*python/ }).click();
    await answer(page, "Kill", "Kill");
    await shows(page, "#entries button", new RegExp(`^${name}.*idle$`));
    assert.equal(await listens(), false);
  }
  assert.match((await post("shell/exec", { id: "terminal", command: "echo $kept" })).output, /yes/);
});

test("Interrupt ends a cell and keeps its variables", async (t) => {
  const { page, post } = await inSandbox(t, "looping");
  const ended = post("jupyter/execute", { session_id: "loop", code: "x = 41; print('be' + 'gun')\nwhile True: __import__('time').sleep(0.05)", timeout: 300 });
  await shows(page, "#stdout", "begun");
  await page.getByRole("button", { name: /^Interrupt/ }).click();
  await answer(page, "x = 41", "Interrupt");
  assert.equal((await ended).status, "error");
  assert.equal((await post("jupyter/execute", { session_id: "loop", code: "x + 1" })).outputs[0].data["text/plain"], "42");
});

test("Interrupt ends a Node cell, and spares the one that has taken its place", async (t) => {
  const { page, post, touch } = await inSandbox(t, "node-loop");
  /** @param {string} code */
  const run = (code) => post("nodejs/execute", { session_id: "loop", stateful: true, code, timeout: 300 });
  /** @param {string} name */
  const spin = (name) => run(`var x = 41; console.log("in", "${name}"); while (!require("fs").existsSync("/workspace/${name}"));`);
  const first = spin("first");
  await shows(page, "#stdout", "in first");
  await page.getByRole("button", { name: /^Interrupt.*first/ }).click();
  await touch("first");
  await first;
  const second = spin("second");
  await shows(page, "#stdout", "in second");
  const checked = page.waitForResponse((response) => response.url().includes("/output/activity-") && response.status() === 404);
  await answer(page, "x = 41", "Interrupt");
  await checked;
  await touch("second");
  assert.equal((await second).status, "ok");

  const third = spin("third");
  await shows(page, "#stdout", "in third");
  await page.getByRole("button", { name: /^Interrupt.*third/ }).click();
  await answer(page, "x = 41", "Interrupt");
  assert.equal((await third).status, "error");
  assert.equal((await run("x + 1")).outputs[0].data["text/plain"], "42");
});

test("the timeline has results and refusals, and outlasts a stop", async (t) => {
  const { page, post } = await inSandbox(t, "history", "timeline");
  await post("bash/exec", { command: `echo '${markup}'; echo oops >&2; exit 3` });
  await post("bash/exec", { command: "curl -s http://refused.test/" });
  await post("bash/exec", { command: "echo sleep$((1+1)); sleep 999", async_mode: true });
  await shows(page, "#events button", /refused.*refused\.test:80/);
  await page.locator("#events button", { hasText: /running.*sleep 999/ }).click();
  await shows(page, "#event-stdout", "sleep2");

  await api("POST", "v1/sandboxes/history/stop");
  await shows(page, "#events", "stopped by a request");
  await shows(page, "#events button", /killed.*sleep 999/);
  await page.getByLabel("Filter the timeline").fill("OOPS");
  await eventually(async () => (await page.locator("#events li").count()) === 1);
  await page.locator("#events button", { hasText: "exit 3" }).click();
  await shows(page, "#event-stderr", "oops");
  await page.reload();
  await shows(page, "#event-stdout", markup);
  await assertInert(page);
  assert.equal((await api("GET", "v1/sandboxes/history")).status, "stopped");
});
