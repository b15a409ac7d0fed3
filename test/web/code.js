import assert from "node:assert/strict";
import { test } from "node:test";
import { api, assertInert, drawn, eventually, markup, open, shows, svg } from "./support.js";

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

/** @type {(page: import("playwright-core").Page, code: string) => Promise<void>} */
async function start(page, code) {
  await page.locator("#run:not([aria-disabled])").waitFor();
  await page.getByLabel("Source code").fill(code);
  await page.keyboard.press("Control+Enter");
}

/** @param {import("playwright-core").Page} page */
const stop = (page) => page.getByRole("button", { name: "Stop the code" }).click();

for (const [language, assign, loop, add] of [
  ["python", "x = 41", "print('looping', flush=True)\nwhile True: pass", "x + 1"],
  ["javascript", "let x = 41", "console.log('looping'); for (;;);", "x + 1"],
  ["bash", "x=41", "echo looping; while :; do sleep 0.1; done", "echo $((x + 1))"],
]) {
  test(`${language} keeps its variables by default, through a Stop and a reload`, async (t) => {
    const page = await open(t, "#code");
    await page.getByLabel("Language").selectOption(language);
    await page.getByLabel("Timeout").fill("300");
    await start(page, assign);
    await start(page, loop);
    await shows(page, "#result", "looping");
    await stop(page);
    await shows(page, "#run-state", "stopped");
    await start(page, loop);
    await shows(page, "#run-state", "running");
    await shows(page, "#result", "looping");
    await page.reload();
    await page.locator("#language option").first().waitFor({ state: "attached" });
    assert.equal(await page.getByLabel("Source code").inputValue(), loop);
    if (language === "python") await shows(page, "#run-state", "an earlier cell is running");
    await stop(page);
    await shows(page, "#run-state", /stopped|nothing|ended/);
    await start(page, add);
    await shows(page, "#result", /^42\s*$/);
  });
}

test("progress, Markdown and JSON look as in a notebook", async (t) => {
  const page = await open(t, "#code");
  await page.getByLabel("Timeout").fill("300");
  await start(page, `from IPython.display import *
for i in range(101): print(f"\\r{i}% done", end="", flush=True)
print("\\nabc\\b\\bX")
display(Markdown("""# Title\\n**bold** [bad](javascript:top.pwned=1) ![gone](http://127.0.0.1:1/x.png)\\n\\n${markup}\\n\\n| a |\\n|---|\\n| cell |"""))
display(JSON({"key": [1]}))`);
  await shows(page, "#run-state", "ok");
  assert.equal(await page.locator("#result > pre").first().textContent(), "100% done\naXc\n");
  await shows(page, "#result h1", "Title");
  await shows(page, "#result td", "cell");
  await shows(page, "#result pre", /\{\s+"key": \[\s+1/);
  assert.equal(await page.locator("#result a, #result img").count(), 0);
  await assertInert(page);
});

test("Stop withdraws a cell that is held", async (t) => {
  const page = await open(t, "#code");
  await start(page, 'print("deploy-prod")');
  await shows(page, "#run-state", "waiting for approval");
  await stop(page);
  await shows(page, "#run-state", "stopped");
  await eventually(async () => (await api("GET", "v1/holds")).holds.length === 0);
});

test("colours are kept, and plain HTML needs no frame", async (t) => {
  const page = await open(t, "#code");
  await page.getByLabel("Timeout").fill("300");
  await start(page, String.raw`from IPython.display import *
print("\x1b[31mred\x1b[0m \x1b[48;5;31mplain")
display(HTML("<b>short</b>"), HTML("<b onclick='top.pwned=1'>framed</b>"))`);
  await shows(page, "#run-state", "ok");
  assert.deepEqual(await page.locator("#result .ansi-red").allTextContents(), ["red"]);
  assert.deepEqual(await page.locator("#result b").allTextContents(), ["short"]);
  await page.frameLocator("#result iframe").getByText("framed").waitFor();
});

test("Tab indents, and leaves the editor after Escape", async (t) => {
  const page = await open(t, "#code");
  const source = page.getByLabel("Source code");
  await source.fill("if x:\n");
  await source.press("Tab");
  await source.pressSequentially("y");
  assert.equal(await source.inputValue(), "if x:\n    y");
  for (const key of ["Control+a", "Tab"]) await page.keyboard.press(key);
  assert.equal(await source.inputValue(), "    if x:\n        y");
  await page.keyboard.press("Shift+Tab");
  assert.equal(await source.inputValue(), "if x:\n    y");
  for (const key of ["Escape", "Tab"]) await page.keyboard.press(key);
  assert.notEqual(await page.evaluate(() => document.activeElement?.id), "source");
});
