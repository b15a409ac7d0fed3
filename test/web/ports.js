// What a sandbox's page can and cannot do. test/ports starts the servers, which have no token.

import assert from "node:assert/strict";
import { test } from "node:test";
import { newContext } from "./loopback.js";

/** @type {{api: string, a: string, b: string}[]} */
const servers = JSON.parse(process.env.SERVERS ?? "");

/** @type {(page: import("playwright-core").Page | import("playwright-core").Frame) => Promise<unknown>} */
const greeted = (page) => page.waitForFunction(() => document.title === "hello");

for (const { api, a, b } of servers) {
  test(`a page at ${new URL(a).hostname} works, and reaches neither another sandbox nor the API`, async (t) => {
    const context = await newContext(t);
    const [page, other] = [await context.newPage(), await context.newPage()];
    await Promise.all([page.goto(`${a}page`), other.goto(`${b}page`)]);
    await Promise.all([greeted(page), greeted(other)]); // by a script at an absolute path, over a WebSocket
    assert.equal(new URL(page.url()).pathname, "/page");
    assert.equal(await page.evaluate(() => document.cookie), "");

    const sibling = new URL(other.url()).origin;
    const cdp = await context.newCDPSession(page);
    await cdp.send("Network.enable");
    for (const url of [`${sibling}/`, `${api}/v1/bash/exec`]) {
      // The browser hides such a reply from the page, and from all but this event.
      const status = new Promise((resolve) => cdp.once("Network.responseReceivedExtraInfo", (reply) => resolve(reply.statusCode)));
      await page.evaluate((url) => fetch(url, { method: "POST", body: '{"command": "true"}', mode: "no-cors", credentials: "include" }).catch(() => {}).then(() => {}), url);
      assert.equal(await status, 403, url);
    }
    const socket = await page.evaluate((url) => new Promise((resolve) => {
      Object.assign(new WebSocket(url), { onopen: () => resolve("open"), onerror: () => resolve("refused") });
    }), sibling.replace("http", "ws"));
    assert.equal(socket, "refused");

    /** @param {string} src */
    const embed = async (src) => {
      await page.evaluate((src) => new Promise((onload) => document.body.append(Object.assign(document.createElement("iframe"), { src, onload: () => onload(null) }))), src);
      return page.frames().at(-1) ?? assert.fail("there is no frame");
    };
    assert.match(await (await embed(`${sibling}/page`)).content(), /sandhost: /);
    await greeted(await embed(`${b}page`));
  });
}

test("the console starts, opens and stops a service", async (t) => {
  const context = await newContext(t);
  const page = await context.newPage();
  const id = /~([^.]+)--/.exec(servers[0].a)?.[1];
  await page.goto(`${servers[0].api}/sandboxes/${id}/#services`);
  const row = page.locator('#service-rows [data-key="app"]');
  await row.getByRole("button", { name: "Stop" }).click();
  await page.getByRole("dialog", { name: "Stop the service app?" }).getByRole("button", { name: "Stop" }).click();
  await row.getByRole("button", { name: "Start" }).click();
  await row.getByText("running").waitFor();
  const [opened] = await Promise.all([context.waitForEvent("page"), row.getByRole("link", { name: "Open" }).click()]);
  await opened.getByText(`"sandbox":"${id}"`).waitFor();
});
