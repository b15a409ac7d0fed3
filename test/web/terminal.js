import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { api, assertInert, eventually, markup, newPage, open, proxy, shows, signIn, workspace } from "./support.js";

/** @typedef {import("playwright-core").Page} Page */

/** @type {(page: Page, text: string | RegExp) => Promise<void>} */
const printed = (page, text) =>
  shows(page, ".xterm-rows > div", text).catch(async () => assert.fail(`${text} is not on the page:\n${await page.locator("body").innerText()}`));

/** @type {(page: Page, line: string) => Promise<void>} */
async function enter(page, line) {
  await shows(page, "#state", /^Connected$/);
  await page.keyboard.insertText(line);
  await page.keyboard.press("Enter");
}

test("typing, Unicode, resizing, a large paste, and leaving by keyboard", async (t) => {
  const page = await open(t, "terminal");
  await enter(page, "echo $((6*7))é日本🙂");
  await printed(page, "42é日本🙂");
  // The cursor's column tells that each took two cells, and that live queries are answered.
  await enter(page, String.raw`printf '\r日🙂\e[6n'; read -rsd R at; echo "column $(cut -d';' -f2 <<<"$at")"`);
  await printed(page, "column 5");

  const rows = () => page.locator(".xterm-rows > div").count();
  const before = await rows();
  await page.setViewportSize({ width: 600, height: 500 });
  await eventually(async () => (await rows()) < before);
  await enter(page, "echo rows=$(stty size)");
  await printed(page, `rows=${await rows()} `);

  const text = "a🙂".repeat(300_000);
  await enter(page, `stty raw -echo; echo go$((1+1)); head -c ${Buffer.byteLength(text)} >pasted; stty sane; echo got$((1+1))`);
  await printed(page, "go2");
  await page.locator(".xterm-helper-textarea").evaluate((field, pasted) => {
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", pasted);
    field.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
  }, text);
  await printed(page, "got2");
  assert.ok((await readFile(`${workspace}/pasted`, "utf8")) === text, "the paste arrived changed");

  await page.keyboard.press("Control+Shift+Period");
  assert.equal(await page.locator(":focus").getAttribute("id"), "home");
});

test("taking over a session, reconnecting, and the shell's exit", async (t) => {
  await api("POST", "v1/shell/exec", { id: markup, command: String.raw`who=agent; printf 'once%s\e[6n\e[c\e]11;?\a\n' 1` });
  const page = await open(t, `terminal?${new URLSearchParams({ session_id: markup })}`);
  await printed(page, "once1");
  await enter(page, "echo first-$who");
  await printed(page, /^first-agent/);

  const reconnected = page.waitForEvent("websocket");
  await fetch(`${proxy}/drop`);
  await reconnected;
  await api("POST", "v1/shell/exec", { id: markup, command: "echo missed$((1+1))" });
  await printed(page, "missed2");
  await enter(page, "echo second-$who");
  await printed(page, /^second-agent/);
  const screen = await page.locator(".xterm-rows").innerText();
  assert.equal(screen.match(/once1/g)?.length, 1, screen);
  assert.doesNotMatch(screen, /not found|rgb:|\d;\d+[Rc]/);
  assert.equal(new URL(page.url()).searchParams.get("session_id"), markup);
  await assertInert(page);

  await enter(page, "exit");
  await shows(page, "#state", "Exited");
  await page.getByRole("button", { name: "Start a new shell" }).click();
  // The shell may have exited, and taken the focus, before Enter came up. Until a key does, xterm.js ignores inserted text.
  await page.keyboard.press("Shift");
  await enter(page, "echo third-$who-");
  await printed(page, /^third--/);

  await page.goto(`${proxy}/box/terminal/?session_id=nobody`);
  await shows(page, "[role=alert]", 'There is no session "nobody"');
});

test("a plain build loads xterm.js from the CDN, or says that it cannot", async (t) => {
  const page = await newPage(t);
  await page.goto(`${proxy}/plain/terminal`);
  await shows(page, "[role=alert]", "Cannot load xterm.js from cdn.jsdelivr.net");

  let addition = "\n/* changed */";
  await page.route("https://cdn.jsdelivr.net/**", async (route) => {
    const path = new URL(route.request().url()).pathname.replace(/^\/npm\/(.+)@[\d.]+\//, "$1/");
    const body = (await readFile(`../../web/node_modules/${path}`, "utf8")) + addition;
    await route.fulfill({ body, contentType: path.endsWith(".css") ? "text/css" : "text/javascript", headers: { "Access-Control-Allow-Origin": "*" } });
  });
  await page.reload();
  await shows(page, "[role=alert]", "integrity check");

  addition = "";
  await page.reload();
  await signIn(page);
  await enter(page, "echo cdn$((1+1))");
  await printed(page, "cdn2");
  assert.ok(new URL(page.url()).searchParams.get("session_id"));
});
