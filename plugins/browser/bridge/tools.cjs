// The MCP tools whose arguments or results are not those of a route.
"use strict";

const actions = require("./actions.cjs");
const content = require("./content.cjs");
const { withElement } = require("./elements.cjs");

/** @typedef {import("./elements.cjs").Which} Which */

const MAX_LINKS = 2000;

/** @type {import("./main.cjs").Operations} */
const operations = {
  tool_action: (browser, /** @type {{action: object}} */ { action }, call) => actions.operations.action(browser, action, call),
  tool_evaluate: (browser, /** @type {{script: string}} */ { script }, call) => content.operations.evaluate(browser, { expression: script }, call),
  tool_select: (browser, /** @type {Which & {value: string}} */ input) => withElement(browser, input, (target) => target.selectOption(input.value)),
  tool_downloads: async ({ downloads }) => downloads.recent.entries,

  tool_fill: (browser, /** @type {Which & {value: string, clear: boolean}} */ input) =>
    withElement(browser, input, async (target, page) => {
      if (input.clear) return target.fill(input.value);
      await target.press("Control+End");
      return page.keyboard.insertText(input.value);
    }),

  tool_scroll: (browser, /** @type {{amount?: number}} */ { amount }) =>
    browser.act((page) => page.evaluate((by) => {
      const { scrollHeight } = document.documentElement;
      scrollBy({ top: by ?? scrollHeight, behavior: "instant" });
      return { y: scrollY, at_bottom: Math.ceil(scrollY + innerHeight) >= scrollHeight };
    }, amount)),

  async tool_links(browser) {
    const links = await browser.read((page) => page.evaluate((limit) => [...document.links].slice(0, limit).map((link) => ({ text: link.innerText.trim().slice(0, 200), href: link.href })), MAX_LINKS + 1));
    if (links.length > MAX_LINKS) browser.notes.add(`Only the first ${MAX_LINKS} links are listed.`);
    return links.slice(0, MAX_LINKS);
  },

  async tool_screenshot(browser, /** @type {Which & {fullPage?: boolean}} */ input) {
    if (input.selector || input.index !== undefined) return { "image/png": (await withElement(browser, input, (target) => target.screenshot())).toString("base64") };
    const { type, data, width, height, hint } = await browser.read((_, tab) => content.capture(tab, { full_page: input.fullPage }));
    if (hint) browser.notes.add(hint);
    return { [type]: data, width, height };
  },
};

module.exports = { operations };
