// What an operator, a team and a sandbox's holder do with sandboxes, snapshots, held commands and keys.

import assert from "node:assert/strict";
import { test } from "node:test";
import { answer, api, assertInert, button, eventually, goToPane, markup, newPage, open, pressTwice, proxy, shows, signIn, token as operator } from "./support.js";

/** @typedef {import("playwright-core").Page} Page */

/** @type {(page: Page, name: string) => import("playwright-core").Locator} */
const rowOf = (page, name) => page.locator("#sandbox-rows tr", { has: page.getByRole("link", { name, exact: true }) });

/** @type {(page: Page, name: string, status: string) => Promise<void>} */
const hasStatus = (page, name, status) => rowOf(page, name).locator(".status", { hasText: status }).waitFor();

/** @type {(page: Page, name: string, choice: string) => Promise<void>} */
async function choose(page, name, choice) {
  await button(page, `More actions for ${name}`).click();
  await page.getByRole("menuitem", { name: choice }).click();
}

/** @type {(page: Page, label: string) => import("playwright-core").Locator} */
const asked = (page, label) => page.locator("dialog[open]").getByLabel(label);

/** @type {(sandbox: string, command: string) => Promise<any>} */
const run = (sandbox, command) => api("POST", `sandboxes/${sandbox}/v1/bash/exec`, { command });

const ids = async () => (await api("GET", "v1/sandboxes")).sandboxes.map((/** @type {{id: string}} */ box) => box.id);

/** @type {(url: string, token: string) => Promise<number>} */
const statusWith = async (url, token) => (await fetch(url, { headers: { Authorization: `Bearer ${token}` } })).status;

test("a double click makes one sandbox, whose token stays until it is dismissed, and whose URL has the proxy's prefix", async (t) => {
  await api("POST", "v1/sandboxes", { name: "other" });
  const before = await ids();
  const page = await open(t, "");
  await button(page, "New sandbox").dblclick();
  await asked(page, "Name").fill(markup);
  await page.keyboard.press("Enter");
  await shows(page, "dialog[open] [role=alert]", "must be up to 128 letters");
  await asked(page, "Name").fill("");
  await asked(page, "Template").selectOption("small");
  await asked(page, "Lifetime").fill("3h");
  await pressTwice(page, "Create", "v1/sandboxes");
  const token = await page.locator(".secret-value").innerText();
  const url = await page.locator(".secret-url").innerText();
  const [id] = (await ids()).filter((/** @type {string} */ each) => !before.includes(each));
  assert.equal(url, `${proxy}/box/sandboxes/${id}`);
  assert.equal(await statusWith(`${url}/v1/sandbox`, token), 200);
  await rowOf(page, id).filter({ hasText: /small.*running3 h left.*of 256 MiB/ }).waitFor();

  await choose(page, "other", "Delete");
  await answer(page, "Delete the sandbox other?", "Cancel");
  await choose(page, "other", "Delete");
  await answer(page, "Delete the sandbox other?", "Delete");
  await rowOf(page, "other").waitFor({ state: "detached" });
  assert.equal((await ids()).length, before.length);

  await api("PATCH", `v1/sandboxes/${id}`, { labels: { [markup]: markup } });
  await shows(page, "#sandbox-rows", `${markup}=${markup}`);
  await assertInert(page);
  await rowOf(page, id).getByRole("link").click();
  await shows(page, "#heading", id);
  await goToPane(page, "Details");
  // This server does without cgroups, and enforces its limit on memory all the same.
  await shows(page, "#overview-limits", /256 MiB(?!not enforced).*allow.*example\.com/);
  await assertInert(page);
  await page.reload();
  await shows(page, ".secret-value", token);
  await page.getByRole("button", { name: /^Dismiss: Created/ }).click();
  await page.reload();
  await shows(page, "#heading", id);
  assert.equal(await page.locator(".secret").count(), 0);

  await choose(page, id, "Delete");
  await answer(page, id, "Delete");
  await rowOf(page, "default").waitFor();
  await page.goBack();
  await shows(page, "#unavailable", `There is no sandbox "${id}"`);
});

