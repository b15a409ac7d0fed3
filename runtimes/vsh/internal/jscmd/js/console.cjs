// The global console.
"use strict";

const { lacks } = require("./host.cjs");
const process = require("./process.cjs");

let indent = "";
/** @type {Map<string, number>} */
const counts = new Map();
/** @type {Map<string, number>} */
const started = new Map();

/** Most of what is printed needs no formatting, and so not inspect.cjs. @param {unknown} arg */
const isPlain = (arg) => (typeof arg === "string" ? !arg.includes("%") : typeof arg === "number" && !Object.is(arg, -0));

/** @type {(stream: "stdout" | "stderr") => (...args: unknown[]) => void} */
const printer = (stream) => (...args) => {
  const text = args.every(isPlain) ? args.join(" ") : require("./inspect.cjs").format(...args);
  process[stream].write(`${indent ? indent + text.replaceAll("\n", `\n${indent}`) : text}\n`);
};
const [log, error] = [printer("stdout"), printer("stderr")];

/** @type {(data: any, only?: string[]) => void} */
function table(data, only) {
  if (data === null || typeof data !== "object") return log(data);
  const { inspect } = require("./inspect.cjs");
  const isObject = (/** @type {unknown} */ value) => value !== null && typeof value === "object";
  const show = (/** @type {any} */ value) =>
    inspect(value, { depth: isObject(value) && !Array.isArray(value) && Object.keys(value).length > 2 ? -1 : 0, maxArrayLength: 3, breakLength: Infinity });
  /** @type {string[][]} The first is the heading. */
  let rows;
  if (data instanceof Map) {
    rows = [["(iteration index)", "Key", "Values"], ...[...data].map((pair, i) => [String(i), ...pair.map(show)])];
  } else if (data instanceof Set) {
    rows = [["(iteration index)", "Values"], ...[...data].map((value, i) => [String(i), show(value)])];
  } else {
    const keys = only ?? Object.keys(Object.assign({}, ...Object.values(data).filter(isObject)));
    const rest = Object.values(data).every(isObject) ? [] : ["Values"];
    const cells = (/** @type {any} */ row) => [
      ...keys.map((key) => (isObject(row) && Object.hasOwn(row, key) ? show(Reflect.get(row, key)) : "")),
      ...rest.map(() => (isObject(row) ? "" : show(row))),
    ];
    rows = [["(index)", ...keys, ...rest], ...Object.entries(data).map(([index, row]) => [index, ...cells(row)])];
  }
  const widths = rows[0].map((_, i) => rows.reduce((most, row) => Math.max(most, row[i].length), 0));
  const rule = (/** @type {string} */ [left, middle, right]) => left + widths.map((width) => "─".repeat(width + 2)).join(middle) + right;
  const [heading, ...lines] = rows.map((row) => `│ ${row.map((cell, i) => cell.padEnd(widths[i])).join(" │ ")} │`);
  return log([rule("┌┬┐"), heading, rule("├┼┤"), ...lines, rule("└┴┘")].join("\n"));
}

/** @type {Record<string, (...args: any[]) => void>} */
const console = {
  log,
  info: log,
  debug: log,
  error,
  warn: error,
  table,
  dir: (value, options) => log(require("./inspect.cjs").inspect(value, options)),
  trace: (...args) => error(Object.assign(new Error(), { name: "Trace" }).stack?.replace(/.*/, () => `Trace: ${require("./inspect.cjs").format(...args)}`)),
  assert: (holds, first, ...rest) => void (holds || error(first === undefined ? "Assertion failed" : `Assertion failed: ${first}`, ...rest)),
  count: (label = "default") => log(`${label}: ${counts.set(label, (counts.get(label) ?? 0) + 1).get(label)}`),
  countReset: (label = "default") => void counts.delete(label),
  group(...args) {
    if (args.length > 0) log(...args);
    indent += "  ";
  },
  groupEnd: () => void (indent = indent.slice(2)),
  time: (label = "default") => void started.set(label, performance.now()),
  timeLog(label = "default", ...args) {
    const since = started.get(label);
    if (since === undefined) process.emitWarning(`No such label '${label}'`);
    else log("%s: %sms", label, Number((performance.now() - since).toFixed(3)), ...args);
  },
  timeEnd: (label = "default") => void (console.timeLog(label), started.delete(label)),
  clear() {}, // only a terminal is cleared
};
console.groupCollapsed = console.group;

module.exports = lacks(console, "console.", "Console");
