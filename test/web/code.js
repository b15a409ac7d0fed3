import { test } from "node:test";
import { assertInert, drawn, markup, open, shows, svg } from "./support.js";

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
