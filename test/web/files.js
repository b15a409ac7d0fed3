import assert from "node:assert/strict";
import { mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { test } from "node:test";
import { answer, assertInert, drawn, eventually, markup, open, shows, svg, workspace } from "./support.js";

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

/** @type {(t: import("node:test").TestContext, name: string) => Promise<[import("playwright-core").Page, string]>} */
async function openFolder(t, name) {
  const folder = `${workspace}/${name}`;
  await mkdir(folder);
  const page = await open(t, `#files?${new URLSearchParams({ folder })}`);
  await shows(page, "#file-rows", "This folder is empty");
  return [page, folder];
}

/** @type {(page: import("playwright-core").Page, text: string, ...names: string[]) => Promise<void>} */
const upload = (page, text, ...names) => page.locator("#upload-files").setInputFiles(names.map((name) => ({ name, mimeType: "text/plain", buffer: Buffer.from(text) })));

test("an upload asks before it replaces a file, however late that was made", async (t) => {
  const [page, folder] = await openFolder(t, "late");
  await page.route(/v1\/file\/upload/, async (route) => {
    await writeFile(`${folder}/report.txt`, "from a terminal");
    await route.continue();
  }, { times: 1 });
  await upload(page, "uploaded", "report.txt");
  await answer(page, 'Replace "report.txt"', "Cancel");
  await page.locator("#file-rows button", { hasText: "report.txt" }).click();
  await shows(page, "#preview", "from a terminal");
  await upload(page, "uploaded", "report.txt");
  await answer(page, 'Replace "report.txt"', "Replace");
  await shows(page, "#preview", "uploaded");
  await writeFile(`${folder}/report.txt`, "changed once more");
  await page.mouse.move(5, 5);
  await shows(page, "#preview", "changed once more");
  await page.reload();
  await shows(page, "#preview", "changed once more");
});

test("an upload never goes into a folder that has its name", async (t) => {
  const [page, folder] = await openFolder(t, "nested");
  await page.route(/v1\/file\/upload/, async (route) => {
    await mkdir(`${folder}/build`);
    await writeFile(`${folder}/build/build`, "kept");
    await route.continue();
  }, { times: 1 });
  await upload(page, "uploaded", "build");
  await shows(page, "#problems", /Could not upload build: .*directory/i);
  await upload(page, "uploaded", "build");
  await shows(page, "#problems", "Could not upload build: a folder has that name");
  assert.equal(await page.locator("#problems .notice").count(), 1);
  assert.equal(await readFile(`${folder}/build/build`, "utf8"), "kept");
});

test("a failed upload or download names its file", async (t) => {
  const [page, folder] = await openFolder(t, "failing");
  let sent = 0;
  await page.route(/v1\/file\/upload/, (route) => (sent++ ? route.abort() : route.continue()));
  await upload(page, "text", "first.txt", "second.txt");
  await shows(page, "#problems", "Could not upload second.txt: Cannot reach the server");
  await eventually(() => readFile(`${folder}/first.txt`).catch(() => false));
  await page.locator("#file-rows button", { hasText: "first.txt" }).click();
  await shows(page, "#preview", "text");
  // Once a listing has shown that the file is gone, there is no button.
  await new Promise((resolve) => page.route(/v1\/file\/list/, resolve));
  await rm(`${folder}/first.txt`);
  await page.getByRole("button", { name: "Download" }).click();
  await shows(page, "#problems", /Could not download first.txt: .*such file/i);
});
