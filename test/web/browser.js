// A person watches the sandbox's browser, and takes it over.

import assert from "node:assert/strict";
import { copyFileSync, existsSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { answer, api, assertInert, drawn, eventually, markup, open, shows, workspace } from "./support.js";

/** @param {string} expression */
const inSandbox = (expression) => api("POST", "v1/browser/page/evaluate", { expression });

test("the pane shows the active tab, and takes a mouse, keys and addresses", async (t) => {
  copyFileSync("../browser/testdata/site.cjs", `${workspace}/site.cjs`);
  await api("POST", "v1/bash/exec", { command: "node site.cjs site.ports", async_mode: true });
  await eventually(async () => existsSync(`${workspace}/site.ports`));
  const site = `127.0.0.1:${readFileSync(`${workspace}/site.ports`, "utf8").split(" ")[0]}`;

  const page = await open(t, "#browser");
  await page.getByText("The browser is not running").waitFor();
  assert.equal((await api("GET", "v1/browser/status")).running, false);
  await page.getByRole("button", { name: "Start the browser" }).click();
  await shows(page, "#browser-tabs", "New tab");
  const address = page.getByLabel("Address");
  await address.fill(site);
  await address.press("Enter");
  await shows(page, "#browser-tabs", "A form");
  await api("POST", "v1/browser/page/wait", { type: "load" });
  const picture = page.getByAltText("The active tab");
  await drawn(picture);

  /** @type {{selector: string, x: number, y: number}[]} */
  const elements = await api("GET", "v1/browser/page/elements");
  /** @param {string} selector */
  const click = async (selector) => {
    const [element, box] = [elements.find((candidate) => candidate.selector === selector), await picture.boundingBox()];
    assert.ok(element && box);
    await page.mouse.click(box.x + (element.x * box.width) / 1280, box.y + (element.y * box.height) / 800);
  };
  await click("#name");
  await page.keyboard.type("old");
  await page.keyboard.press("Control+a");
  await page.keyboard.type("Adx");
  await page.keyboard.press("Backspace");
  await page.keyboard.insertText("a 新");
  await eventually(async () => (await inSandbox("document.querySelector('#name').value")) === "Ada 新");

  await click("#ask");
  await shows(page, "#browser-dialog", "Who are you?");
  await page.getByLabel("Answer").fill("a person");
  await page.getByRole("button", { name: "OK" }).click();
  await page.locator("#browser-dialog").waitFor({ state: "hidden" });
  assert.equal(await inSandbox("answer"), "a person");

  const before = await picture.getAttribute("src");
  await inSandbox(`document.title = ${JSON.stringify(markup)}; pad.style.background = "green"`);
  await shows(page, "#browser-tabs", markup);
  await eventually(async () => (await picture.getAttribute("src")) !== before);
  await assertInert(page);

  await click("#popup");
  await shows(page, "#browser-tabs [aria-current=true]", "Second");
  await page.getByRole("button", { name: "Close Second" }).click();
  await eventually(async () => (await address.inputValue()) === `http://${site}/`);
  await picture.hover();
  await page.mouse.wheel(0, 200);
  await eventually(async () => (await inSandbox("scrollY")) > 0);

  await address.fill("javascript:alert(1)");
  await address.press("Enter");
  await shows(page, "#browser-error", "evaluate");
  await page.getByRole("button", { name: "Close browser" }).click();
  await answer(page, "Close this sandbox's browser?", "Close");
  await page.getByText("The browser is not running").waitFor();
});
