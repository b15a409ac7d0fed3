// A browser for the pages of sandboxes, in which no name but those of loopback resolves.

import { after } from "node:test";
import { chromium } from "playwright-core";

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ["--disable-gpu", "--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
after(() => browser.close());

/** @param {import("node:test").TestContext} t */
export async function newContext(t) {
  const context = await browser.newContext({ viewport: { width: 1100, height: 700 } });
  context.setDefaultTimeout(180_000);
  t.after(() => context.close());
  return context;
}
