// Reading a page: its text, its picture, its console, and the value of a script.
"use strict";

const fs = require("node:fs/promises");
const { Failure } = require("./failure.cjs");
const { saveJSON } = require("./files.cjs");
const { findText, toMarkdown } = require("./inpage.cjs");
const { packagePath } = require("./packages.cjs");

/** @typedef {import("./browser.cjs").Tab} Tab */

const MAX_MATCHES = 500;
/** The most pixels each way in a picture of a whole page. */
const MAX_SIDE = 16384;
const MARKDOWN_LIBRARIES = [
  "@mozilla/readability/Readability.js", "@mozilla/readability/Readability-readerable.js", "turndown/dist/turndown.js", "turndown-plugin-gfm/dist/turndown-plugin-gfm.js",
];

/**
 * Evaluates an expression where the page's scripts can neither see it nor change its globals.
 * @param {Tab} tab
 * @param {string} expression
 */
async function evaluateApart({ id, session }, expression) {
  const { executionContextId: contextId } = await session.call("Page.createIsolatedWorld", { frameId: id, worldName: "sandhost" });
  const { result, exceptionDetails } = await session.call("Runtime.evaluate", { expression, contextId, returnByValue: true });
  if (exceptionDetails) throw new Failure(500, `the page could not be read: ${result.description}`);
  return result.value;
}

/**
 * Takes a picture. Playwright's own way would add styles to the page, and undo a size that a CDP client has set.
 * @param {Tab} tab
 * @param {{format?: string, quality?: number, full_page?: boolean}} options
 */
async function capture({ session, page }, { format = "png", quality = 85, full_page: whole }) {
  let { width, height } = await page.evaluate(() => ({ width: innerWidth, height: innerHeight }));
  let hint = "";
  if (whole) {
    const { cssContentSize: content } = await session.call("Page.getLayoutMetrics");
    if (Math.max(content.width, content.height) > MAX_SIDE) hint = `The picture is cut off at ${MAX_SIDE} pixels.`;
    [width, height] = [content.width, content.height].map((side) => Math.min(Math.ceil(side), MAX_SIDE));
  }
  const type = format === "png" ? "png" : "jpeg";
  /** @type {{data: string}} */
  const { data } = await session.call("Page.captureScreenshot", {
    format: type, ...(type === "jpeg" && { quality }), ...(whole && { clip: { x: 0, y: 0, width, height, scale: 1 }, captureBeyondViewport: true }),
  });
  return { type: `image/${type}`, data, width, height, hint };
}

/** @type {import("./main.cjs").Operations} */
const operations = {
  /** Writes the picture to the call's file, and returns the reply's headers. */
  async screenshot(browser, input, { file }) {
    const { type, data, width, height, hint } = await browser.read((_, tab) => capture(tab, input));
    await fs.writeFile(file, data, "base64");
    const sizes = { "X-Image-Width": width, "X-Image-Height": height, "X-Screen-Width": browser.options.width, "X-Screen-Height": browser.options.height };
    return { "Content-Type": type, "X-Sandhost-Hint": hint, ...Object.fromEntries(Object.entries(sizes).map(([name, size]) => [name, String(size)])) };
  },

  html: (browser, /** @type {{outer?: boolean}} */ { outer }) => browser.read((page) => (outer ? page.content() : page.evaluate(() => document.documentElement.innerHTML))),
  text: (browser) => browser.read((page) => page.evaluate(() => document.body?.innerText ?? document.documentElement.textContent)),

  async markdown(browser) {
    const sources = await Promise.all(MARKDOWN_LIBRARIES.map((name) => fs.readFile(packagePath(name), "utf8")));
    const script = `(() => {${sources.join(";\n")};\nreturn (${toMarkdown})({Readability, isProbablyReaderable, TurndownService, turndownPluginGfm})})()`;
    return browser.read((_, tab) => evaluateApart(tab, script));
  },

  async find_text(browser, /** @type {{keyword: string}} */ { keyword }) {
    const found = await browser.read((page) => page.evaluate(findText, { keyword, limit: MAX_MATCHES }));
    if (found.length === MAX_MATCHES) browser.notes.add(`Only the first ${MAX_MATCHES} matches are listed.`);
    return found;
  },

  /** A function is called, and a promise is awaited. */
  evaluate: (browser, /** @type {{expression: string}} */ { expression }) =>
    browser.act(async (page) => {
      const handle = await page.evaluateHandle(expression);
      return handle.evaluate((value) => (typeof value === "function" ? value() : value)).finally(() => void handle.dispose().catch(() => {}));
    }),

  console: async ({ console: { entries } }, /** @type {{clear?: boolean}} */ { clear }) => (clear ? entries.splice(0) : entries),

  async export_console({ console: log }, /** @type {{save_path: string, clear?: boolean}} */ { save_path: name, clear }) {
    const saved = new Set(log.entries);
    const path = await saveJSON(name, [...saved]);
    if (clear) log.entries = log.entries.filter((entry) => !saved.has(entry));
    return { path, count: saved.size };
  },
};

module.exports = { capture, operations };
