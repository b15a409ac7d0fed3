import assert from "node:assert/strict";
import { test } from "node:test";
import { api, assertInert, markup, newPage, open, proxy, shows, signIn } from "./support.js";

/** @type {(page: import("playwright-core").Page, name: string) => import("playwright-core").Locator} */
const rowOf = (page, name) => page.locator("#sandbox-rows tr", { has: page.getByRole("link", { name, exact: true }) });

test("creating, selecting, stopping, waking and deleting a sandbox", async (t) => {
  await api("POST", "v1/bash/exec", { session_id: "in-default", command: "true" });
  const page = await open(t, "#sandboxes");
  await page.getByLabel("Name", { exact: true }).fill(markup);
  await page.keyboard.press("Enter");
  await shows(page, "#sandboxes-error", "must be up to 128 letters");
  await page.getByLabel("Name", { exact: true }).fill("made");
  await page.getByLabel("Template").fill("small");
  await page.getByLabel("Lifetime").fill("3h");
  await page.keyboard.press("Enter");
  const row = rowOf(page, "made");
  // This server does without cgroups, and enforces its limit on memory all the same.
  await row.filter({ hasText: /running.*small.*memory256 MiB(?! not enforced).*allowexample\.com.*in 3 h/ }).waitFor();

  const { id } = await api("GET", "v1/sandboxes/made");
  const token = await page.locator("#created-token").textContent();
  assert.equal((await fetch(`${proxy}/box/v1/sandboxes/${id}`, { headers: { Authorization: `Bearer ${token}` } })).status, 200);
  await api("PATCH", "v1/sandboxes/made", { labels: { [markup]: markup } });
  await shows(page, "#sandbox-rows", `${markup}=${markup}`);
  await assertInert(page);

  await api("POST", "sandboxes/made/v1/bash/exec", { session_id: "in-made", command: "true" });
  await row.getByRole("link").click();
  await shows(page, "#selected", "made");
  await shows(page, "#entries", "in-made");
  assert.equal(await page.locator("#entries", { hasText: "in-default" }).count(), 0);
  const [terminal] = await Promise.all([page.waitForEvent("popup"), page.getByRole("link", { name: "New terminal" }).click()]);
  await shows(terminal, ".xterm-rows", "$");
  await terminal.keyboard.type("echo in $SANDBOX_ID\n");
  await shows(terminal, ".xterm-rows", `in ${id}`);
  await terminal.close();

  await page.getByRole("link", { name: "Sandboxes" }).click();
  await page.getByRole("button", { name: "Stop made" }).click();
  await row.filter({ hasText: "stopped" }).waitFor();
  await page.getByRole("link", { name: "Activity" }).click();
  await page.locator("#stopped").waitFor();
  assert.equal((await api("GET", "v1/sandboxes/made")).status, "stopped", "looking woke it");
  await page.getByRole("button", { name: "Start it" }).click();
  await shows(page, "#entries", "Nothing is running");

  await page.getByRole("link", { name: "Sandboxes" }).click();
  page.once("dialog", (dialog) => dialog.accept());
  await page.getByRole("button", { name: "Delete made" }).click();
  await shows(page, "#selected", "default");
  await rowOf(page, "default").getByRole("link").click();
  await shows(page, "#entries", "in-default");
  assert.deepEqual((await api("GET", "v1/sandboxes")).sandboxes, []);
});

test("a sandbox's own token opens its pages, and shows no other", async (t) => {
  await api("POST", "v1/sandboxes", { name: "neighbour" });
  const { id, token } = await api("POST", "v1/sandboxes", { name: "mine", files: { "mine.txt": "private" } });
  const page = await newPage(t);
  await page.goto(`${proxy}/box/sandboxes/${id}#files`);
  await signIn(page, token);
  await page.locator("#file-rows button", { hasText: "mine.txt" }).click();
  await shows(page, "#preview", "private");
  await page.getByRole("link", { name: "Sandboxes" }).click();
  await shows(page, "#sandboxes-note", "this sandbox alone");
  assert.deepEqual(await page.locator("#sandbox-rows a").allTextContents(), ["mine"]);
  assert.equal(await page.locator("#sandboxes-pane").getByRole("button").count(), 0);
  await page.goto(`${proxy}/box/sandboxes/${id}/terminal`);
  await shows(page, ".xterm-rows", "$");
  await page.keyboard.type("cat mine.txt\n");
  await shows(page, ".xterm-rows", "private");
});
