// Cookies, saved state, and the browser's own settings.
"use strict";

const fs = require("node:fs/promises");
const { Failure, invalid } = require("./failure.cjs");
const { resolve, saveJSON } = require("./files.cjs");

/** @typedef {Parameters<import("playwright-core").BrowserContext["addCookies"]>[0][number]} Cookie */

const MAX_STATE = 64 << 20;

/**
 * Runs work on the saved state. Playwright opens and closes a tab for that, after which Chromium may show another than the active one.
 * @template T
 * @param {import("./browser.cjs").Browser} browser
 * @param {() => Promise<T>} work
 */
const keepingActiveTab = (browser, work) => browser.read((_, tab) => work().finally(() => browser.activate(tab)));

/**
 * @param {string} file
 * @returns {Promise<any>}
 */
async function readState(file) {
  const text = new TextDecoder().decode(await fs.readFile(file)); // which drops a BOM
  try {
    return JSON.parse(text);
  } catch {
    throw invalid("path", `${file} is not a saved state: it is not JSON`);
  }
}

/** @type {import("./main.cjs").Operations} */
const operations = {
  cookies: ({ context }, /** @type {{urls?: string}} */ { urls = "" }) => context.cookies(urls.split(",").map((url) => url.trim()).filter(Boolean)),

  async set_cookies({ context }, /** @type {{cookies: Cookie[]}} */ { cookies }) {
    const complete = (/** @type {Cookie} */ cookie) => ({ ...(!cookie.url && { path: "/" }), ...Object.fromEntries(Object.entries(cookie).filter(([, value]) => value !== null)) });
    await context.addCookies(/** @type {Cookie[]} */ (cookies.map(complete)));
    return { count: cookies.length };
  },

  clear_cookies: ({ context }) => context.clearCookies(),

  async save_state(browser, /** @type {{path: string}} */ { path }) {
    return { path: await saveJSON(path, await keepingActiveTab(browser, () => browser.context.storageState({ indexedDB: true }))) };
  },

  async load_state(browser, /** @type {{path: string}} */ { path }) {
    const file = resolve(path);
    const info = await fs.stat(file).catch((error) => Promise.reject(error.code === "ENOENT" ? new Failure(404, `${file} does not exist`) : error));
    if (!info.isFile() || info.size > MAX_STATE) throw invalid("path", `${file} is not a file of at most ${MAX_STATE >> 20} MiB`);
    const state = await readState(file);
    if (!Array.isArray(state?.cookies)) throw invalid("path", `${file} is not a saved state: it has no list of cookies`);
    // Playwright clears the cookies first, so a bad one must be found before that.
    await browser.context.addCookies(state.cookies);
    await keepingActiveTab(browser, () => browser.context.setStorageState({ cookies: state.cookies, origins: state.origins ?? [] }));
    return { path: file };
  },

  async info(browser) {
    const { userAgent } = await browser.hub.root.call("Browser.getVersion");
    const { width, height } = browser.options;
    const { cssVisualViewport: page } = await browser.read((_, tab) => tab.session.call("Page.getLayoutMetrics"));
    return { user_agent: userAgent, viewport: { width, height }, page_viewport: { width: Math.round(page.clientWidth), height: Math.round(page.clientHeight) }, base_url: process.env.SANDBOX_BASE_URL };
  },

  async resize(browser, /** @type {{width: number, height: number}} */ { width, height }) {
    Object.assign(browser.options, { width, height });
    await browser.resize();
  },

  reconnect: (browser) => browser.connect(),
};

module.exports = { operations };
