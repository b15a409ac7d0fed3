// Uploads files into a folder. Only the server can know whether a name is taken, so it decides.

import { call, request } from "./api.js";
import { confirmed, showProblem } from "./dialogs.js";
import { bytes, messageOf } from "./format.js";

/**
 * Returns false, and changes nothing, if the file exists and may not be replaced.
 * @type {(file: File, path: string, overwrite: boolean) => Promise<boolean>}
 */
async function send(file, path, overwrite) {
  const query = new URLSearchParams({ path, overwrite: String(overwrite) });
  const { success, data, message } = await (await request(`v1/file/upload?${query}`, { method: "PUT", body: file })).json();
  if (!success && data?.error_type !== "already_exists") throw new Error(data?.message ?? message);
  return success;
}

/** @type {(file: File, folder: string) => Promise<void>} */
async function uploadOne(file, folder) {
  const path = `${folder.replace(/\/$/, "")}/${file.name}`;
  // This look only spares sending a large file twice.
  /** @type {import("./files.js").FileInfo[]} */
  const files = (await call("POST", "v1/file/list", { path: folder })).data.files;
  const taken = files.find(({ name }) => name === file.name);
  if (taken?.is_directory) throw new Error("a folder has that name");
  if (!taken && (await send(file, path, false))) return;
  if (await confirmed(`Replace "${file.name}"?`, `${folder} already has a file of that name. Its content will be lost.`, "Replace")) await send(file, path, true);
}

/** @type {HTMLElement | undefined} the failures of the latest upload */
let notice;

/**
 * Tries each file, and names those that fail.
 * @param {File[]} files
 * @param {string} folder
 * @param {(text: string) => void} tell shows the progress
 */
export async function upload(files, folder, tell) {
  notice?.remove();
  /** @type {Map<string, string[]>} */
  const namesByCause = new Map();
  for (const file of files) {
    tell(`Uploading ${file.name} (${bytes(file.size)})…`);
    await uploadOne(file, folder).catch((error) => namesByCause.set(messageOf(error), [...namesByCause.get(messageOf(error)) ?? [], file.name]));
  }
  const failures = [...namesByCause].map(([cause, names]) => `Could not upload ${names.join(", ")}: ${cause}`);
  if (failures.length) notice = showProblem(failures.join(". "));
  tell("");
}
