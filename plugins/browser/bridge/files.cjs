// The files that requests name.
"use strict";

const { randomUUID } = require("node:crypto");
const fs = require("node:fs/promises");
const { homedir } = require("node:os");
const path = require("node:path");

/**
 * A path starts in the workspace, which is the bridge's working directory, or with "~" in the home folder.
 * @param {string} name
 */
const resolve = (name) => path.resolve(name.replace(/^~(?=\/|$)/, homedir));

/**
 * Replaces a file, whole or not at all, and makes its folders. Returns its absolute path.
 * @param {string} name
 * @param {(temporary: string) => Promise<unknown>} write
 */
async function save(name, write) {
  const file = resolve(name);
  const temporary = path.join(path.dirname(file), `.${randomUUID()}.part`);
  await fs.mkdir(path.dirname(file), { recursive: true });
  try {
    await write(temporary);
    await fs.rename(temporary, file);
  } finally {
    await fs.rm(temporary, { force: true });
  }
  return file;
}

/**
 * Only the user may read the file, since logs and states hold cookies and tokens.
 * @type {(name: string, value: unknown) => Promise<string>}
 */
const saveJSON = (name, value) => save(name, (temporary) => fs.writeFile(temporary, `${JSON.stringify(value, null, 2)}\n`, { mode: 0o600 }));

module.exports = { resolve, save, saveJSON };
