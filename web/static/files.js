// The files pane: browses folders. Its address has the folder and the file that is shown.

import { param, setParams } from "./address.js";
import { call } from "./api.js";
import { byId, h, onAction, patch, setText, typed } from "./dom.js";
import { ago, bytes, messageOf } from "./format.js";
import { preview } from "./preview.js";
import { upload } from "./upload.js";

/** @typedef {{name: string, path: string, is_directory: boolean, size: number | null, modified_time: string | null}} FileInfo */

const maxRows = 2000;
/** Listing a folder keeps its sandbox awake, so the list is followed only this long after the user's last move. */
const attentionSpan = 60_000;

const list = byId("file-rows");
const pathField = typed("path", HTMLInputElement);
const picker = typed("upload-files", HTMLInputElement);

let workspace = "";
/** The folder in the address when it was last listed, and as the server then named it. */
let [asked, folder] = ["", ""];
/** @type {FileInfo[]} */
let files = [];
/** The path, size and time of the file in the preview. */
let previewed = "";
let [uploadNote, listNote] = ["", ""];
let lastMove = 0;
/** Counts listings, so that a slow reply cannot overwrite a later one. */
let latest = 0;

/** @param {FileInfo} file */
function row({ name, path, is_directory: isFolder, size, modified_time: modified }) {
  const time = Date.parse(modified ?? "");
  return h("li", { "data-key": path },
    h("button", { class: "row", name: "open", value: path, "aria-current": String(path === param("file")) },
      isFolder ? h("strong", { class: "grow clip" }, `${name}/`) : h("span", { class: "grow clip" }, name),
      h("span", { class: "muted modified" }, time ? ago(time) : ""),
      h("span", { class: "muted size" }, isFolder ? "" : bytes(size ?? 0))));
}

const showNote = () => setText(byId("files-note"), uploadNote || listNote);

/** Reads the file again if the listing shows that it has changed. */
function followFile() {
  const path = param("file");
  const file = files.find((each) => each.path === path);
  const version = JSON.stringify([path, file?.size, file?.modified_time]);
  if (version !== previewed) void preview(path);
  previewed = version;
}

async function browse() {
  const mine = ++latest;
  const path = param("folder") || workspace;
  const reply = await call("POST", "v1/file/list", { path }).catch((error) => new Error(`Could not list ${path}: ${messageOf(error)}`));
  if (mine !== latest) return;
  const failed = reply instanceof Error;
  setText(byId("files-error"), failed ? reply.message : "");
  folder = failed ? path : reply.data.path;
  if (path !== asked) [asked, pathField.value, list.scrollTop] = [path, folder, 0];
  files = failed ? [] : reply.data.files;
  files.sort((a, b) => Number(b.is_directory) - Number(a.is_directory) || a.name.localeCompare(b.name, undefined, { numeric: true }));
  const hadFocus = list.contains(document.activeElement);
  patch(list, files.length || failed ? files.slice(0, maxRows).map(row) : [h("li", {}, h("p", { class: "empty" }, "This folder is empty."))]);
  if (hadFocus && !list.contains(document.activeElement)) list.focus();
  listNote = files.length > maxRows ? `Only the first ${maxRows} of ${files.length} entries are listed.` : (!failed && reply.hint) || "";
  showNote();
  followFile();
}

/** @type {(server: import("./console.js").Server, opened: boolean) => Promise<void>} */
export async function refreshFiles(server, opened) {
  ({ workspace } = server);
  if (opened) [lastMove, previewed] = [Date.now(), ""];
  if (Date.now() - lastMove < attentionSpan) await browse();
}

for (const move of ["pointermove", "pointerdown", "keydown", "focus", "hashchange"]) addEventListener(move, () => (lastMove = Date.now()));

/** @param {string} path */
const enter = (path) => setParams({ folder: path, file: "" });

onAction(list, "open", (path) => {
  if (files.some((each) => each.path === path && each.is_directory)) enter(path);
  else if (path === param("file")) void preview(path);
  else setParams({ file: path });
});
byId("path-form").addEventListener("submit", (event) => {
  event.preventDefault();
  enter(pathField.value);
});
byId("up").addEventListener("click", () => enter(folder.replace(/\/[^/]*\/?$/, "") || "/"));
byId("upload").addEventListener("click", () => picker.click());
picker.addEventListener("change", async () => {
  const chosen = [...(picker.files ?? [])];
  picker.value = "";
  await upload(chosen, folder || workspace, (text) => {
    uploadNote = text;
    showNote();
  });
  // A listing's times are too coarse to show every change.
  [lastMove, previewed] = [Date.now(), ""];
});
