// Prepares a session for its end: leaves word of its working directory, where the
// session's next process starts, and lets SIGTERM run the code's exit listeners.
"use strict";

const { renameSync, rmSync, writeFileSync } = require("node:fs");

const { JSON, process } = globalThis; // before a cell declares these names

const FILE = `${__dirname}/place`;
/** What a shell reports for a process that SIGTERM has ended. */
const TERMINATED = 143;

/**
 * @typedef {object} Place
 * @property {number} cell The latest cell at the time of the move.
 * @property {string} dir That cell's directory.
 * @property {string} cwd
 */

/**
 * Keeps the latest Place in a file. A missing file says that it is not known.
 * @param {() => {number: number, dir: string}} latestCell
 */
function recordMoves(latestCell) {
  const record = () => {
    const { number, dir } = latestCell();
    try {
      /** @type {Place} */
      const place = { cell: number, dir, cwd: process.cwd() };
      writeFileSync(`${FILE}.new`, JSON.stringify(place));
      renameSync(`${FILE}.new`, FILE);
    } catch {
      rmSync(FILE, { force: true });
    }
  };
  const { chdir } = process;
  process.chdir = (directory) => {
    chdir.call(process, directory);
    record();
  };
  record();
}

/** Catches SIGTERM only once there is an exit listener: a process that catches it cannot be ended in a spin. */
function exitOnTerminate() {
  process.on("newListener", function arm(event) {
    if (event !== "exit") return;
    process.off("newListener", arm);
    // This listener is gone by the time that the code's own decide what to do.
    process.prependOnceListener("SIGTERM", () => {
      if (process.listenerCount("SIGTERM") === 0) process.exit(TERMINATED);
    });
  });
}

module.exports = { exitOnTerminate, recordMoves };
