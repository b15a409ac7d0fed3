// The browser, and a client of the server that web_test.go has started.

import assert from "node:assert/strict";
import { after } from "node:test";
import { setTimeout as pause } from "node:timers/promises";
import { chromium } from "playwright-core";

export const { PROXY_URL: proxy = "", TOKEN: token = "", WORKSPACE: workspace = "" } = process.env;

/** Only keeps a broken test from hanging. */
const patience = 90_000;

/** Markup that leaves a trace if it is ever parsed in the page. It is also a valid file name and session id. */
export const markup = `<img src=x onerror="top.pwned=1" class=injected>`;

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
after(() => browser.close());

/** @type {(method: string, path: string, body?: object) => Promise<any>} */
export async function api(method, path, body) {
  const response = await fetch(`${proxy}/box/${path}`, { method, headers: { Authorization: `Bearer ${token}` }, body: JSON.stringify(body) });
  return (await response.json()).data;
}

/** @param {() => Promise<unknown>} holds */
export async function eventually(holds) {
  for (const deadline = Date.now() + patience; !(await holds()); await pause(25)) assert.ok(Date.now() < deadline, `gave up on ${holds}`);
}

/**
 * Returns a blank page that fails the test on an uncaught error. The CDN is unreachable from it.
 * @param {import("node:test").TestContext} t
 */
export async function newPage(t) {
  const context = await browser.newContext({ viewport: { width: 1100, height: 700 } });
  context.setDefaultTimeout(patience);
  await context.route((url) => url.origin !== proxy, (route) => route.abort());
  /** @type {Error[]} */
  const errors = [];
  context.on("weberror", (error) => errors.push(error.error()));
  t.after(async () => {
    await context.close();
    assert.deepEqual(errors, []);
  });
  return context.newPage();
}

/** @type {(page: import("playwright-core").Page, text?: string) => Promise<void>} */
export async function signIn(page, text = token) {
  await page.getByLabel("Token", { exact: true }).fill(text);
  await page.keyboard.press("Enter");
}

/** @type {(t: import("node:test").TestContext, path: string) => Promise<import("playwright-core").Page>} */
export async function open(t, path) {
  const page = await newPage(t);
  await page.goto(`${proxy}/box/${path}`);
  await signIn(page);
  return page;
}

/** @type {(page: import("playwright-core").Page, selector: string, text: string | RegExp) => Promise<void>} */
export const shows = (page, selector, text) => page.locator(selector, { hasText: text }).first().waitFor();

/** @param {import("playwright-core").Page} page */
export async function assertInert(page) {
  assert.equal(await page.locator(".injected").count(), 0);
  assert.equal(await page.evaluate("window.pwned"), undefined);
}

/** An image that leaves a trace if it is ever parsed in the page. */
export const svg = `<svg xmlns="http://www.w3.org/2000/svg" width="30" height="30" class="injected" onload="top.pwned=1"/>`;

/** @param {import("playwright-core").Locator} image */
export const drawn = (image) => eventually(() => image.evaluate((img) => img instanceof HTMLImageElement && img.naturalWidth > 0));

/**
 * Checks what the open dialog asks, and presses one of its buttons.
 * @type {(page: import("playwright-core").Page, question: string | RegExp, button: string) => Promise<void>}
 */
export const answer = (page, question, button) => page.locator("dialog[open]", { hasText: question }).getByRole("button", { name: button, exact: true }).click();

/** @type {(page: import("playwright-core").Page, title: string) => Promise<void>} */
export const goToPane = (page, title) => page.getByRole("navigation").getByRole("link", { name: title }).first().click();

/** @type {(page: import("playwright-core").Page, name: string) => import("playwright-core").Locator} */
export const button = (page, name) => page.getByRole("button", { name, exact: true });

/**
 * Presses a button twice, in each way that people do: by a double click, and by Enter while the first request is under way.
 * @type {(page: import("playwright-core").Page, name: string, route: string) => Promise<void>}
 */
export async function pressTwice(page, name, route) {
  let release = () => {};
  const released = new Promise((resolve) => (release = () => resolve(undefined)));
  /** @param {import("playwright-core").Route} request */
  const delay = (request) => (request.request().method() === "POST" ? released.then(() => request.continue()) : request.continue());
  await page.route(`**/${route}`, delay);
  await button(page, name).dblclick();
  await page.keyboard.press("Enter");
  release();
}
