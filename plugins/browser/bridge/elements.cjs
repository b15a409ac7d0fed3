// Finding a page's elements, by selector or by their index in its list, and acting on them.
"use strict";

const fs = require("node:fs/promises");
const { clickAt, moveTo } = require("./actions.cjs");
const { Failure, invalid } = require("./failure.cjs");
const { resolve } = require("./files.cjs");
const { describeElements, interactiveElements } = require("./inpage.cjs");

/** @typedef {import("./browser.cjs").Browser} Browser */
/** @typedef {import("playwright-core").Page} Page */
/** @typedef {import("playwright-core").ElementHandle | import("playwright-core").Locator} Target */
/** @typedef {{selector?: string, index?: number}} Which */
/** @typedef {{list: import("playwright-core").JSHandle<Element[]>, count: number}[]} Listing One part for each frame. */

const MAX_ELEMENTS = 2000;

/**
 * The last list of each page's elements. An index keeps naming the same element until the tab loads another page.
 * @type {WeakMap<Page, Listing>}
 */
const listings = new WeakMap();

/** @param {Page} page */
async function listElements(page) {
  for (const { list } of listings.get(page) ?? []) list.dispose().catch(() => {}); // its document has gone
  /** @type {Listing} */
  const listing = [];
  /** @type {(ReturnType<typeof describeElements>[number] & {index: number})[]} */
  const described = [];
  for (const frame of page.frames()) {
    // A frame that is hidden or has not loaded has nothing to click, and might never answer.
    const box = frame.parentFrame() ? await frame.frameElement().then((element) => element.boundingBox(), () => null) : { x: 0, y: 0 };
    if (!box || !frame.url()) continue;
    const list = await frame.evaluateHandle(interactiveElements, MAX_ELEMENTS - described.length);
    const elements = await list.evaluate(describeElements, { x: box.x, y: box.y });
    listing.push({ list, count: elements.length });
    for (const element of elements) described.push({ index: described.length, ...element });
  }
  listings.set(page, listing);
  return described;
}

/**
 * @param {Page} page
 * @param {number} index
 */
async function elementAt(page, index) {
  if (!listings.has(page)) await listElements(page);
  const isCurrent = await listings.get(page)?.[0].list.evaluate(() => true).catch(() => false);
  if (!isCurrent) throw new Failure(409, `the tab has loaded a page since its elements were listed, so ${index} could now be another element; list them again`);
  let rest = index;
  for (const { list, count } of listings.get(page) ?? []) {
    if (rest < count) return list.evaluateHandle((elements, i) => elements[i], rest);
    rest -= count;
  }
  throw new Failure(404, `there is no element ${index}; the page's list has ${index - rest}`);
}

/**
 * Runs work on the first element that a request names.
 * @template T
 * @param {Browser} browser
 * @param {Which} which
 * @param {(target: Target, page: Page) => Promise<T>} work
 */
function withElement(browser, { selector, index }, work) {
  return browser.act(async (page) => {
    if (selector) {
      const all = page.locator(selector);
      const visible = all.filter({ visible: true });
      try {
        return await work(((await visible.count()) > 0 ? visible : all).first(), page);
      } catch (error) {
        if (error instanceof browser.playwright.errors.TimeoutError && (await all.count()) === 0) {
          throw new Failure(404, `no element matched ${JSON.stringify(selector.slice(0, 200))} within ${browser.options.timeout / 1000} s`);
        }
        throw error;
      }
    }
    if (index === undefined) throw invalid("selector", "is required, unless the element is named in another way");
    const element = await elementAt(page, index);
    return work(element, page).finally(() => void element.dispose().catch(() => {}));
  });
}

/**
 * Gives any field of a form its value.
 * @param {Target} target
 * @param {unknown} value
 */
async function setField(target, value) {
  const type = await /** @type {import("playwright-core").Locator} */ (target).evaluate((element) => /** @type {HTMLInputElement} */ (element).type);
  if (type === "checkbox" || type === "radio") await target.setChecked(!/^(false|0|off|no|)$/i.test(String(value)));
  else if (type?.startsWith("select")) await target.selectOption([value].flat().map(String));
  else await target.fill(String(value));
}

/** @typedef {Which & {x?: number, y?: number}} Place */

/** @type {(place: Place) => boolean} */
const isPoint = ({ selector, index, x, y }) => !selector && index === undefined && x !== undefined && y !== undefined;

/** @type {import("./main.cjs").Operations} */
const operations = {
  async elements(browser) {
    const elements = await browser.read(listElements);
    if (elements.length === MAX_ELEMENTS) browser.notes.add(`Only the first ${MAX_ELEMENTS} elements are listed.`);
    return elements;
  },

  click(browser, /** @type {Place & {button?: "left" | "right" | "middle", click_count?: number}} */ input) {
    const options = { button: input.button, clickCount: input.click_count };
    return isPoint(input) ? browser.act((page) => clickAt(page, input.x, input.y, options)) : withElement(browser, input, (target) => target.click(options));
  },

  hover: (browser, /** @type {Place} */ input) => (isPoint(input) ? browser.act((page) => moveTo(page, input.x, input.y)) : withElement(browser, input, (target) => target.hover())),
  fill: (browser, /** @type {Which & {text: string}} */ input) => withElement(browser, input, (target) => target.fill(input.text)),
  check: (browser, /** @type {Which} */ which) => withElement(browser, which, (target) => target.check()),
  uncheck: (browser, /** @type {Which} */ which) => withElement(browser, which, (target) => target.uncheck()),
  scroll_to_element: (browser, /** @type {Which} */ which) => withElement(browser, which, (target) => target.scrollIntoViewIfNeeded()),

  async select_option(browser, /** @type {{selector: string, value?: string, label?: string, index?: number}} */ { selector, value, label, index }) {
    if (value === undefined && label === undefined && index === undefined) throw invalid("value", "is required, or else label or index");
    return { selected: await withElement(browser, { selector }, (target) => target.selectOption(value ?? { label, index })) };
  },

  async upload_file(browser, /** @type {{selector: string, files: string[]}} */ { selector, files }) {
    const paths = files.map(resolve);
    for (const path of paths) await fs.access(path, fs.constants.R_OK).catch((error) => Promise.reject(error.code === "ENOENT" ? new Failure(404, `${path} does not exist`) : error));
    await withElement(browser, { selector }, (target) => target.setInputFiles(paths));
  },

  async fill_form(browser, /** @type {{items: (Which & {value?: unknown, text?: unknown})[]}} */ { items }) {
    const fields = items.map(({ selector, index, value, text }, i) => {
      if ((!selector && !Number.isInteger(index)) || (value ?? text ?? null) === null) throw invalid("items", `item ${i} needs a selector or an index, and a value`);
      return { which: { selector, index }, value: value ?? text };
    });
    for (const [i, { which, value }] of fields.entries()) {
      await withElement(browser, which, (target) => setField(target, value)).catch((error) => {
        browser.notes.add(`Item ${i} failed, and those before it were filled.`);
        throw error;
      });
    }
    return { filled: fields.length };
  },
};

module.exports = { operations, withElement };