test("a stop asks, says stopping to every viewer while its hook runs, and ends in a Start button", async (t) => {
  await api("POST", "v1/sandboxes", { name: "slow" });
  await api("POST", "sandboxes/slow/v1/sandbox/hooks", { name: "wait", command: "while kill -0 $(cat /workspace/pid); do sleep 0.2; done", timeout: 300 });
  // The hook ends when this command does, which the console's own routes can kill without waking anything.
  await api("POST", "sandboxes/slow/v1/bash/exec", { command: "echo $$ >pid; exec sleep 600", async_mode: true, session_id: "gate" });
  await eventually(async () => (await run("slow", "cat pid")).stdout);
  const page = await open(t, "");
  await button(page, "Stop slow").click();
  await answer(page, "Stop the sandbox slow?", "Stop");
  await hasStatus(page, "slow", "stopping");
  await eventually(async () => (await api("GET", "v1/sandboxes/slow")).stopping);
  await page.reload();
  await hasStatus(page, "slow", "stopping");
  const { entries } = await api("GET", "sandboxes/slow/v1/console/activity");
  await api("DELETE", `sandboxes/slow/v1/console/sessions/${entries.find((/** @type {any} */ entry) => entry.session?.name === "gate").id}`);
  await hasStatus(page, "slow", "stopped");

  await rowOf(page, "slow").getByRole("link").click();
  await shows(page, "#unavailable", "This sandbox is stopped");
  assert.equal((await api("GET", "v1/sandboxes/slow")).status, "stopped", "looking woke it");
  await page.goBack();
  await button(page, "Start slow").click();
  await hasStatus(page, "slow", "running");
  await api("DELETE", "sandboxes/slow/v1/sandbox/hooks/wait");
});

test("the list shows what each sandbox runs and uses, and a long command can be read whole", async (t) => {
  await api("POST", "v1/sandboxes", { name: "worker" });
  const command = `sleep 600 # ${"a long remark ".repeat(20)}${markup}\necho the last line`;
  await api("POST", "sandboxes/worker/v1/bash/exec", { command, async_mode: true });
  const page = await open(t, "#sandboxes?status=busy&q=worker");
  await rowOf(page, "worker").filter({ hasText: /sleep 600.*\d+%.*\d [KM]iB/s }).waitFor();
  await page.setViewportSize({ width: 360, height: 700 });
  await button(page, "Show all").press("Enter");
  await shows(page, "#sandbox-rows code", "the last line");
  assert.equal(await page.locator("#sandbox-rows code").innerText(), command);
  assert.ok(await page.locator("#sandbox-rows code").evaluate((code) => code.getBoundingClientRect().right <= innerWidth));
  await assertInert(page);
});

test("pause, resume, snapshot, fork and roll back", async (t) => {
  await api("POST", "v1/sandboxes", { name: "source", files: { note: "first" } });
  const page = await open(t, "");
  await button(page, "More actions for source").press("Enter");
  await page.keyboard.press("Enter");
  await answer(page, "Pause the sandbox source?", "Pause");
  await hasStatus(page, "source", "paused");
  await button(page, "Resume source").click();
  await hasStatus(page, "source", "running");

  const count = (await ids()).length;
  await choose(page, "source", "Fork");
  await pressTwice(page, "Fork", "fork");
  const fork = (await page.locator(".secret-url").innerText()).split("/").at(-1) ?? "";
  assert.equal((await run(fork, "cat note")).stdout, "first");
  await choose(page, "source", "Take a snapshot");
  await pressTwice(page, "Take it", "snapshot");
  await page.locator("#problems").getByRole("link").click();
  await shows(page, "#snapshot-rows", "source");
  const { snapshots } = await api("GET", "v1/snapshots");
  assert.deepEqual([snapshots.length, (await ids()).length], [1, count + 1]);

  const [{ id }] = snapshots;
  await run("source", "echo second >note");
  await button(page, `Roll back to ${id}`).click();
  await answer(page, `Roll the sandbox source back to ${id}?`, "Roll back");
  await shows(page, "#problems", "Rolled source back");
  assert.equal((await run("source", "cat note")).stdout, "first");
  await button(page, `New sandbox from ${id}`).click();
  await asked(page, "Name").fill("copy");
  await page.keyboard.press("Enter");
  await shows(page, "#secrets", "Created the sandbox copy");
  assert.equal(await page.locator(".secret").count(), 2);
  assert.equal((await run("copy", "cat note")).stdout, "first");

  await api("DELETE", "v1/sandboxes/source");
  await shows(page, "#snapshot-rows", "deleted");
  await button(page, `Delete ${id}`).click();
  await api("DELETE", `v1/snapshots/${id}`);
  await answer(page, `Delete the snapshot ${id}?`, "Delete");
  await shows(page, "#problems", `Could not delete the snapshot ${id}: there is no snapshot`);
});

