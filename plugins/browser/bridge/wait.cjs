// /v1/browser/page/wait. A client can ask for a wait only after the click that it is about,
// so a download, request or response also counts if it has begun since the last action.
"use strict";

const { on } = require("node:events");
const fs = require("node:fs/promises");
const { setTimeout: sleep } = require("node:timers/promises");
const { Failure, invalid } = require("./failure.cjs");
const { save } = require("./files.cjs");

/** @typedef {import("./browser.cjs").Browser} Browser */
/** @typedef {import("./downloads.cjs").Download} Download */
/** @typedef {import("./network.cjs").Exchange} Exchange */

/**
 * @typedef {object} Wait
 * @property {string} type
 * @property {number} timeout In seconds.
 * @property {string} [selector]
 * @property {any} [state]
 * @property {string} [url]
 * @property {string} [url_pattern]
 * @property {string} [save_path]
 * @property {string} [expression]
 * @property {number} [polling] In milliseconds.
 */

const POLLING_MS = 100;

/**
 * The downloads that a wait has returned.
 * @type {WeakSet<Download>}
 */
const claimed = new WeakSet();

/**
 * Returns the test that a URL has a text in it or, if that has a "*", that all of the URL matches.
 * @param {string} pattern
 * @returns {(url: string) => boolean}
 */
function matcher(pattern) {
  if (!pattern.includes("*")) return (url) => url.includes(pattern);
  const whole = new RegExp(`^${pattern.replace(/[\\^$.+?()[\]{}|]/g, "\\$&").replace(/\*+/g, ".*")}$`, "s");
  return (url) => whole.test(url);
}

/** @type {(wait: Wait, ...fields: ("selector" | "url" | "url_pattern" | "expression")[]) => string} */
function required(wait, ...fields) {
  const value = fields.map((field) => wait[field]).find(Boolean);
  if (!value) throw invalid(fields[0], `is required to wait for the type ${wait.type}`);
  return value;
}

/**
 * Returns the first entry since the last action that fits: one of the past, or one that an event brings.
 * @template {{timestamp: number}} T
 * @param {Browser} browser
 * @param {{past: T[], emitter: import("node:events").EventEmitter, event: string, fits: (entry: T) => boolean}} source
 * @param {Wait} wait
 * @param {AbortSignal} gone
 * @returns {Promise<T>}
 */
async function awaitEntry({ lastAction }, { past, emitter, event, fits }, { type, timeout }, gone) {
  const found = past.find((entry) => entry.timestamp >= lastAction / 1000 && fits(entry));
  if (found) return found;
  const stop = new AbortController();
  const timer = setTimeout(() => stop.abort(), timeout * 1000);
  gone.addEventListener("abort", () => stop.abort());
  try {
    for await (const [entry] of on(emitter, event, { signal: stop.signal })) if (fits(entry)) return entry;
  } catch {
    // The time is up.
  } finally {
    clearTimeout(timer);
  }
  throw new Failure(504, `no such ${type} came within ${timeout} s`);
}

/** @type {(browser: Browser, wait: Wait, gone: AbortSignal) => Promise<Exchange>} */
function awaitExchange(browser, wait, gone) {
  const matches = matcher(required(wait, "url_pattern", "url"));
  const fits = (/** @type {Exchange} */ { url, status }) => matches(url) && (wait.type === "request" || status !== null);
  return awaitEntry(browser, { past: browser.network.log.entries, emitter: browser.network, event: wait.type, fits }, wait, gone);
}

/** @type {(browser: Browser, wait: Wait, gone: AbortSignal) => Promise<Download>} */
async function awaitDownload(browser, wait, gone) {
  const fits = (/** @type {Download} */ download) => download.state !== "in_progress" && !claimed.has(download) && Boolean(claimed.add(download));
  const download = await awaitEntry(browser, { past: browser.downloads.recent.entries, emitter: browser.downloads, event: "ended", fits }, wait, gone);
  const { path } = download;
  if (!path) throw new Failure(502, `the download of ${download.suggested_filename} failed: ${download.error}`);
  return wait.save_path ? { ...download, path: await save(wait.save_path, (temporary) => fs.copyFile(path, temporary)) } : download;
}

/**
 * The waits for something in the page.
 * @type {Record<string, (page: import("playwright-core").Page, wait: Wait, timeout: number) => Promise<unknown>>}
 */
const IN_PAGE = {
  selector: (page, wait, timeout) => page.locator(required(wait, "selector")).first().waitFor({ state: wait.state, timeout }),
  load: (page, { state }, timeout) => page.waitForLoadState(state, { timeout }),
  network_idle: (page, _, timeout) => page.waitForLoadState("networkidle", { timeout }),
  url(page, wait, timeout) {
    const matches = matcher(required(wait, "url", "url_pattern"));
    return page.waitForURL(({ href }) => matches(href), { timeout });
  },
  async function(page, wait, timeout) {
    const source = required(wait, "expression").trim().replace(/;$/, "");
    const handle = await page.waitForFunction(`(value => typeof value === "function" ? value() : value)(${source}\n)`, undefined, { polling: wait.polling || POLLING_MS, timeout });
    await handle.dispose();
  },
};

/** @type {import("./main.cjs").Operations} */
const operations = {
  async wait(browser, /** @type {Wait} */ wait, { signal }) {
    const milliseconds = Math.max(wait.timeout * 1000, 1); // to Playwright, 0 is for ever
    switch (wait.type) {
      case "timeout":
        return sleep(milliseconds, undefined, { signal });
      case "download":
        return awaitDownload(browser, wait, signal);
      case "request":
      case "response":
        return awaitExchange(browser, wait, signal);
      default: {
        // A person may be answering a dialog, which is perhaps what the client waits for.
        const { page } = await browser.current();
        await IN_PAGE[wait.type](page, wait, milliseconds);
        return { url: page.url() };
      }
    }
  },
};

module.exports = { operations };
