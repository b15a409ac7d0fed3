import assert from "node:assert/strict";
import { test } from "node:test";
import { newPage, open, proxy, shows, signIn } from "./support.js";

test("a wrong token is refused, and the right one lasts through a reload", async (t) => {
  const page = await newPage(t);
  await page.goto(`${proxy}/box/#activity`);
  await signIn(page, "wrong");
  await shows(page, "#login-error", "missing or wrong");
  await signIn(page);
  await shows(page, "#entries", "Nothing is running");
  await page.reload();
  await shows(page, "#entries", "Nothing is running");
  assert.equal(await page.evaluate(() => localStorage.length + document.cookie.length), 0);
});

test("a hidden tab does not poll, and a lost server is reported", async (t) => {
  const page = await newPage(t);
  await page.clock.install();
  await page.goto(`${proxy}/box/#plugins`);
  await signIn(page);
  await shows(page, "#plugin-rows", "bash");
  await page.evaluate(`
    Object.defineProperty(document, "hidden", { value: true, configurable: true });
    window.polls = 0;
    window.fetch = async () => { window.polls++; throw new Error("unplugged"); };`);
  await page.clock.runFor(10_000);
  assert.equal(await page.evaluate("window.polls"), 0);
  await page.evaluate(`delete document.hidden; document.dispatchEvent(new Event("visibilitychange"))`);
  await shows(page, "#offline", "Cannot reach the server: unplugged");
});

test("every pane fits a narrow window, and follows the colour scheme", async (t) => {
  const page = await open(t, "");
  await page.setViewportSize({ width: 360, height: 700 });
  for (const [pane, ready] of [["Activity", "#totals dd"], ["Sandboxes", "#sandbox-rows tr"], ["Services", "#service-rows tr"], ["Plugins", "#plugin-rows tr"], ["Code", "#language option"], ["Files", "#file-rows li"]]) {
    await page.getByRole("link", { name: pane }).press("Enter");
    await page.locator(ready).first().waitFor({ state: "attached" });
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, pane);
  }
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
});
