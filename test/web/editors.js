// JupyterLab and code-server through their URLs. test/services starts the server.

import { test } from "node:test";
import { newContext } from "./loopback.js";

const { JUPYTER_URL: jupyter, CODE_SERVER_URL: codeServer, SCREENSHOTS: screenshots } = process.env;

/** @type {(t: import("node:test").TestContext, url: string, use: (page: import("playwright-core").Page) => Promise<void>) => Promise<void>} */
async function visit(t, url, use) {
  const page = await (await newContext(t)).newPage();
  try {
    await page.goto(url);
    await use(page);
  } finally {
    if (screenshots) await page.screenshot({ path: `${screenshots}/${t.name.split(" ")[0]}.png` });
  }
}

if (jupyter) {
  test("JupyterLab runs a cell", (t) => visit(t, jupyter, async (page) => {
    await page.locator('.jp-LauncherCard[data-category="Notebook"]').first().click();
    await page.locator(".jp-StatusBar-Left", { hasText: "Idle" }).waitFor();
    await page.locator(".jp-Notebook .cm-content").first().fill('_ = open("from-cell.txt", "w").write("written by a cell"); print(open("note.txt").read().upper())');
    await page.keyboard.press("Shift+Enter");
    await page.locator(".jp-OutputArea-output", { hasText: "THE SAME FILES" }).waitFor();
  }));
}

if (codeServer) {
  test("code-server edits a file and runs a command", (t) => visit(t, codeServer, async (page) => {
    await page.getByRole("treeitem", { name: "note.txt" }).dblclick();
    await page.locator(".view-line", { hasText: "same" }).click();
    await page.keyboard.press("End");
    await page.keyboard.insertText(", edited");
    await page.locator(".view-line", { hasText: "edited" }).waitFor();
    await page.keyboard.press("Control+s");
    await page.locator(".tab.active:not(.dirty)", { hasText: "note.txt" }).waitFor();
    await page.keyboard.press("Control+Backquote");
    await page.locator(".terminal-wrapper .xterm").click();
    await page.keyboard.type("echo -n $SANDBOX_ID > from-terminal.txt\n");
    await page.getByRole("treeitem", { name: "from-terminal.txt" }).waitFor();
  }));
}