test("a held command is approved or denied, and a double click approves only one", async (t) => {
  await api("POST", "v1/sandboxes", { name: "shipper" });
  const first = run("shipper", "echo deploy one");
  const page = await open(t, "#sandboxes?status=busy&q=shipper");
  await shows(page, "#sandbox-rows", /echo deploy one.*held for/);
  await page.getByRole("link", { name: "1 waiting for approval" }).click();
  await shows(page, "#hold-list", /shipper.*echo deploy one/);
  const body = JSON.stringify({ command: `echo deploy '${markup}' \u202e`, env: { WHERE: "production" } });
  const second = fetch(`${proxy}/box/sandboxes/shipper/v1/bash/exec`, { method: "POST", headers: { Authorization: `Bearer ${operator}` }, body });
  await shows(page, "#hold-list", /\\u\{202e\}.*WHERE.*production/);
  await assertInert(page);

  await button(page, "Approve the request in shipper").first().dblclick();
  assert.equal((await first).stdout, "deploy one\n");
  await shows(page, "#hold-list li:first-child", "approved");
  await button(page, "Deny the request in shipper").click();
  await asked(page, "Reason").fill("not on a Friday");
  await answer(page, "Deny the request in shipper?", "Deny");
  assert.match((await (await second).json()).message, /rejected by an operator: not on a Friday/);
  await page.goto(`${proxy}/box/sandboxes/shipper/#timeline`);
  await shows(page, "#events button", /approved.*echo deploy one/);
  await page.locator("#events button", { hasText: "denied" }).click();
  await shows(page, "#event-stderr", "not on a Friday");
});

test("a key is made once, shows its team only its own, and is revoked", async (t) => {
  const page = await open(t, "#teams");
  await button(page, "New key for red").click();
  await asked(page, "Name").fill("ci");
  await pressTwice(page, "Create", "v1/keys");
  const key = await page.locator(".secret-value").innerText();
  const { keys } = await api("GET", "v1/keys");
  assert.equal(keys.length, 1);

  await api("POST", "v1/sandboxes", { name: "operators" });
  await api("POST", "v1/sandboxes", { name: "reds", team: "red" });
  await api("POST", "v1/sandboxes", { name: "reds-too", team: "red" });
  const team = await newPage(t);
  await team.goto(`${proxy}/box/#holds`);
  await signIn(team, key);
  await rowOf(team, "reds").waitFor();
  assert.equal(await rowOf(team, "operators").count(), 0);
  assert.equal(await team.getByRole("link", { name: "Approvals" }).count(), 0);
  await button(team, "New sandbox").click();
  await answer(team, "New sandbox", "Create");
  await shows(team, "dialog[open] [role=alert]", "max_sandboxes");
  await team.keyboard.press("Escape");
  await goToPane(team, "Activity");
  await shows(team, "#unavailable", "no default sandbox yet");
  assert.equal((await api("GET", "v1/console/fleet?q=red")).sandboxes.some((/** @type {{is_default?: boolean}} */ box) => box.is_default), false);
  await goToPane(team, "Teams");
  await shows(team, "#team-rows", "2 of 2");
  assert.equal(await team.locator("#teams-pane").getByRole("button").count(), 0);

  await button(page, "Revoke ci").click();
  await answer(page, `Revoke the key ci (${keys[0].id}) of the team red?`, "Revoke");
  await shows(page, "#key-rows", "There are no keys");
  await shows(team, "#login-error", "Refused");
});

test("a sandbox's token at / leads to its console, serves its name and its id, and signs out", async (t) => {
  await api("POST", "v1/sandboxes", { name: "neighbour" });
  const { id, token } = await api("POST", "v1/sandboxes", { name: "mine", files: { "mine.txt": "private" } });
  const page = await newPage(t);
  await page.goto(`${proxy}/box/`);
  await signIn(page, token);
  await shows(page, "#heading h1", "mine");
  assert.equal(page.url(), `${proxy}/box/sandboxes/${id}/#activity`);
  assert.equal(await page.locator("#server-nav a, #heading button").count(), 0);

  await page.goto(`${proxy}/box/sandboxes/mine#files`);
  await shows(page, "#file-rows", "mine.txt");
  await page.goto(`${proxy}/box/sandboxes/neighbour/`);
  await shows(page, "#login-error", `good only for the sandbox ${id}`);
  await page.getByRole("link", { name: "Open the sandbox of that token" }).click();
  const [terminal] = await Promise.all([page.waitForEvent("popup"), page.getByRole("link", { name: "New terminal" }).click()]);
  await shows(terminal, ".xterm-rows", "$");
  await terminal.keyboard.type("cat mine.txt\n");
  await shows(terminal, ".xterm-rows", "private");

  await button(page, "Sign out").click();
  for (const tab of [page, terminal]) {
    await tab.locator("#login[open]").waitFor();
    assert.ok(!(await tab.evaluate(() => JSON.stringify(sessionStorage))).includes(token));
  }
  await signIn(page);
  await goToPane(page, "Sandboxes");
  await rowOf(page, "neighbour").waitFor();
});
