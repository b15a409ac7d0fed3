// Ways to type into the terminal page, and to read its screen.

import assert from "node:assert/strict";
import { setTimeout as pause } from "node:timers/promises";
import { eventually, shows } from "./support.js";

/** @typedef {import("playwright-core").Page} Page */

const rows = ".xterm-rows > div";

/** @type {(page: Page, text: string | RegExp) => Promise<void>} */
export const printed = (page, text) =>
  shows(page, rows, text).catch(async () => assert.fail(`${text} is not on the page:\n${await page.locator("body").innerText()}`));

/** @type {(page: Page, line: string) => Promise<void>} */
export async function enter(page, line) {
  await shows(page, "#state", /^Connected$/);
  await page.keyboard.insertText(line);
  await page.keyboard.press("Enter");
}

/** @param {Page} page */
export const rowsOf = (page) => page.locator(rows).count();

/** @param {Page} page */
export const screenOf = async (page) => (await page.locator(rows).allTextContents()).map((row) => row.replaceAll("\u00a0", " ").trimEnd()).join("\n").trimEnd();

/**
 * Waits until read gives what is wanted.
 * @type {(read: () => Promise<string>, want: string) => Promise<void>}
 */
const becomes = (read, want) => eventually(async () => (await read()) === want).catch(async () => assert.equal(await read(), want));

/** @type {(page: Page, screen: string) => Promise<void>} */
export const settlesOn = (page, screen) => becomes(() => screenOf(page), screen);

/**
 * Changes the window's size, and waits until the terminal fills it.
 * @type {(page: Page, width: number, height: number) => Promise<void>}
 */
export async function resize(page, width, height) {
  await shows(page, "#state", /^Connected$/);
  await page.setViewportSize({ width, height });
  await eventually(async () => {
    const spare = width - ((await page.locator(".xterm-screen").boundingBox())?.width ?? 0);
    return spare > 0 && spare < 60;
  });
}

/**
 * Describes each character on the screen with its place and its look, and the cursor's place.
 * @param {Page} page
 */
const looksOf = (page) =>
  page.locator(rows).evaluateAll((all) =>
    all.map((row) => [...row.children].flatMap((span) => {
      const look = [...span.classList].filter((name) => !name.startsWith("xterm-cursor-")).join();
      return [...(span.textContent ?? "")].map((character) => (look ? `${character}(${look})` : character));
    }).join("").replaceAll("\u00a0", " ").trimEnd()).join("\n"));

/**
 * Reloads the page, and checks that it shows what it did.
 * @param {Page} page
 */
export async function reloadsAlike(page) {
  // The program may not have drawn all yet.
  let before = "";
  await eventually(async () => {
    const earlier = before;
    await pause(200);
    return (before = await looksOf(page)) === earlier;
  });
  await page.reload();
  await becomes(() => looksOf(page), before);
}
