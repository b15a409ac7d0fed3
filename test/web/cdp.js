// Playwright as a client of a sandbox's CDP URL. test/browser runs this.

import assert from "node:assert/strict";
import { test } from "node:test";
import { chromium } from "playwright-core";

const { CDP_URL: url = "", SITE: site = "" } = process.env;
const timeout = 90_000;

test("two clients share the browser", async () => {
  const first = await chromium.connectOverCDP(url, { timeout });
  const second = await chromium.connectOverCDP(url.replace(/^ws/, "http").replace("/devtools/browser/default", ""), { timeout });
  const shared = await second.contexts()[0].newPage();
  await shared.goto(`${site}/second`, { timeout });
  await shared.close();
  await second.close();

  const page = await first.newPage({ viewport: { width: 500, height: 400 } });
  page.setDefaultTimeout(timeout);
  await page.goto(site);
  assert.equal((await page.screenshot()).readUInt32BE(16), 500);
  assert.equal((await page.evaluate((text) => `${text}\n`, "é".repeat(1 << 20))).length, (1 << 20) + 1);
  page.once("dialog", (dialog) => void dialog.accept("a client"));
  await page.click("#ask");
  assert.equal(await page.evaluate("answer"), "a client");
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#report")]);
  assert.equal(await download.failure(), null);
  await first.close();
});
