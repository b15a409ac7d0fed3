// Keeps the file "busy" in place while the session has work pending: whatever
// would keep a script from ending. The server stops an idle sandbox, and a timer
// uses no CPU to be seen by.
"use strict";

const { rmSync, writeFileSync } = require("node:fs");
const { setInterval, clearInterval } = require("node:timers");
const { Worker } = require("node:worker_threads");

const { Set, WeakSet, process } = globalThis; // before a cell declares these names

/** @type {{_getActiveHandles?(): {fd?: number}[]}} */
const internals = /** @type {never} */ (process);

const FILE = `${__dirname}/busy`;
const POLL_MS = 250;

/**
 * The code's workers, which Node does not list among its resources.
 * @type {Set<Worker>}
 */
const workers = new Set();
/** @type {WeakSet<Worker>} */
const unreferenced = new WeakSet();
/** @type {NodeJS.Timeout | undefined} */
let poll;

/** @param {Worker} control The driver's own worker. */
function followWorkers(control) {
  const { ref, unref } = Worker.prototype;
  Worker.prototype.ref = function () {
    unreferenced.delete(this);
    ref.call(this);
  };
  Worker.prototype.unref = function () {
    unreferenced.add(this);
    unref.call(this);
  };
  process.on("worker", (worker) => {
    if (worker === control) return;
    workers.add(worker);
    worker.once("exit", () => workers.delete(worker));
  });
}

function hasWork() {
  // Node lists its own stdout and stderr once it has opened them, as for a warning at the start.
  const outputs = internals._getActiveHandles?.().filter(({ fd }) => fd === 1 || fd === 2).length ?? 0;
  // One more resource is the port to the control thread.
  return process.getActiveResourcesInfo().length > outputs + 1 || [...workers].some((worker) => !unreferenced.has(worker));
}

/** Makes the file agree with the work that is pending, and keeps it so until there is none. */
function updateBusyFile() {
  try {
    if (hasWork()) {
      poll ??= setInterval(updateBusyFile, POLL_MS).unref();
      writeFileSync(FILE, "", { flag: "a" });
    } else if (poll) {
      rmSync(FILE, { force: true });
      clearInterval(poll);
      poll = undefined;
    }
  } catch {
    // As on a full disk. The next poll tries again.
  }
}

module.exports = { followWorkers, hasWork, updateBusyFile };
