// `node --session` runs cells in one global scope. Each line of stdin describes one, as JSON.
"use strict";

const { call, send, absolute, lacking } = require("./host.cjs");
const { hooks, startJob, globals } = require("./loop.cjs");
const { Buffer } = require("./buffer.cjs");
const { inspect } = require("./inspect.cjs");
const files = require("./files.cjs");
const loader = require("./loader.cjs");
const process = require("./process.cjs");

// A cell may declare these names.
const { Date, Error, JSON, Object, Promise, String } = globalThis;

/**
 * @typedef {object} Cell
 * @property {string} file Holds the code.
 * @property {string} outputs Gets the value or the error, as a Jupyter output.
 * @property {string} marker Is printed at the end, with the exit code.
 * @property {boolean} [alone] No other follows, so this one waits for its timers and requests, as a script does.
 * @property {string} [cwd]
 * @property {string} [language]
 * @property {Record<string, string>} [env] For this cell only.
 */

/** @type {((error: unknown) => void) | undefined} Ends the cell that is running. */
let fail;
/** Stays set until the cell ends, so that a loop cannot catch its way past an interrupt. */
let interrupted = false;
/** A cell that awaits what never comes waits for its timeout. */
const keepAlive = globals.setInterval(() => {}, 2 ** 30);
const interruption = () => Object.assign(new Error("Script execution was interrupted"), { code: "ERR_SCRIPT_EXECUTION_INTERRUPTED" });

let [rounds, lastCheck] = [1, 0];

/** scan.go has a cell's loops count $rounds down, and then call this. Slow loops get fewer rounds. */
function $check() {
  if ((interrupted ||= fail !== undefined && send({ op: "interrupted" }).value === true)) throw interruption();
  const time = Date.now();
  [rounds, lastCheck] = [time - lastCheck > 100 ? 1 : Math.min(2 * rounds, 4096), time];
  Reflect.set(globalThis, "$rounds", rounds);
}

/** Turns `import a, {b as c} from ` into the start of a declaration that takes them from a namespace. @param {string} head */
function declare(head) {
  const clause = /^import([^]*)from\s*$/.exec(head.replace(/\/\/.*|\/\*[^]*?\*\//g, ""))?.[1] ?? "";
  const [, first, all, named] = /^\s*([^\s,{*]+)?\s*,?\s*(?:\*\s*as\s+(\S+))?(?:\{([^]*)\})?/.exec(clause) ?? [];
  const pattern = `{${first ? `default: ${first},` : ""}${named?.replace(/\s+as\s+/g, ": ").replaceAll("\n", " ") ?? ""}}`;
  return `;var ${all ? `${all}, ${pattern} = ${all}` : pattern} = ${head.replace(/.+/g, "")}`;
}

/** @param {Cell} cell */
async function evaluate({ file, cwd, language }) {
  if (language === "typescript") throw lacking("TypeScript");
  if (cwd) process.chdir(cwd);
  const id = loader.addUnit(absolute("[cell]"));
  Object.assign(globalThis, { require: loader.createRequire(absolute("[cell]")) });
  const { imports, rest } = loader.scan(files.readFile(file, "utf8").replace(/^\uFEFF/, ""), id, true);
  const start = (imports ?? []).map(({ before, head, specifier }) => `${before}${declare(head)}await $units[${id}].import(${specifier});`);
  const { value } = await engine.std.evalScript(start.join("") + rest, { async: true });
  const settled = value instanceof Promise ? await value : value;
  return settled === undefined ? undefined : { output_type: "execute_result", data: { "text/plain": inspect(settled) } };
}

/** @param {any} error */
function errorOutput(error) {
  const [ename, evalue] = error instanceof Error ? [String(error.name), String(error.message)] : ["Error", typeof error === "string" ? error : inspect(error)];
  return { output_type: "error", ename, evalue, traceback: `${error instanceof Error ? "" : "Uncaught "}${inspect(error)}`.split("\n") };
}

/** @param {Cell} cell */
async function runCell(cell) {
  const before = Object.keys(cell.env ?? {}).map((name) => ({ name, value: process.env[name] }));
  Object.assign(process.env, cell.env);
  Reflect.set(globalThis, "$rounds", 0);
  send({ op: "interrupted" }); // drops one that came too late for the last cell
  const output = await new Promise((resolve, reject) => {
    fail = reject;
    evaluate(cell).then((result) => {
      if (!cell.alone) return void globals.setImmediate(resolve, result); // after the cell's own promise jobs
      hooks.idle = () => resolve(result);
      keepAlive.unref();
    }, reject);
  }).catch(errorOutput);
  [fail, interrupted] = [undefined, false];
  keepAlive.ref();
  for (const { name, value } of before) {
    if (value === undefined) delete process.env[name];
    else process.env[name] = value;
  }
  if (output) files.writeFile(cell.outputs, `${JSON.stringify(output)}\n`);
  call({ op: "write", fd: 1 }, `${cell.marker}${output?.output_type === "error" ? 1 : 0}\n`);
}

/** @param {(error: unknown) => void} report Prints an error that no cell is there to take. */
function serve(report) {
  Object.defineProperties(globalThis, { $check: { value: $check }, $rounds: { value: 0, writable: true } });
  hooks.uncaught = (error) => void (process.emit("uncaughtException", error) || (fail ?? report)(error));
  hooks.interrupted = () => fail?.(interruption());
  (async () => {
    for (let input = Buffer.alloc(0); ; ) {
      const end = input.indexOf(10);
      if (end >= 0) {
        await runCell(JSON.parse(input.toString("utf8", 0, end)));
        input = input.subarray(end + 1);
        continue;
      }
      const { body } = await new Promise((resolve) => startJob({ op: "stdin" }, undefined, resolve));
      if (body.length === 0) process.exit(); // with the process.exitCode that a cell has set
      input = Buffer.concat([input, body]);
    }
  })().catch((error) => (report(error), process.exit(1)));
}

module.exports = { serve };
