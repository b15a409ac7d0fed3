// The files pane: browses folders and uploads into them.

import { call } from "./api.js";
import { byId, h, onAction, patch, setText, typed } from "./dom.js";
import { ago, bytes, messageOf } from "./format.js";
import { preview } from "./preview.js";

/** @typedef {{name: string, path: string, is_directory: boolean, size: number | null, modified_time: string | null}} FileInfo */

const maxRows = 2000;

const list = byId("file-rows");
const pathField = typed("path", HTMLInputElement);
const picker = typed("upload-files", HTMLInputElement);

let folder = "";
let selected = "";
/** @type {FileInfo[]} */
let files = [];
/** Counts listings, so that a slow reply cannot overwrite a later one. */
let latest = 0;

/** @param {FileInfo} file */
function row({ name, path, is_directory: isFolder, size, modified_time: modified }) {
  const time = Date.parse(modified ?? "");
  return h("li", { "data-key": path },
    h("button", { class: "row", name: "open", value: path, "aria-current": String(path === selected) },
      isFolder ? h("strong", { class: "grow clip" }, `${name}/`) : h("span", { class: "grow clip" }, name),
      h("span", { class: "muted modified" }, time ? ago(time) : ""),
      h("span", { class: "muted size" }, isFolder ? "" : bytes(size ?? 0))));
}

const render = () => patch(list, files.length ? files.slice(0, maxRows).map(row) : [h("li", {}, h("p", { class: "empty" }, "This folder is empty."))]);

/** @param {string} path */
async function browse(path) {
  const mine = ++latest;
  const { data, hint } = await call("POST", "v1/file/list", { path });
  if (mine !== latest) return;
  const hadFocus = list.contains(document.activeElement);
  if (folder !== data.path) list.scrollTop = 0;
  folder = pathField.value = data.path;
  files = data.files;
  files.sort((a, b) => Number(b.is_directory) - Number(a.is_directory) || a.name.localeCompare(b.name, undefined, { numeric: true }));
  render();
  if (hadFocus && !list.contains(document.activeElement)) list.focus();
  setText(byId("files-note"), files.length > maxRows ? `Only the first ${maxRows} of ${files.length} entries are listed.` : hint ?? "");
}

/** @param {File[]} chosen */
async function upload(chosen) {
  const into = folder;
  const taken = new Set(files.map(({ name }) => name));
  try {
    for (const file of chosen) {
      if (taken.has(file.name) && !confirm(`Replace "${file.name}"?`)) continue;
      setText(byId("files-note"), `Uploading ${file.name} (${bytes(file.size)})…`);
      const form = new FormData();
      form.append("path", `${into.replace(/\/$/, "")}/${file.name}`);
      form.append("file", file);
      await call("POST", "v1/file/upload", form);
    }
  } finally {
    await browse(folder);
  }
}

/** @param {Promise<void>} work */
async function report(work) {
  setText(byId("files-error"), "");
  await work.catch((error) => setText(byId("files-error"), messageOf(error)));
}

/** @type {(server: import("./console.js").Server, opened: boolean) => void} */
export function refreshFiles({ workspace }, opened) {
  if (opened) void report(browse(folder || workspace));
}

onAction(list, "open", (path) => {
  const file = files.find((each) => each.path === path);
  if (!file || file.is_directory) {
    void report(browse(path));
    return;
  }
  selected = path;
  render();
  void preview(file);
});
byId("path-form").addEventListener("submit", (event) => {
  event.preventDefault();
  void report(browse(pathField.value));
});
byId("up").addEventListener("click", () => report(browse(folder.replace(/\/[^/]*\/?$/, "") || "/")));
byId("upload").addEventListener("click", () => picker.click());
picker.addEventListener("change", () => {
  void report(upload([...(picker.files ?? [])]));
  picker.value = "";
});
