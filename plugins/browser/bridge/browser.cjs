// The running browser: Chromium, Playwright's connection to it, and its tabs.
"use strict";

const { launch } = require("./chromium.cjs");
const { Dialogs } = require("./dialogs.cjs");
const { Downloads } = require("./downloads.cjs");
const { Failure } = require("./failure.cjs");
const { Hub } = require("./hub.cjs");
const { Network } = require("./network.cjs");
const { packagePath } = require("./packages.cjs");
const { Notes, Recent, clip } = require("./recent.cjs");

/** @typedef {import("playwright-core").Page} Page */

/**
 * @typedef {object} Tab
 * @property {Page} page
 * @property {string} id Its target in CDP.
 * @property {import("./hub.cjs").Session} session
 * @property {boolean} crashed
 */

/** @typedef {{type: string, text: string, url: string, line: number, timestamp: number}} ConsoleEntry */

const MAX_TABS = 64;
const MAX_CONSOLE_ENTRIES = 1000;
const MAX_CONSOLE_TEXT = 8000;
const MAX_URL = 2000;
/** How much longer than its timeout an operation may take, so that Playwright's own error, which says more, comes first. */
const SLACK_MS = 5000;

class Browser {
  notes = new Notes();
  /** @type {Recent<ConsoleEntry>} */
  console = new Recent(MAX_CONSOLE_ENTRIES);
  /** @type {Tab[]} */
  tabs = [];
  /** @type {Tab | undefined} */
  active;
  /** When the last operation began that acts on a page. A wait also finds what has happened since. */
  lastAction = 0;
  /** @type {import("playwright-core").BrowserContext | undefined} */
  #context;
  /** @type {WeakMap<Page, Promise<Tab>>} */
  #adopted = new WeakMap();
  /** @type {Promise<Tab> | undefined} */
  #replacement;

  /** @param {import("./chromium.cjs").Options} options */
  constructor(options) {
    this.options = options;
    /** @type {import("playwright-core")} */
    this.playwright = require(packagePath("playwright-core"));
    this.hub = new Hub(launch(options));
    this.dialogs = new Dialogs(this.notes);
    this.downloads = new Downloads(this.hub.root, options.downloads, this.notes);
    this.network = new Network(this.hub.root, options);
  }

  /** @param {import("./chromium.cjs").Options} options */
  static async start(options) {
    const browser = new Browser(options);
    await browser.downloads.claim();
    await browser.network.intercept();
    await browser.connect();
    const { page } = await browser.current();
    await browser.resize();
    if (options.homepage) await page.goto(options.homepage, { waitUntil: "commit" }).catch(() => browser.notes.add(`The home page ${options.homepage} did not load.`));
    return browser;
  }

