// The server has the image busybox, a build of "app" that has succeeded, and one of "broken" that has failed.

import assert from "node:assert/strict";
import { test } from "node:test";
import { answer, api, assertInert, button, markup, open, shows } from "./support.js";

test("an image leads to its build's log, makes a sandbox, and is deleted", async (t) => {
  const page = await open(t, "#images");
  await page.getByRole("link", { name: /^Build log of app/ }).click();
  await shows(page, "#build-log", "made");
  await page.reload();
  await shows(page, "#build-log", `made ${markup} with *******`);
  await page.getByRole("link", { name: "broken" }).click();
  await shows(page, "#build-log", "no compiler");
  await shows(page, "#build-error", "Dockerfile line 2");
  await assertInert(page);
  await page.goBack();
  await shows(page, "#build-log", "made");
  await page.goBack();

  await page.getByRole("button", { name: /^New sandbox from app/ }).click();
  await answer(page, "New sandbox from app", "Create");
  await shows(page, "#secrets", "Created the sandbox");
  assert.match((await api("GET", "v1/sandboxes")).sandboxes[0].image, /^app/);
  await page.getByRole("button", { name: /^Delete app/ }).click();
  await answer(page, "Delete the image app", "Delete");
  await page.locator("#image-rows tr", { hasText: "app" }).waitFor({ state: "detached" });
});

test("a pull stores an image, or says why it cannot", async (t) => {
  const page = await open(t, "#images");
  const image = page.locator("dialog[open]").getByLabel("Image");
  await button(page, "Pull an image").click();
  await image.fill(`${process.env.REGISTRY}/absent`);
  await image.press("Enter");
  await shows(page, "dialog[open] [role=alert]", "absent");
  await image.fill(`${process.env.REGISTRY}/tools:1`);
  await image.press("Enter");
  await shows(page, "#image-rows", "tools:1");
});
