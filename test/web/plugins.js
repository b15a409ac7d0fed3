// The server has every bundled plugin disabled, and the rogue one added.

import { test } from "node:test";
import { api, open, proxy, shows } from "./support.js";

test("a crash is shown, and a pane without its plugin says so", async (t) => {
  await api("POST", "v1/rogue/exit", {});
  const page = await open(t, "#plugins");
  await shows(page, "#plugin-rows th", "rogue 1.0.0");
  await shows(page, "#plugin-rows .grant", /spawn\s*bash/);
  await shows(page, "#plugin-rows td", /\d m?s$/);
  await shows(page, "#plugin-rows .crash", "Crashed");
  for (const pane of ["Code", "Files"]) {
    await page.getByRole("link", { name: pane }).click();
    await page.getByText(`The ${pane.toLowerCase()} plugin is disabled`).waitFor();
  }
  await page.goto(`${proxy}/box/terminal`);
  await shows(page, "[role=alert]", "The shell plugin is disabled");
});
