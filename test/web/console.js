import assert from "node:assert/strict";
import { test } from "node:test";
import { goToPane, newPage, open, proxy, shows, signIn } from "./support.js";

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

test("each view has an address, and the default sandbox's are one click from the list", async (t) => {
  const page = await open(t, "");
  await shows(page, "#sandbox-rows", "default");
  await goToPane(page, "Services");
  await page.locator("#services-pane").waitFor();
  await page.reload();
  await page.locator("#service-rows tr").first().waitFor();
  await shows(page, "#heading h1", "default");
  await page.goBack();
  await page.locator("#sandboxes-pane").waitFor();
  await page.keyboard.press("/");
  await page.keyboard.insertText("no such");
  await shows(page, "#sandbox-rows", 'No sandbox matches "no such"');
  assert.equal(page.url(), `${proxy}/box/#sandboxes?q=no+such`);
  await page.goBack();
  await shows(page, "#sandbox-rows th", "default");
  assert.equal(await page.getByLabel("Search the sandboxes").inputValue(), "");
});

/** Runs in the page. Returns the texts that leave their cell or their link, and the links of the side bar that touch. */
function findCrowded() {
  const crowded = [...document.querySelectorAll("#side a, .list :is(th, td)")].filter((each) => each.scrollWidth > each.clientWidth + 1);
  const links = [...document.querySelectorAll("#side nav a")];
  const touching = links.slice(1).filter((link, i) => {
    const [before, own] = [links[i].getBoundingClientRect(), link.getBoundingClientRect()];
    return own.width > 0 && before.top === own.top && own.left - before.right < 4;
  });
  return [...crowded, ...touching].map((each) => each.textContent);
}

test("every pane fits a phone and a desktop, and follows the colour scheme", async (t) => {
  const page = await open(t, "");
  await page.locator("#sandbox-links a").first().waitFor();
  for (const link of await page.locator("#server-nav a, #sandbox-links a").all()) {
    const pane = `${await link.getAttribute("href")}-pane`;
    await link.press("Enter");
    await page.locator(`${pane}:visible, #unavailable:visible`).waitFor();
    if (await page.locator(`${pane} .list`).count()) await page.locator(`${pane} tbody tr`).first().waitFor();
    for (const width of [360, 900, 1440]) {
      await page.setViewportSize({ width, height: 700 });
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width, pane);
      assert.deepEqual(await page.evaluate(findCrowded), [], `${pane} at ${width}`);
    }
  }
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
});
