// The mouse and the keyboard, by coordinates: /v1/browser/actions, and the page's routes that need no element.
"use strict";

const { setTimeout: sleep } = require("node:timers/promises");
const { invalid } = require("./failure.cjs");
const { chord, keyName, press } = require("./keys.cjs");
const navigation = require("./navigation.cjs");

/** @typedef {import("./browser.cjs").Browser} Browser */
/** @typedef {import("playwright-core").Page} Page */

/**
 * @typedef {object} Action
 * @property {string} action_type
 * @property {number} x
 * @property {number} y
 * @property {number} x_offset
 * @property {number} y_offset
 * @property {"left" | "right" | "middle"} [button]
 * @property {number} [num_clicks]
 * @property {number} [dx]
 * @property {number} [dy]
 * @property {string} text
 * @property {boolean} [use_clipboard]
 * @property {string} key
 * @property {string[]} keys
 * @property {number} duration
 */

const NOTCH_PIXELS = 100;
const DRAG_STEPS = 10;
/** Text is typed key by key up to this length, and a longer one is pasted. */
const MAX_TYPED = 500;
/** The time that is allowed for each key. */
const KEY_MS = 100;

/** Where the pointer is. It is one for all tabs, as on a screen. */
const pointer = { x: 0, y: 0 };
/**
 * What has been typed since Control+L. A headless browser has no address bar, so the bridge stands in for one.
 * @type {string | undefined}
 */
let addressBar;

/** @type {(page: Page, x?: number, y?: number, steps?: number) => Promise<void>} */
function moveTo(page, x = pointer.x, y = pointer.y, steps = 1) {
  Object.assign(pointer, { x, y });
  return page.mouse.move(x, y, { steps });
}

/** @type {(page: Page, x?: number, y?: number, options?: {button?: Action["button"], clickCount?: number}) => Promise<void>} */
function clickAt(page, x = pointer.x, y = pointer.y, options = {}) {
  Object.assign(pointer, { x, y });
  return page.mouse.click(x, y, options);
}

/** @type {(page: Page, x: number, y: number) => Promise<void>} */
async function dragTo(page, x, y) {
  await moveTo(page);
  await page.mouse.down();
  await moveTo(page, x, y, DRAG_STEPS);
  await page.mouse.up();
}

/**
 * The shortcuts that a browser's window would handle.
 * @type {Map<string, string>}
 */
const SHORTCUTS = new Map(Object.entries({
  "Control+t": "open_tab", "Control+w": "close_tab", "Control+r": "reload", F5: "reload", "Alt+ArrowLeft": "back", "Alt+ArrowRight": "forward",
}));

/**
 * What each type of action needs, and what it does.
 * @type {Record<string, [(keyof Action)[], (page: Page, action: Action) => Promise<unknown>]>}
 */
const ACTIONS = {
  MOVE_TO: [["x", "y"], (page, { x, y }) => moveTo(page, x, y)],
  MOVE_REL: [["x_offset", "y_offset"], (page, a) => moveTo(page, pointer.x + a.x_offset, pointer.y + a.y_offset)],
  CLICK: [[], (page, { x, y, button, num_clicks: clickCount }) => clickAt(page, x, y, { button, clickCount })],
  RIGHT_CLICK: [[], (page, { x, y }) => clickAt(page, x, y, { button: "right" })],
  DOUBLE_CLICK: [[], (page, { x, y }) => clickAt(page, x, y, { clickCount: 2 })],
  MOUSE_DOWN: [[], (page, { button }) => moveTo(page).then(() => page.mouse.down({ button }))],
  MOUSE_UP: [[], (page, { button }) => page.mouse.up({ button })],
  DRAG_TO: [["x", "y"], (page, { x, y }) => dragTo(page, x, y)],
  DRAG_REL: [["x_offset", "y_offset"], (page, a) => dragTo(page, pointer.x + a.x_offset, pointer.y + a.y_offset)],
  SCROLL: [[], (page, { dx = 0, dy = 0 }) => moveTo(page).then(() => page.mouse.wheel(dx * NOTCH_PIXELS, -dy * NOTCH_PIXELS)).then(() => painted(page))],
  TYPING: [["text"], (page, { text, use_clipboard: paste = true }) => (paste && text.length > MAX_TYPED ? page.keyboard.insertText(text) : page.keyboard.type(text))],
  PRESS: [["key"], (page, { key }) => press(page, [key])],
  KEY_DOWN: [["key"], (page, { key }) => page.keyboard.down(keyName(key))],
  KEY_UP: [["key"], (page, { key }) => page.keyboard.up(keyName(key))],
  HOTKEY: [["keys"], (page, { keys }) => press(page, keys)],
  WAIT: [["duration"], async () => {}],
};

