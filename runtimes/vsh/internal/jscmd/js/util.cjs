// node:util.
"use strict";

const { coded, lacks, lazy } = require("./host.cjs");
const { checkCallback, nextTick } = require("./loop.cjs");
const { inspect, format } = require("./inspect.cjs");

const PROMISIFIED = Symbol.for("nodejs.util.promisify.custom");

/** @param {any} original */
function promisify(original) {
  checkCallback(original);
  if (original === setTimeout) return require("./small.cjs").timers.promises.setTimeout;
  /** @type {(this: unknown, ...args: unknown[]) => Promise<unknown>} */
  const promisified = function (...args) {
    return new Promise((resolve, reject) => original.call(this, ...args, (/** @type {unknown} */ error, /** @type {unknown} */ value) => (error ? reject(error) : resolve(value))));
  };
  return original[PROMISIFIED] ?? promisified;
}

/** @type {(a: any, b: any, strict: boolean, parents?: [unknown, unknown][]) => boolean} */
function deepEqual(a, b, strict, parents = []) {
  // eslint-disable-next-line eqeqeq -- the loose comparison is what assert.deepEqual means
  if (typeof a !== "object" || typeof b !== "object" || !a || !b) return Object.is(a, b) || (!strict && (Object(a) === a) === (Object(b) === b) && a == b);
  if (a === b || parents.some(([x, y]) => x === a && y === b)) return true;
  const same = (/** @type {unknown} */ x, /** @type {unknown} */ y) => deepEqual(x, y, strict, [...parents, [a, b]]);
  const kind = (/** @type {unknown} */ value) => Object.prototype.toString.call(value);
  if (kind(a) !== kind(b) || (strict && Object.getPrototypeOf(a) !== Object.getPrototypeOf(b)) || (Array.isArray(a) && a.length !== b.length)) return false;
  if ([Date, Number, String, Boolean].some((type) => a instanceof type) && !Object.is(a.valueOf(), b.valueOf())) return false;
  if ([RegExp, Error, require("./url.cjs").URL].some((type) => a instanceof type) && String(a) !== String(b)) return false;
  if (a instanceof ArrayBuffer) return same(new Uint8Array(a), new Uint8Array(b));
  if (a instanceof Map || a instanceof Set) {
    const left = [...b];
    for (const item of a) {
      const at = left.findIndex((other) => same(item, other));
      if (at < 0) return false;
      left.splice(at, 1);
    }
    if (left.length > 0) return false;
  }
  const keysOf = (/** @type {object} */ value) => Reflect.ownKeys(value).filter((key) => Object.prototype.propertyIsEnumerable.call(value, key));
  const keys = keysOf(a);
  return keys.length === keysOf(b).length && keys.every((key) => Object.hasOwn(b, key) && same(a[key], b[key]));
}

/** @param {{args?: string[], options?: Record<string, any>, strict?: boolean, allowPositionals?: boolean}} [config] */
function parseArgs({ args, options = {}, strict = true, allowPositionals = !strict } = {}) {
  const rest = [...(args ?? process.argv.slice(require("./host.cjs").program.file ? 2 : 1))];
  const values = Object.create(null);
  const positionals = [];
  while (rest.length > 0) {
    const arg = String(rest.shift());
    if (arg === "--" || !/^-./.test(arg)) {
      positionals.push(...(arg === "--" ? rest.splice(0) : [arg]));
      continue;
    }
    const [, long, attached] = /^--([^=]+)(?:=([^]*))?$/.exec(arg) ?? [];
    const name = long ?? Object.keys(options).find((name) => options[name].short === arg[1]) ?? arg[1];
    const option = Object.hasOwn(options, name) ? options[name] : {};
    if (strict && !option.type) throw coded("ERR_PARSE_ARGS_UNKNOWN_OPTION", `Unknown option '${long ? `--${long}` : arg.slice(0, 2)}'`);
    if (!long && arg.length > 2 && option.type !== "string") rest.unshift(`-${arg.slice(2)}`);
    const value = attached ?? (option.type !== "string" || (!long && arg.slice(2)) || rest.shift());
    if (strict && typeof value !== option.type) throw coded("ERR_PARSE_ARGS_INVALID_OPTION_VALUE", `Option '--${name}' ${value === undefined ? "argument missing" : "does not take an argument"}`);
    values[name] = option.multiple ? [...(values[name] ?? []), value] : (value ?? true);
  }
  if (positionals.length > 0 && !allowPositionals) throw coded("ERR_PARSE_ARGS_UNEXPECTED_POSITIONAL", `Unexpected argument '${positionals[0]}'. This command does not take positional arguments`);
  for (const [name, option] of Object.entries(options)) if (option.default !== undefined) values[name] ??= option.default;
  return { values, positionals };
}

/** @type {Record<string, (value: unknown) => boolean>} */
const types = { isNativeError: (value) => value instanceof Error, isTypedArray: (value) => ArrayBuffer.isView(value) && !(value instanceof DataView) };
for (const name of "ArrayBuffer AsyncFunction DataView Date GeneratorFunction Map Promise RegExp Set Uint8Array WeakMap WeakSet".split(" ")) {
  types[`is${name}`] = (value) => Object.prototype.toString.call(value) === `[object ${name}]`;
}

/** @satisfies {Record<string, (...args: any[]) => any>} */
const functions = {
  inspect,
  format,
  parseArgs,
  promisify: Object.assign(promisify, { custom: PROMISIFIED }),
  isArray: Array.isArray,
  isDeepStrictEqual: (a, b) => deepEqual(a, b, true),
  inherits: (child, parent) => void Object.setPrototypeOf(Object.assign(child, { super_: parent }).prototype, parent.prototype),
  deprecate: (original) => original,
  debuglog: () => () => {},
  callbackify: (original) => (/** @type {any[]} */ ...args) => {
    const done = args.pop();
    original(...args).then((/** @type {unknown} */ value) => nextTick(done, null, value), (/** @type {unknown} */ error) => nextTick(done, error));
  },
};

const util = lacks({ ...functions, types }, "util.", "aborted formatWithOptions getSystemErrorName MIMEType parseEnv stripVTControlCharacters styleText");
for (const name of ["TextEncoder", "TextDecoder"]) lazy(util, name, () => Reflect.get(require("./buffer.cjs"), name));
module.exports = Object.assign(util, { _deepEqual: deepEqual });
