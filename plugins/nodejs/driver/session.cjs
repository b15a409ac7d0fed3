// The main thread of a session: evaluates the cells that control.cjs hands it.
// It uses the inspector's REPL mode, as a browser's console does, because that
// alone keeps let and const across cells, with top-level await.
"use strict";

const { closeSync, createReadStream, openSync, read } = require("node:fs");
const { Session } = require("node:inspector");
const { setImmediate } = require("node:timers");
const { types } = require("node:util");
const { Worker } = require("node:worker_threads");
const { allowLateInstalls, bind, scopeIn } = require("./loader.cjs");
const { report, show } = require("./report.cjs");
const { IMPORT, toScript } = require("./source.cjs");
const { useSynchronousOutput } = require("./stdio.cjs");

const { Atomics, Error, Object, Promise, SyntaxError, process } = globalThis; // before a cell declares these names

/** @typedef {import("./control.cjs").Cell} Cell */
/** @typedef {import("./control.cjs").Outcome} Outcome */
/** @typedef {import("node:inspector").Runtime.RemoteObject} RemoteObject */
/** @typedef {import("node:inspector").Runtime.EvaluateReturnType} Evaluated */

const NO_INPUT = "/dev/null";

/** The global through which values cross between this file and the inspector. */
const BRIDGE = "$sandhost";
/** @type {{value?: unknown, imported?: Record<string, unknown>}} */
const bridge = {};
Object.defineProperty(globalThis, BRIDGE, { value: bridge });

const inspector = new Session();
inspector.connect();

/** The number of the cell that may run. The control thread clears it on a timeout. */
const current = new Int32Array(new SharedArrayBuffer(4));

let dir = "";
let scope = scopeIn(process.cwd());
let inputPath = NO_INPUT;
/** @type {import("node:fs").ReadStream | undefined} */
let input;

/**
 * Returns the value that the inspector describes. A session on its own thread answers at once.
 * @param {RemoteObject} remote
 */
function valueOf({ objectId, unserializableValue, value }) {
  inspector.post("Runtime.callFunctionOn", {
    functionDeclaration: `function (value) { ${BRIDGE}.value = value }`,
    executionContextId: 1,
    arguments: [{ objectId, unserializableValue, value }],
  });
  const found = bridge.value;
  bridge.value = undefined;
  inspector.post("Runtime.releaseObjectGroup", { objectGroup: BRIDGE });
  return found;
}

/**
 * @param {string} script
 * @param {string} name What stack traces call it.
 * @returns {Promise<{value: unknown}>} The value of its last expression.
 */
function evaluate(script, name) {
  const request = { expression: `${script}\n//# sourceURL=${name}`, replMode: true, awaitPromise: true, objectGroup: BRIDGE };
  return new Promise((resolve, reject) => {
    inspector.post("Runtime.evaluate", request, (error, /** @type {Evaluated} */ evaluated) => {
      // The code was terminated, or awaits what can never settle: the timeout answers for both.
      if (error) return;
      const { result, exceptionDetails: details } = evaluated;
      const value = valueOf(details?.exception ?? result);
      if (!details) return resolve({ value });
      if (value instanceof SyntaxError && details.text === "Uncaught" && !value.stack?.includes("[cell-")) {
        // An early error has no frame. One at the end of input would point into the sourceURL line.
        const lines = script.split("\n").length;
        const place = details.lineNumber < lines ? `${details.lineNumber + 1}:${details.columnNumber + 1}` : lines;
        value.stack = `${value}\n    at ${name}:${place}`;
      }
      reject(value);
    });
  });
}

/**
 * Makes a file the standard input, of child processes too.
 * @param {string} path
 */
function readInputFrom(path) {
  input = undefined;
  if (path === NO_INPUT && inputPath === NO_INPUT) return;
  inputPath = path;
  // Node has no dup2, but a new descriptor is the lowest that is free.
  closeSync(0);
  const fd = openSync(path, "r");
  if (fd !== 0) {
    closeSync(fd);
    throw new Error("stdin could not be replaced, as background work opened a file at the same moment; start a new session");
  }
}

/**
 * @param {Cell} cell
 * @returns {Promise<string | undefined>} Its value, as text.
 */
async function run(cell) {
  if (cell.dir !== dir || cell.enter) {
    process.chdir(cell.dir);
    dir = cell.dir;
    scope = scopeIn(dir);
    Object.assign(globalThis, scope);
  }
  for (const file of cell.written ?? []) delete require.cache[file];
  readInputFrom(cell.stdin ?? NO_INPUT);

  const name = `[cell-${cell.number}]`;
  const { script, imports } = toScript(cell.code);
  if (imports.length > 0) {
    const imported = await bind(imports, scope[IMPORT]);
    if (Atomics.load(current, 0) !== cell.number) return undefined;
    bridge.imported = imported;
    await evaluate(`const {${Object.keys(imported).join()}} = ${BRIDGE}.imported`, name);
  }
  const { value } = await evaluate(script, name);
  // Not any thenable: awaiting a query builder, say, would run the query.
  const last = types.isPromise(value) ? await value : value;
  return last === undefined ? undefined : show(last);
}

/**
 * @param {Cell} cell
 * @returns {Promise<Outcome>}
 */
async function outcomeOf(cell) {
  try {
    return { number: cell.number, result: await run(cell) };
  } catch (thrown) {
    return { number: cell.number, failure: report(thrown) };
  }
}

useSynchronousOutput();
allowLateInstalls();
Object.defineProperty(process, "stdin", {
  configurable: true,
  enumerable: true,
  get: () => (input ??= createReadStream("", { fd: 0, fs: { read, close: (_fd, done) => done() } })), // descriptor 0 stays open
});
process.on("uncaughtException", report);
process.on("unhandledRejection", report);

const control = new Worker(`${__dirname}/control.cjs`, { workerData: current });
control.on("error", (error) => {
  report(error);
  process.exit(1);
});
control.on("exit", () => process.exit());
control.on("message", async (/** @type {Cell | {ping: number}} */ message) => {
  if ("ping" in message) {
    control.postMessage({ number: message.ping, timed_out: true });
  } else if (Atomics.load(current, 0) === message.number) {
    const outcome = await outcomeOf(message);
    // One more turn lets the cell's unhandled rejections be printed as its own.
    setImmediate(() => control.postMessage(outcome));
  }
});