/**
 * Waits until the page shows what the wheel has done.
 * @param {Page} page
 */
const painted = (page) => page.evaluate(() => new Promise((resolve) => {
  requestAnimationFrame(() => requestAnimationFrame(resolve));
  setTimeout(resolve, 1000); // a hidden page is not painted
}));

/**
 * Handles an action that is for the browser's window and not for the page, and reports whether it was one.
 * @param {Browser} browser
 * @param {Action} action
 * @param {import("./main.cjs").Call} call
 */
async function forWindow(browser, { action_type: type, key, keys, text }, call) {
  const pressed = type === "HOTKEY" ? chord(keys) : type === "PRESS" ? chord([key]) : "";
  const typed = addressBar === undefined ? undefined : addressBar + (type === "TYPING" ? text : pressed === "Enter" ? "\n" : "");
  const shortcut = SHORTCUTS.get(pressed);
  addressBar = pressed === "Control+l" || pressed === "Control+t" ? "" : undefined;
  if (shortcut) await navigation.operations[shortcut](browser, {}, call);
  if (typed === undefined || (type !== "TYPING" && pressed !== "Enter")) return Boolean(shortcut) || addressBar !== undefined;
  if (typed.endsWith("\n")) await navigation.navigate(browser, { url: typed, wait_until: "commit" });
  else addressBar = typed;
  return true;
}

/** @type {import("./main.cjs").Operations} */
const operations = {
  async action(browser, /** @type {Action} */ action, call) {
    const [needs, perform] = ACTIONS[action.action_type];
    const missing = needs.find((name) => action[name] === undefined || action[name] === null);
    if (missing) throw invalid(missing, `is required for ${action.action_type}`);
    if (action.action_type === "WAIT") await sleep(action.duration * 1000, undefined, { signal: call.signal });
    else if (!(await forWindow(browser, action, call))) await browser.act((page) => perform(page, action), browser.options.timeout + KEY_MS * (action.text?.length ?? 0));
    return { status: "success", action_performed: action.action_type };
  },

  type: (browser, /** @type {{text: string, delay?: number}} */ { text, delay = 0 }, { signal }) =>
    browser.act(async (page) => {
      for (const character of text.replaceAll("\r\n", "\n")) if (!signal.aborted) await page.keyboard.type(character, { delay });
    }, browser.options.timeout + (KEY_MS + delay) * text.length),

  press_key: (browser, /** @type {{key: string}} */ { key }) => browser.act((page) => press(page, [key])),
  hot_key: (browser, /** @type {{keys: string[]}} */ { keys }) => browser.act((page) => press(page, keys)),

  scroll(browser, /** @type {{direction: "up" | "down" | "left" | "right", amount: number}} */ { direction, amount }) {
    const [left, top] = { up: [0, -amount], down: [0, amount], left: [-amount, 0], right: [amount, 0] }[direction];
    return browser.act((page) => page.evaluate((by) => (scrollBy({ ...by, behavior: "instant" }), { x: scrollX, y: scrollY }), { left, top }));
  },

  scroll_to: (browser, /** @type {{x: number, y: number}} */ { x: left, y: top }) =>
    browser.act((page) => page.evaluate((to) => (scrollTo({ ...to, behavior: "instant" }), { x: scrollX, y: scrollY }), { left, top })),
};

module.exports = { clickAt, moveTo, operations };