  get context() {
    if (!this.#context) throw new Failure(409, "the browser is being restarted; send the request again");
    return this.#context;
  }

  /** Connects Playwright, in place of any connection that it has. The tabs stay as they are. */
  async connect() {
    const [old, order, activeID] = [this.#context, this.tabs.map(({ id }) => id), this.active?.id];
    this.#context = undefined;
    await this.dialogs.answerAll();
    await old?.browser()?.close();
    const connection = await this.hub.connect();
    const [context] = (await this.playwright.chromium.connectOverCDP(connection, { noDefaults: true, isLocal: true, timeout: 0 })).contexts();
    this.#context = context;
    context.setDefaultTimeout(this.options.timeout);
    context.on("dialog", (dialog) => this.dialogs.opened(dialog));
    context.on("console", (message) => this.#log(message.type(), message.text(), message.location().url, message.location().lineNumber));
    context.on("weberror", (error) => this.#log("pageerror", error.error().stack || error.error().message, error.page()?.url() ?? "", 0));
    context.on("page", (page) => void this.#announce(page).catch(() => {})); // it has closed again
    await this.network.follow(context);
    await Promise.all(context.pages().map((page) => this.#adopt(page)));
    this.tabs.sort((a, b) => order.indexOf(a.id) - order.indexOf(b.id));
    this.active = this.tabs.find(({ id }) => id === activeID) ?? this.tabs[0];
  }

  /** @type {(type: string, text: string, url: string, line: number) => void} */
  #log(type, text, url, line) {
    this.console.add({ type, text: clip(text, MAX_CONSOLE_TEXT), url: clip(url, MAX_URL), line, timestamp: Date.now() / 1000 });
  }

  /** @param {Page} page */
  #adopt(page) {
    const adopt = async () => {
      const probe = await this.context.newCDPSession(page);
      const { targetId: id } = (await probe.send("Target.getTargetInfo")).targetInfo;
      probe.detach().catch(() => {}); // this waits for the page's scripts
      /** @type {Tab} */
      const tab = { page, id, session: await this.hub.attach(id), crashed: false };
      this.tabs.push((this.active = tab));
      page.on("crash", () => (tab.crashed = true)).on("close", () => this.#forget(tab));
      if (page.isClosed()) this.#forget(tab);
      return tab;
    };
    const tab = this.#adopted.get(page) ?? adopt();
    this.#adopted.set(page, tab);
    return tab;
  }

  /** @param {Page} page */
  async #announce(page) {
    const tab = await this.#adopt(page);
    if (await page.opener()) this.notes.add(`The page opened a new tab, which is now the active one, with index ${this.tabs.indexOf(tab)}.`);
  }

  /** @param {Tab} tab */
  #forget(tab) {
    tab.session.close();
    const index = this.tabs.indexOf(tab);
    if (index >= 0) this.tabs.splice(index, 1);
    if (this.active === tab) this.active = this.tabs[Math.max(index - 1, 0)];
  }

  /** Opens a blank tab, which becomes the active one. */
  async open() {
    if (this.tabs.length >= MAX_TABS) throw new Failure(429, `${MAX_TABS} tabs are open, which is the limit; close one`);
    const tab = await this.#adopt(await this.context.newPage());
    await this.#fit(tab);
    return tab;
  }

  /** @param {Tab} tab */
  async activate(tab) {
    this.active = tab;
    await this.hub.root.call("Target.activateTarget", { targetId: tab.id });
  }

  /** Returns the active tab. It opens one if there is none, or in place of one that has crashed. */
  async current() {
    await Promise.allSettled(this.context.pages().map((page) => this.#adopt(page)));
    if (this.active && !this.active.crashed && !this.#replacement) return this.active;
    return (this.#replacement ??= this.#replace(this.active).finally(() => (this.#replacement = undefined)));
  }

  /** @param {Tab} [crashed] */
  async #replace(crashed) {
    if (!crashed) return this.open();
    const index = this.tabs.indexOf(crashed);
    this.#forget(crashed);
    const tab = await this.open();
    this.tabs.splice(index, 0, ...this.tabs.splice(this.tabs.indexOf(tab), 1));
    await crashed.page.close();
    // Loading the page again could repeat a purchase, or the crash.
    this.notes.add(`The tab crashed and was replaced by a blank one. It had ${crashed.page.url()}`);
    return tab;
  }

  /**
   * Runs work on the active tab. It fails if the tab crashes. If it takes too long, the script that the page is running is stopped.
   * @template T
   * @param {(page: Page, tab: Tab) => Promise<T>} work
   * @param {number} [milliseconds]
   * @returns {Promise<T>}
   */
  async read(work, milliseconds = this.options.timeout) {
    const tab = await this.current();
    /** @type {NodeJS.Timeout | undefined} */
    let timer;
    let crash = () => {};
    const failed = new Promise((_, reject) => {
      crash = () => reject(new Failure(409, "the tab crashed during this request; the next one gets a blank tab in its place"));
      tab.page.on("crash", crash);
      timer = setTimeout(() => {
        tab.session.call("Runtime.terminateExecution").catch(() => {}); // the tab has closed
        reject(new Failure(504, `the page did not answer within ${milliseconds / 1000} s, so any script that it was running was stopped`));
      }, milliseconds + SLACK_MS);
    });
    try {
      return await Promise.race([this.dialogs.unattended(() => work(tab.page, tab)), failed]);
    } finally {
      clearTimeout(timer);
      tab.page.off("crash", crash);
    }
  }

  /**
   * Is {@link read} for work that changes the page.
   * @template T
   * @param {(page: Page, tab: Tab) => Promise<T>} work
   * @param {number} [milliseconds]
   */
  act(work, milliseconds) {
    this.lastAction = Date.now();
    return this.read(work, milliseconds);
  }

  /** Lists the tabs. It asks the browser and not the pages, which may be busy. */
  async describeTabs() {
    /** @type {{targetInfos: {targetId: string, title: string}[]}} */
    const { targetInfos } = await this.hub.root.call("Target.getTargets");
    const titles = new Map(targetInfos.map(({ targetId, title }) => [targetId, title]));
    return this.tabs.map((tab, index) => ({ index, id: tab.id, url: tab.page.url(), title: titles.get(tab.id) ?? "", is_active: tab === this.active }));
  }

  /** Gives the active tab's pages the size in the options. */
  resize() {
    return this.read((_, tab) => this.#fit(tab));
  }

  /**
   * Sets the size of a tab's window without its toolbars, for which even a headless one has room.
   * @param {Tab} tab
   */
  async #fit({ id, page }) {
    const { width, height } = this.options;
    const { windowId } = await this.hub.root.call("Browser.getWindowForTarget", { targetId: id });
    await this.hub.root.call("Browser.setContentsSize", { windowId, width, height })
      .then(() => page.waitForFunction((size) => innerWidth === size.width && innerHeight === size.height, { width, height }, { polling: 20, timeout: SLACK_MS }))
      .catch(() => this.notes.add(`The page may not have the size ${width}x${height}: a CDP client has fixed another, or Chromium is too old to set it.`));
  }

  /** Has Chromium save its profile and exit. */
  close() {
    return this.hub.root.call("Browser.close");
  }
}

module.exports = { Browser };
