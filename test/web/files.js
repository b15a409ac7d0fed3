import assert from "node:assert/strict";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { test } from "node:test";
import { assertInert, drawn, markup, open, shows, svg, workspace } from "./support.js";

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
