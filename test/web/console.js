import assert from "node:assert/strict";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { test } from "node:test";
import { api, assertInert, eventually, markup, newPage, open, proxy, shows, signIn, workspace } from "./support.js";

const svg = `<svg xmlns="http://www.w3.org/2000/svg" width="30" height="30" class="injected" onload="top.pwned=1"/>`;

/** @param {import("playwright-core").Locator} image */
const drawn = (image) => eventually(() => image.evaluate((img) => img instanceof HTMLImageElement && img.naturalWidth > 0));

test("a wrong token is refused, and the right one lasts through a reload", async (t) => {
  const page = await newPage(t);
  await page.goto(`${proxy}/box/`);
  await signIn(page, "wrong");
  await shows(page, "#login-error", "missing or wrong");
  await signIn(page);
  await shows(page, "#entries", "Nothing is running");
  await page.reload();
  await shows(page, "#entries", "Nothing is running");
  assert.equal(await page.evaluate(() => localStorage.length + document.cookie.length), 0);
});

test("following, killing and closing a session by keyboard", async (t) => {
  const command = `seq 200; echo '${markup}' | tee /dev/stderr; while read -r line; do echo "heard $line"; done`;
  await api("POST", "v1/bash/exec", { session_id: markup, command, async_mode: true });
  const page = await open(t, "");
  const entry = page.locator("#entries button", { hasText: markup });
  await entry.press("Enter");
  await shows(page, "#stdout", markup);
  await shows(page, "#stderr", markup);
  await api("POST", "v1/bash/write", { session_id: markup, input: "one\n" });
  await api("POST", "v1/shell/exec", { id: "agent", command: "echo from$((1+1))" });
  await shows(page, "#stdout", "heard one");
  await shows(page, "#entries", "agent");
  assert.ok(await entry.evaluate((button) => button === document.activeElement), "polling took the focus");

  const stdout = page.locator("#stdout");
  await stdout.evaluate((view) => (view.scrollTop = 0));
  await api("POST", "v1/bash/write", { session_id: markup, input: "two\n" });
  await shows(page, "#following", "Paused");
  assert.equal(await stdout.evaluate((view) => view.scrollTop), 0);
  await stdout.press("End");
  await shows(page, "#stdout", "heard two");
  await assertInert(page);

  await page.getByRole("button", { name: /^Kill/ }).press("Enter");
  await shows(page, "#processes .badge", "killed");
  page.once("dialog", (dialog) => dialog.accept());
  await page.getByRole("button", { name: "Close session" }).press("Enter");
  await entry.waitFor({ state: "detached" });

  await page.locator("#entries button", { hasText: "agent" }).click();
  const [terminal] = await Promise.all([page.waitForEvent("popup"), page.getByRole("link", { name: "Open in terminal" }).click()]);
  await shows(terminal, ".xterm-rows", "from2");
});

test("a hidden tab does not poll, and a lost server is reported", async (t) => {
  const page = await newPage(t);
  await page.clock.install();
  await page.goto(`${proxy}/box/#plugins`);
  await signIn(page);
  await shows(page, "#plugin-rows", "bash");
  await page.evaluate(`
    Object.defineProperty(document, "hidden", { value: true, configurable: true });
    window.polls = 0;
    window.fetch = async () => { window.polls++; throw new Error("unplugged"); };`);
  await page.clock.runFor(10_000);
  assert.equal(await page.evaluate("window.polls"), 0);
  await page.evaluate(`delete document.hidden; document.dispatchEvent(new Event("visibilitychange"))`);
  await shows(page, "#offline", "Cannot reach the server: unplugged");
});

test("the code pane shows plots, tracebacks and inert HTML", async (t) => {
  const page = await open(t, "#code");
  await page.getByLabel("Language").selectOption("python");
  await page.getByLabel("Session", { exact: true }).fill("pane");
  await page.getByLabel("Timeout").fill("300");
  /** @param {string} code */
  const run = async (code) => {
    await page.getByLabel("Source code").fill(code);
    await page.keyboard.press("Control+Enter");
  };
  await run("import matplotlib.pyplot as plt\nzero = 0\nplt.plot([1, 3, 2]); plt.show()");
  await drawn(page.locator("#result img"));
  await run(`from IPython.display import *
print('${markup}')
display(HTML('<b>bold</b><script>document.body.textContent = top.pwned = 1</script>'), SVG('${svg}'))
1 / zero`);
  await shows(page, "#result .traceback", "ZeroDivisionError");
  await shows(page, "#result pre", markup);
  await page.frameLocator("#result iframe[sandbox='']").getByText("bold").waitFor();
  await drawn(page.locator("#result img"));
  await assertInert(page);
});

test("browsing, previewing, downloading and uploading files", async (t) => {
  await mkdir(`${workspace}/folder`);
  await writeFile(`${workspace}/folder/${markup}.html`, `é ${markup}`);
  await writeFile(`${workspace}/folder/image.svg`, svg);
  await writeFile(`${workspace}/folder/large.txt`, "x\n".repeat(1 << 20));
  const page = await open(t, "#files");
  /** @param {string} name */
  const choose = (name) => page.locator("#file-rows button", { hasText: name }).press("Enter");
  await choose("folder/");
  await choose("image.svg");
  await drawn(page.locator("#preview img"));
  await choose("large.txt");
  await shows(page, "#preview", "Only the first 256 KiB");
  await choose(markup);
  await shows(page, "#preview pre", `é ${markup}`);
  await assertInert(page);
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("button", { name: "Download" }).click()]);
  assert.equal(await readFile(await download.path(), "utf8"), `é ${markup}`);

  const buffer = Buffer.from([0, 255, 1]);
  await page.locator("#upload-files").setInputFiles({ name: "new é.bin", mimeType: "application/octet-stream", buffer });
  await choose("new é.bin");
  await shows(page, "#preview", "not text");
  assert.deepEqual(await readFile(`${workspace}/folder/new é.bin`), buffer);
  await page.getByRole("button", { name: "Up", exact: true }).click();
  await shows(page, "#file-rows", "folder/");
  await page.getByLabel("Folder", { exact: true }).fill(`${workspace}/absent`);
  await page.keyboard.press("Enter");
  await shows(page, "#files-error", "absent");
});

test("every pane fits a narrow window, and follows the colour scheme", async (t) => {
  const page = await open(t, "");
  await page.setViewportSize({ width: 360, height: 700 });
  for (const [pane, ready] of [["Activity", "#totals dd"], ["Sandboxes", "#sandbox-rows tr"], ["Services", "#service-rows tr"], ["Plugins", "#plugin-rows tr"], ["Code", "#language option"], ["Files", "#file-rows li"]]) {
    await page.getByRole("link", { name: pane }).press("Enter");
    await page.locator(ready).first().waitFor({ state: "attached" });
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, pane);
  }
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
});
