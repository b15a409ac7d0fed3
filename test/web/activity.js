import assert from "node:assert/strict";
import { test } from "node:test";
import { api, assertInert, markup, open, shows } from "./support.js";

test("following, killing and closing a session by keyboard", async (t) => {
  const command = `seq 200; echo '${markup}' | tee /dev/stderr; while read -r line; do echo "heard $line"; done`;
  await api("POST", "v1/bash/exec", { session_id: markup, command, async_mode: true });
  const page = await open(t, "#activity");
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
