// Serves a person who watches the browser and takes it over. docs/browser.md lists the messages.
"use strict";

const { Failure, explain } = require("./failure.cjs");
const { addressOf } = require("./navigation.cjs");
const { clip } = require("./recent.cjs");
const { Screencast } = require("./screencast.cjs");

/** @typedef {import("./browser.cjs").Browser} Browser */
/** @typedef {import("./browser.cjs").Tab} Tab */

const QUALITY = 70;
const POLL_MS = 250;
const MAX_TEXT = 2000;
const MAX_VIEWERS = 16;
/** Commands that one viewer may have under way. A page that is busy answers none. */
const MAX_PENDING = 256;

let viewers = 0;

/**
 * @param {Browser} browser
 * @param {string} id
 */
function tabWith(browser, id) {
  const tab = browser.tabs.find((candidate) => candidate.id === id);
  if (!tab) throw new Failure(404, "that tab has been closed");
  return tab;
}

/** @type {(tab: Tab, step: number) => Promise<void>} */
async function travel({ session }, step) {
  const { currentIndex, entries } = await session.call("Page.getNavigationHistory");
  const entry = entries[currentIndex + step];
  if (entry) await session.call("Page.navigateToHistoryEntry", { entryId: entry.id });
}

/** @type {Record<string, (browser: Browser, tab: Tab, message: any) => Promise<unknown>>} */
const COMMANDS = {
  mouse: (_, { session }, { event }) => session.call("Input.dispatchMouseEvent", event),
  key: (_, { session }, { event }) => session.call("Input.dispatchKeyEvent", event),
  text: (_, { session }, { text }) => session.call("Input.insertText", { text }),
  navigate: async (browser, { session }, { url }) => session.call("Page.navigate", { url: addressOf(browser, url) }),
  back: (_, tab) => travel(tab, -1),
  forward: (_, tab) => travel(tab, 1),
  reload: (_, { session }) => session.call("Page.reload"),
  new_tab: (browser) => browser.open(),
  select_tab: async (browser, _, { id }) => browser.activate(tabWith(browser, id)),
  async close_tab(browser, _, { id }) {
    const { page } = tabWith(browser, id);
    if (browser.tabs.length === 1) await browser.open();
    await page.close();
  },
  async dialog({ dialogs }, { page }, { accept, text }) {
    const dialog = dialogs.open.get(page);
    dialogs.open.delete(page);
    await (accept ? dialog?.accept(text) : dialog?.dismiss());
  },
};

/** @param {Browser} browser */
async function describe(browser) {
  const { page } = await browser.current();
  const tabs = (await browser.describeTabs()).map((tab) => ({ ...tab, url: clip(tab.url, MAX_TEXT), title: clip(tab.title, MAX_TEXT) }));
  const dialog = browser.dialogs.open.get(page);
  return { type: "state", tabs, dialog: dialog && { type: dialog.type(), message: clip(dialog.message(), MAX_TEXT), default: clip(dialog.defaultValue(), MAX_TEXT) } };
}

/**
 * @param {Browser} browser
 * @param {unknown} _input
 * @param {import("./main.cjs").Stream} stream
 * @returns {(message: string) => void}
 */
function watch(browser, _input, stream) {
  const complain = (/** @type {unknown} */ error) => stream.send(JSON.stringify({ type: "error", message: explain(error).message }));
  if (viewers >= MAX_VIEWERS) {
    complain(`${MAX_VIEWERS} people are watching, which is the limit`);
    stream.end();
    return () => {};
  }

  // One frame is on its way at a time, and only the newest waits, so a slow link gets fewer frames and no old ones.
  /** @type {import("./screencast.cjs").Frame | undefined} */
  let waiting;
  let unacknowledged = false;
  const sendFrame = () => {
    if (unacknowledged || !waiting) return;
    stream.send(JSON.stringify({ type: "frame", ...waiting }));
    [waiting, unacknowledged] = [undefined, true];
  };
  const screencast = new Screencast(browser, QUALITY, (frame) => {
    waiting = frame;
    sendFrame();
  });

  let told = "";
  /** @type {NodeJS.Timeout | undefined} */
  let timer;
  const poll = async () => {
    const state = await describe(browser).then(JSON.stringify, () => told); // as during a soft restart
    if (stream.signal.aborted) return;
    if (state !== told) stream.send((told = state));
    screencast.follow();
    timer = setTimeout(poll, POLL_MS);
  };
  void poll();

  viewers++;
  browser.dialogs.attend(stream.signal);
  stream.signal.addEventListener("abort", () => {
    viewers--;
    clearTimeout(timer);
    screencast.stop();
  });

  let pending = 0;
  /** @param {string} text */
  const obey = async (text) => {
    const message = JSON.parse(text);
    if (message.type === "ack") {
      unacknowledged = false;
      return sendFrame();
    }
    if (!Object.hasOwn(COMMANDS, message.type)) throw new Failure(422, `a message's type is one of ack, ${Object.keys(COMMANDS).join(", ")}`);
    if (pending > MAX_PENDING && ["mouse", "key", "text"].includes(message.type)) throw new Failure(429, "the page is busy, and takes no input");
    if (browser.active) await COMMANDS[message.type](browser, browser.active, message);
  };
  return (text) => {
    pending++;
    obey(text).catch(complain).finally(() => pending--);
  };
}

module.exports = { watch };
