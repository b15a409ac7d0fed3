// Puts each download in the workspace, whole, and under a name that no other file has.
"use strict";

const { EventEmitter } = require("node:events");
const { constants, rmSync } = require("node:fs");
const fs = require("node:fs/promises");
const path = require("node:path");
const { HOME } = require("./chromium.cjs");
const { Recent, clip } = require("./recent.cjs");

/**
 * @typedef {object} Download
 * @property {string} id
 * @property {string} url
 * @property {string} suggested_filename
 * @property {"in_progress" | "completed" | "failed"} state
 * @property {string} [path]
 * @property {string} [error]
 * @property {number} timestamp When it began, in seconds.
 */

const MAX_LISTED = 200;
const MAX_URL = 2000;
/** With a number and an extension, that fits in a file's name in any script. */
const MAX_STEM = 50;
const INCOMPLETE = `${HOME}/downloads`;

/** Emits "ended" with each download that has. */
class Downloads extends EventEmitter {
  /** @type {Recent<Download>} */
  recent = new Recent(MAX_LISTED);

  /**
   * @param {import("./hub.cjs").Session} session
   * @param {string} folder
   * @param {import("./recent.cjs").Notes} notes
   */
  constructor(session, folder, notes) {
    super();
    this.session = session;
    this.folder = folder;
    this.notes = notes;
    this.setMaxListeners(0);
    rmSync(INCOMPLETE, { recursive: true, force: true });
    session.on("Browser.downloadWillBegin", ({ guid, url, suggestedFilename }) =>
      this.recent.add({ id: guid, url: clip(url, MAX_URL), suggested_filename: suggestedFilename, state: "in_progress", timestamp: Date.now() / 1000 }));
    session.on("Browser.downloadProgress", ({ guid, state, filePath }) => {
      const download = this.recent.entries.find(({ id }) => id === guid);
      if (download && state !== "inProgress") void this.#finish(download, state === "completed", filePath ?? `${INCOMPLETE}/${guid}`);
    });
  }

  /** Tells Chromium where downloads go. A CDP client can change that, and its leaving resets it. */
  claim() {
    return this.session.call("Browser.setDownloadBehavior", { behavior: "allowAndName", downloadPath: INCOMPLETE, eventsEnabled: true });
  }

  /**
   * @param {Download} download
   * @param {boolean} whole
   * @param {string} file
   */
  async #finish(download, whole, file) {
    try {
      if (!whole) throw new Error("it was cancelled or broke off, or the disk is full");
      // Playwright's clients have downloads named by id, in a folder of their own machine. A file with a real name is where a client wants it.
      download.path = path.basename(file) === download.id ? await this.#keep(file, download.suggested_filename) : file;
      download.state = "completed";
      this.notes.add(`A download was saved as ${download.path}`);
    } catch (error) {
      download.state = "failed";
      download.error = /** @type {Error} */ (error).message;
      this.notes.add(`The download of ${download.suggested_filename} failed: ${download.error}`);
    }
    if (path.dirname(file) === INCOMPLETE) await fs.rm(file, { force: true });
    this.emit("ended", download);
  }

  /**
   * Gives a file its place in the folder, and returns that.
   * @param {string} file
   * @param {string} suggested
   */
  async #keep(file, suggested) {
    await fs.mkdir(this.folder, { recursive: true });
    const temporary = path.join(this.folder, `.${path.basename(file)}.part`);
    const [, stem, extension] = /^(.*?)((?:\.tar)?\.\w{1,16})?$/s.exec(path.basename(suggested).replace(/^\.+/, "") || "download") ?? [];
    const shortStem = Buffer.byteLength(stem) > 4 * MAX_STEM ? [...stem].slice(0, MAX_STEM).join("") : stem;
    try {
      await fs.link(file, temporary).catch(() => fs.copyFile(file, temporary, constants.COPYFILE_FICLONE)); // across file systems
      for (let copy = 0; ; copy++) {
        const name = path.join(this.folder, `${shortStem}${copy ? ` (${copy})` : ""}${extension ?? ""}`);
        try {
          await fs.link(temporary, name); // unlike a rename, this replaces nothing
          return name;
        } catch (error) {
          if (/** @type {NodeJS.ErrnoException} */ (error).code !== "EEXIST") throw error;
        }
      }
    } finally {
      await fs.rm(temporary, { force: true });
    }
  }
}

module.exports = { Downloads };
