// Going to pages, and tabs.
"use strict";

const { setTimeout: sleep } = require("node:timers/promises");
const { Failure, invalid } = require("./failure.cjs");

/** @typedef {import("./browser.cjs").Browser} Browser */
/** @typedef {import("playwright-core").Page} Page */
/** @typedef {"load" | "domcontentloaded" | "networkidle" | "commit"} Moment */

const SPINNING_MS = 2000;

/**
 * Completes an address as an address bar would, and refuses one that may not be opened.
 * @param {Browser} browser
 * @param {string} typed
 */
function addressOf(browser, typed) {
  let text = typed.trim();
  if (text.startsWith("/")) text = `file://${text}`;
  else if (/^(([\w-]+\.)*localhost|[\d.]+|\[.*\]|[\w.-]+(?=:\d))(:\d+)?([/?#]|$)/i.test(text)) text = `http://${text}`;
  else if (!URL.canParse(text)) text = `https://${text}`;
  if (!URL.canParse(text)) throw invalid("url", `${JSON.stringify(typed.slice(0, 200))} is not a URL`);
  const url = new URL(text);
  if (url.protocol === "javascript:") throw invalid("url", "a script is run by /v1/browser/page/evaluate");
  if (browser.network.isBlocked(url.href)) throw new Failure(403, `${url.href.slice(0, 200)} is blocked by url_blocklist; POST /v1/browser/restart changes that`);
  return url.href;
}

/**
 * @param {Page} page
 * @param {import("playwright-core").Response | null} response
 */
const arrival = async (page, response) => ({ url: page.url(), title: await page.title(), status: response?.status() ?? null });

/**
 * A page whose script never ends could not be left.
 * @param {import("./browser.cjs").Tab} tab
 */
async function stopSpinning({ session }) {
  const timer = setTimeout(() => session.call("Runtime.terminateExecution").catch(() => {}), SPINNING_MS); // the tab has closed
  // A page that is still being fetched does not answer either, so the wait has an end.
  await Promise.race([session.call("Runtime.evaluate", { expression: "0" }).catch(() => {}), sleep(2 * SPINNING_MS)]);
  clearTimeout(timer);
}

/**
 * @param {Browser} browser
 * @param {{url: string, wait_until?: Moment, timeout?: number}} input
 */
function navigate(browser, { url, wait_until: waitUntil = "load", timeout: seconds }) {
  const address = addressOf(browser, url);
  const timeout = seconds ? seconds * 1000 : browser.options.timeout;
  return browser.act(async (page, tab) => {
    await stopSpinning(tab);
    try {
      const response = await page.goto(address, { waitUntil, timeout });
      // The gateway gives its reason in the status line.
      if (response?.statusText().startsWith("Sandhost: ")) browser.notes.add(`That page is from the sandbox's gateway, not from the site. ${response.statusText()}`);
      return await arrival(page, response);
    } catch (error) {
      const { message } = /** @type {Error} */ (error);
      if (message.includes("Download is starting")) {
        browser.notes.add(`That URL is a download, which goes to ${browser.downloads.folder}. To get its path, wait with the type "download".`);
        return arrival(page, null);
      }
      if (/net::ERR_(?!ABORTED)/.test(message)) {
        // Chromium goes on to its error page, which would interrupt the next navigation.
        await page.waitForURL((shown) => shown.protocol === "chrome-error:", { timeout: 2000 }).catch(() => {});
      }
      if (/ERR_(TUNNEL|NAME_NOT|HTTP_RESPONSE_CODE)/.test(message)) browser.notes.add("If the sandbox's network rules refused that, GET /v1/network/refusals says why.");
      if (message.includes("ERR_CERT_AUTHORITY_INVALID")) browser.notes.add("If that host got a secret header after the browser started, POST /v1/browser/restart.");
      throw error;
    }
  }, timeout);
}

/**
 * @param {Browser} browser
 * @param {"goBack" | "goForward" | "reload"} way
 */
const travel = (browser, way) => browser.act(async (page) => arrival(page, await page[way]()));

/**
 * @param {Browser} browser
 * @param {number} index
 */
async function tabAt(browser, index) {
  await browser.current();
  const tab = browser.tabs[index];
  if (!tab) throw new Failure(404, `there is no tab ${index}; the indexes are 0 to ${browser.tabs.length - 1}`);
  return tab;
}

/** @type {import("./main.cjs").Operations} */
const operations = {
  navigate: async (browser, input) => navigate(browser, input),
  back: (browser) => travel(browser, "goBack"),
  forward: (browser) => travel(browser, "goForward"),
  reload: (browser) => travel(browser, "reload"),

  async tabs(browser) {
    await browser.current();
    return browser.describeTabs();
  },

  async open_tab(browser, /** @type {{url?: string}} */ { url }) {
    const address = url && addressOf(browser, url);
    const tab = await browser.open();
    const arrived = address ? await navigate(browser, { url: address }) : await arrival(tab.page, null);
    return { index: browser.tabs.indexOf(tab), ...arrived };
  },

  async close_tab(browser, /** @type {{index?: number}} */ { index }) {
    const tab = index === undefined ? await browser.current() : await tabAt(browser, index);
    if (browser.tabs.length === 1) {
      await browser.open();
      browser.notes.add("That was the last tab, so a blank one was opened.");
    }
    await tab.page.close();
    await browser.activate(await browser.current());
  },

  async activate_tab(browser, /** @type {{index: number}} */ { index }) {
    await browser.activate(await tabAt(browser, index));
    return (await browser.describeTabs())[index];
  },
};

module.exports = { addressOf, navigate, operations };
