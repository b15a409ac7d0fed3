// The main thread of a session: evaluates the cells that control.cjs hands it.
// It uses the inspector's REPL mode, as a browser's console does, because that
// alone keeps let and const across cells, with top-level await.
"use strict";

const { closeSync, createReadStream, openSync, read } = require("node:fs");
const { Session } = require("node:inspector");
const { setImmediate } = require("node:timers");
const { types } = require("node:util");
const { Worker } = require("node:worker_threads");
const { followWorkers, hasWork, updateBusyFile } = require("./busy.cjs");
const { exitOnTerminate, recordMoves } = require("./ending.cjs");
const { allowLateInstalls, bind, hasImported, scopeIn } = require("./loader.cjs");
const { lendEnv, withoutTypes } = require("./notebook.cjs");
const { forget } = require("./reload.cjs");
const { report, show } = require("./report.cjs");
const { IMPORT, toScript } = require("./source.cjs");
const { useSynchronousOutput } = require("./stdio.cjs");

const { Atomics, Error, Object, Promise, Set, SyntaxError, process } = globalThis; // before a cell declares these names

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
/** The number of the last cell for whose timeout the control thread terminated code. */
const terminated = new Int32Array(new SharedArrayBuffer(4));

/** The most cells that are followed past their timeouts. */
const MAX_OUTLIVED = 16;
/**
 * The cells that have given way to the event loop and not yet ended, oldest first.
 * @type {Set<number>}
 */
const waiting = new Set();
/**
 * The cells that have ended after their timeouts, and that no outcome has told of.
 * @type {number[]}
 */
const ended = [];

/**
 * The globals that stand for imported variables.
 * @type {Set<string>}
 */
const accessors = new Set();

let dir = "";
/** The latest cell to begin. */
let latest = { number: 0, dir: "" };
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
 * @param {number} number The cell's.
 * @returns {Promise<{value: unknown}>} The value of its last expression.
 */
function evaluate(script, number) {
  const name = `[cell-${number}]`;
  const request = { expression: `${script}\n//# sourceURL=${name}`, replMode: true, awaitPromise: true, objectGroup: BRIDGE };
  return new Promise((resolve, reject) => {
    let failed = false;
    inspector.post("Runtime.evaluate", request, (error, /** @type {Evaluated} */ evaluated) => {
      // The code was terminated, or awaits what can never settle: the timeout answers for both.
      if (error) {
        failed = true;
        waiting.delete(number);
        return;
      }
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
    if (!failed) waiting.add(number);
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
 * Declares the names that a cell imports. A module's variable becomes a global
 * accessor, so that it stays current, unless its name is taken by something else.
 * @param {Awaited<ReturnType<typeof bind>>} imported
 * @param {number} number The cell's.
 */
async function declare({ values, variables }, number) {
  /** @type {string[]} */
  let lexical = [];
  inspector.post("Runtime.globalLexicalScopeNames", {}, (_error, result) => (lexical = result.names));
  for (const [name, accessor] of Object.entries(variables)) {
    if (lexical.includes(name) || (name in globalThis && !accessors.has(name))) continue;
    Object.defineProperty(globalThis, name, accessor);
    accessors.add(name);
    delete values[name];
  }
  bridge.imported = values;
  await evaluate(`const {${Object.keys(values).join()}} = ${BRIDGE}.imported`, number);
  waiting.delete(number);
}

/**
 * @param {Cell} cell
 * @returns {Promise<string | undefined>} Its value, as text.
 */
async function run(cell) {
  latest = { number: cell.number, dir: cell.dir };
  if (cell.dir !== dir || cell.enter) {
    process.chdir(cell.dir);
    dir = cell.dir;
    scope = scopeIn(dir);
    Object.assign(globalThis, scope);
  }
  if (cell.resume) process.chdir(cell.resume);
  forget(cell.written ?? [], hasImported());
  readInputFrom(cell.stdin ?? NO_INPUT);

  lendEnv(cell.env);
  const { script, imports } = toScript(cell.typescript ? withoutTypes(cell.code) : cell.code);
  if (imports.length > 0) {
    waiting.add(cell.number);
    const imported = await bind(imports, scope[IMPORT]);
    if (Atomics.load(current, 0) !== cell.number) return undefined;
    await declare(imported, cell.number);
  }
  const { value } = await evaluate(script, cell.number);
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

/**
 * Adds the state of the session to an outcome, and sends it to the control thread.
 * @param {Outcome} outcome
 */
function answer(outcome) {
  lendEnv();
  updateBusyFile();
  const earlier = [...waiting].filter((number) => number !== outcome.number);
  for (const number of earlier.slice(0, -MAX_OUTLIVED)) waiting.delete(number);
  outcome.running = hasWork() ? earlier : []; // Without work, nothing is left to wake them.
  outcome.ended = ended.splice(0);
  try {
    outcome.cwd = process.cwd();
  } catch {
    // The directory has been removed.
  }
  control.postMessage(outcome);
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

const control = new Worker(`${__dirname}/control.cjs`, { workerData: { current, terminated } });
followWorkers(control);
recordMoves(() => latest);
exitOnTerminate();
control.on("error", (error) => {
  report(error);
  process.exit(1);
});
control.on("exit", () => process.exit());
control.on("message", async (/** @type {Cell | {ping: number}} */ message) => {
  if ("ping" in message) {
    answer({ number: message.ping, waiting: waiting.has(message.ping) });
    if (Atomics.load(terminated, 0) === message.ping) waiting.delete(message.ping); // Most likely it never ends.
  } else if (Atomics.load(current, 0) === message.number) {
    const outcome = await outcomeOf(message);
    const wasWaiting = waiting.delete(message.number);
    // One more turn lets the cell's unhandled rejections be printed as its own.
    if (Atomics.load(current, 0) === message.number) setImmediate(answer, outcome);
    else if (wasWaiting) ended.push(message.number);
  }
});
