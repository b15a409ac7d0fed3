// The control thread of a session. It has its own globals and event loop, so
// it keeps the protocol and the timeout whatever a cell does to the main thread.
//
// The plugin sends a Cell as a line of JSON on control.sock, and gets an
// Outcome back. A session outlives a reload of the plugin, so both may only
// gain fields.
"use strict";

const { existsSync } = require("node:fs");
const { Session } = require("node:inspector");
const { createServer } = require("node:net");
const { createInterface } = require("node:readline");
const { parentPort, workerData } = require("node:worker_threads");
const { writeAll } = require("./stdio.cjs");

/**
 * @typedef {object} Cell
 * @property {number} number
 * @property {string} code
 * @property {number} timeout In milliseconds.
 * @property {string} dir The session's directory.
 * @property {boolean} [enter] Go there even if an earlier cell has left it.
 * @property {string} [resume] Where the session's last process had gone from dir.
 * @property {string} [stdin] A file to read as standard input.
 * @property {string[]} [written] Files that the request has just written.
 * @property {Record<string, string>} [env] Variables for this cell alone.
 * @property {boolean} [typescript]
 * @property {string} begin Written to stdout and stderr before the cell runs.
 * @property {string} end Written to both after it.
 */

/**
 * @typedef {object} Outcome
 * @property {number} number
 * @property {string} [result]
 * @property {import("./report.cjs").Failure} [failure]
 * @property {boolean} [cancelling] This is only a notice that the cell is being interrupted early. Its outcome follows.
 * @property {boolean} [timed_out]
 * @property {boolean} [waiting] The cell that timed out had reached an await, and has not ended.
 * @property {boolean} [terminated] Code was terminated for the timeout: the cell's, or a callback's.
 * @property {number[]} [running] Earlier cells that timed out and still run.
 * @property {number[]} [ended] Those that have ended since the last outcome.
 * @property {string} [cwd] The working directory afterwards.
 */

/** How long the main thread may take to answer before it counts as spinning. */
const PATIENCE_MS = 200;
/** Time is counted in ticks. One that comes very late was held up by a frozen sandbox, which does not count. */
const TICK_MS = 100;
const LONGEST_TICK_MS = 3 * TICK_MS;

if (!parentPort) throw new Error("control.cjs runs as a worker of session.cjs");
const main = parentPort;
/** @type {{current: Int32Array, terminated: Int32Array}} */
const { current, terminated } = workerData;

/**
 * @param {number} number
 * @param {number} milliseconds
 * @param {() => boolean} [cancelled] Ends the wait early.
 * @returns {Promise<Outcome | undefined>}
 */
function outcomeWithin(number, milliseconds, cancelled) {
  return new Promise((resolve) => {
    const finish = (/** @type {Outcome | undefined} */ outcome) => {
      if (outcome && outcome.number !== number) return; // of a cell that timed out earlier
      clearTimeout(timer);
      main.off("message", finish);
      resolve(outcome);
    };
    /** @type {NodeJS.Timeout} */
    let timer;
    const tick = (/** @type {number} */ left) => {
      const started = performance.now();
      const spent = () => Math.min(performance.now() - started, LONGEST_TICK_MS);
      if (left > 0 && !cancelled?.()) timer = setTimeout(() => tick(left - spent()), Math.min(left, TICK_MS));
      else finish(undefined);
    };
    tick(milliseconds);
    main.on("message", finish);
  });
}

/**
 * Returns once the main thread's event loop turns again. Terminating a thread
 * that is idle would hit whatever ran next, so it is asked first.
 * @param {number} number
 */
async function interrupt(number) {
  Atomics.store(current, 0, 0);
  /** @type {Session | undefined} */
  let inspector;
  /** @type {Outcome | undefined} */
  let answer;
  for (;;) {
    main.postMessage({ ping: number });
    if ((answer = await outcomeWithin(number, PATIENCE_MS))) break;
    if (!inspector) {
      inspector = new Session();
      inspector.connectToMainThread();
    }
    Atomics.store(terminated, 0, number);
    inspector.post("Runtime.terminateExecution");
  }
  inspector?.disconnect(); // or process.exit would announce a debugger
  return { ...answer, timed_out: true, terminated: inspector !== undefined };
}

/** @param {string} mark */
function fence(mark) {
  for (const fd of [1, 2]) {
    try {
      writeAll(fd, mark);
    } catch {
      // The code has closed the stream, and the plugin does without the mark.
    }
  }
}

/** @param {import("node:net").Socket} socket */
async function serve(socket) {
  for await (const line of createInterface({ input: socket })) {
    /** @type {Cell} */
    const cell = JSON.parse(line);
    fence(cell.begin);
    Atomics.store(current, 0, cell.number);
    main.postMessage(cell);
    const cancelled = () => existsSync(`${__dirname}/cancel-${cell.number}`);
    let outcome = await outcomeWithin(cell.number, cell.timeout, cancelled);
    if (!outcome && cancelled()) socket.write(`${JSON.stringify({ number: cell.number, cancelling: true })}\n`);
    outcome ??= await interrupt(cell.number);
    fence(cell.end);
    socket.write(`${JSON.stringify(outcome)}\n`);
  }
}

// The thread, and with it the process, ends when its one client has gone.
const server = createServer((socket) => {
  server.close();
  serve(socket).then(() => process.exit());
}).listen(`${__dirname}/control.sock`);
