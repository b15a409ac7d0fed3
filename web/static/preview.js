// Shows a file as text or as an image, and downloads it.

import { request, ticketed } from "./api.js";
import { attempt } from "./dialogs.js";
import { byId, h, setText } from "./dom.js";
import { bytes, messageOf } from "./format.js";

const maxText = 256 << 10;
const maxImage = 8 << 20;
const imageTypes = new Map(Object.entries({ png: "png", jpg: "jpeg", jpeg: "jpeg", gif: "gif", webp: "webp", avif: "avif", svg: "svg+xml" }));

let reading = new AbortController();

/** @param {string} text */
const remark = (text) => h("p", { class: "empty" }, text);

/**
 * Reads up to limit bytes of a file, and leaves the rest on the server.
 * @type {(path: string, limit: number, signal: AbortSignal | null) => Promise<{head: Blob, whole: boolean}>}
 */
async function readHead(path, limit, signal) {
  const reader = (await request(`v1/file/download?${new URLSearchParams({ path })}`, { signal })).body?.getReader();
  const chunks = [];
  let size = 0;
  while (reader && size <= limit) {
    const { value } = await reader.read();
    if (!value) break;
    chunks.push(value);
    size += value.length;
  }
  await reader?.cancel();
  return { head: new Blob(chunks).slice(0, limit), whole: size <= limit };
}

/**
 * A blob: address would have this page's origin, and an SVG opened from one
 * in a new tab could run scripts there. A data: address has no origin.
 * @type {(blob: Blob) => Promise<string>}
 */
const dataAddress = (blob) => new Promise((resolve, reject) => {
  const reader = new FileReader();
  reader.onload = () => resolve(String(reader.result));
  reader.onerror = () => reject(reader.error);
  reader.readAsDataURL(blob);
});

/** @param {string} path */
const nameOf = (path) => path.slice(path.lastIndexOf("/") + 1);

/** @type {(path: string, signal: AbortSignal) => Promise<HTMLElement[]>} */
async function render(path, signal) {
  const name = nameOf(path);
  const type = imageTypes.get(name.slice(name.lastIndexOf(".") + 1).toLowerCase());
  const { head, whole } = await readHead(path, type ? maxImage : maxText, signal);
  if (!head.size) return [remark("This file is empty.")];
  if (type) {
    if (!whole) return [remark(`An image over ${bytes(maxImage)} is not shown. Download it instead.`)];
    const image = h("img", { alt: name, src: await dataAddress(new Blob([head], { type: `image/${type}` })) });
    image.onerror = () => image.replaceWith(remark("This is not an image that the browser can read."));
    return [image];
  }
  const text = new TextDecoder().decode(await head.arrayBuffer(), { stream: !whole });
  if (text.includes("\0")) return [remark("This file is not text. Download it instead.")];
  return [...(whole ? [] : [h("p", { class: "notice" }, `Only the first ${bytes(maxText)} are shown.`)]), h("pre", {}, text)];
}

/** @param {string} path */
async function download(path) {
  // A browser tells the page nothing of a download that fails, so the file is tried first.
  await readHead(path, 0, null);
  h("a", { href: (await ticketed("v1/file/download", { path })).href, download: nameOf(path) }).click();
}

let shownPath = "";

/**
 * Shows a file as it is now, or nothing for "".
 * @param {string} path
 */
export async function preview(path) {
  reading.abort();
  const { signal } = (reading = new AbortController());
  const view = byId("preview");
  const name = nameOf(path);
  setText(byId("preview-name"), name || "Preview");
  if (path !== shownPath) view.replaceChildren(remark(path ? "Loading…" : "Select a file to see it."));
  shownPath = path;
  byId("download").hidden = !path;
  byId("download").onclick = () => attempt(`download ${name}`, () => download(path));
  if (!path) return;
  const shown = await render(path, signal).catch((error) => new Error(`Could not read the file: ${messageOf(error)}`));
  if (signal.aborted) return;
  const failed = shown instanceof Error;
  byId("download").hidden = failed;
  view.replaceChildren(...(failed ? [h("p", { class: "notice bad", role: "alert" }, shown.message)] : shown));
}
