// Replica 0 has the sandboxes seed-0-00000 to seed-0-09999, and replica 1 is down.

import assert from "node:assert/strict";
import { test } from "node:test";
import { answer, goToPane, open, proxy, shows } from "./support.js";

test("every one of 10,000 sandboxes is reached by paging and by search, at an address of its own", async (t) => {
  const page = await open(t, "");
  /** @type {(range: string, name: string) => Promise<unknown>} */
  const lists = (range, name) => Promise.all([shows(page, "#sandboxes-pager", range), shows(page, "#sandbox-rows", name)]);
  /** @param {string} name */
  const turn = (name) => page.getByRole("link", { name, exact: true }).press("Enter");
  await lists("1–50 of 10,000", "seed-0-09999");
  await turn("Next");
  await lists("51–100 of 10,000", "seed-0-09949");
  await page.keyboard.press("Enter");
  await lists("101–150 of 10,000", "seed-0-09899");
  await turn("Last");
  await shows(page, "#sandbox-filters", /All10,001.*Running1.*Stopped10,000/);
  await lists("9,951–10,000 of 10,000", "seed-0-00000");

  await page.getByLabel("Search the sandboxes").fill("group=7");
  await lists("1–50 of 1,000", "seed-0-09997");
  await turn("Next");
  await lists("51–100 of 1,000", "seed-0-09497");
  await page.reload();
  await lists("51–100 of 1,000", "seed-0-09497");
  assert.equal(await page.getByLabel("Search the sandboxes").inputValue(), "group=7");
  await page.getByRole("link", { name: "seed-0-09497" }).click();
  await shows(page, "#heading h1", "seed-0-09497");
  await page.goBack();
  await lists("51–100 of 1,000", "seed-0-09497");
  await turn("Previous");
  await lists("1–50 of 1,000", "seed-0-09997");

  await page.goto(`${proxy}/box/#sandboxes?page=nonsense`);
  await shows(page, "#sandbox-rows", "This address is not valid");
  await turn("Show all");
  await lists("1–50 of 10,000", "seed-0-09999");
});

test("each view says that a replica is down", async (t) => {
  const page = await open(t, "");
  await shows(page, "#sandboxes-unreachable", "Replica 1 does not answer");
  await goToPane(page, "Approvals");
  await shows(page, "#holds-unreachable", "Replica 1 does not answer");
  await goToPane(page, "Snapshots");
  await shows(page, "#snapshots-unreachable", "Replica 1 does not answer");
  await goToPane(page, "Images");
  await page.getByRole("link", { name: "Replica 1" }).click();
  await shows(page, "#offline", /replica 1/i);
  await page.goto(`${proxy}/box/sandboxes/sb-1-aaaaaaaaaaaaaaaa/`);
  await shows(page, "#offline", /replica 1/i);
});

test("the buttons of a replica's default sandbox name that replica's, whichever replica a request reaches", async (t) => {
  const page = await open(t, "");
  await page.locator("#sandbox-rows").getByRole("link", { name: "default" }).click();
  await page.locator("#heading").getByRole("button", { name: "Stop sandbox" }).click();
  const [request] = await Promise.all([page.waitForRequest("**/stop"), answer(page, "Stop the sandbox default on replica 0?", "Stop")]);
  assert.equal(request.url(), `${proxy}/box/v1/sandboxes/sb-0-default/stop`);
  await shows(page, "#heading .badge", "stopped");
});
