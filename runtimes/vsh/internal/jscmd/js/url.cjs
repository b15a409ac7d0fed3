// node:url. The host parses.
"use strict";

const { send, coded, lacks } = require("./host.cjs");
const inspect = (/** @type {unknown} */ value) => require("./inspect.cjs").inspect(value);

const CUSTOM = Symbol.for("nodejs.util.inspect.custom");
const PARTS = ["href", "origin", "protocol", "username", "password", "host", "hostname", "port", "pathname", "search", "searchParams", "hash"];

/** Leaves what is not well formed as it is. @param {string} text */
const percentDecode = (text) => text.replace(/(%[\da-f]{2})+/gi, (run) => require("./buffer.cjs").Buffer.from(run.replaceAll("%", ""), "hex").toString());
const formEncode = (/** @type {string} */ text) => encodeURIComponent(text.toWellFormed()).replace(/[!'()~]/g, (c) => `%${c.charCodeAt(0).toString(16).toUpperCase()}`).replaceAll("%20", "+");

/** @type {(query: string) => string[][]} */
const parseQuery = (query) =>
  query.replace(/^\?/, "").split("&").filter(Boolean).map((pair) => (/^([^=]*)=?([^]*)/.exec(pair.replaceAll("+", " ")) ?? []).slice(1).map(percentDecode));

/** @type {WeakMap<URLSearchParams, {pairs: string[][], changed?: () => void}>} */
const states = new WeakMap();
const stateOf = (/** @type {URLSearchParams} */ params) => /** @type {NonNullable<ReturnType<typeof states.get>>} */ (states.get(params));

class URLSearchParams {
  /** @param {any} [init] */
  constructor(init = "") {
    const given = Object(init) !== init ? parseQuery(String(init)) : Symbol.iterator in init ? [...init] : Object.entries(init);
    states.set(this, { pairs: given.map((pair) => [String(pair[0]), String(pair[1])]) });
  }

  get #pairs() {
    return stateOf(this).pairs;
  }
  set #pairs(pairs) {
    stateOf(this).pairs = pairs;
    stateOf(this).changed?.();
  }
  get size() {
    return this.#pairs.length;
  }
  /** @type {(name: string, value: unknown) => void} */
  append(name, value) {
    this.#pairs = [...this.#pairs, [String(name), String(value)]];
  }
  /** @type {(name: string, value?: unknown) => void} */
  delete(name, value) {
    this.#pairs = this.#pairs.filter((pair) => pair[0] !== String(name) || (value !== undefined && pair[1] !== String(value)));
  }
  /** @type {(name: string, value: unknown) => void} */
  set(name, value) {
    const at = this.#pairs.findIndex(([key]) => key === String(name));
    this.#pairs = this.#pairs.filter(([key]) => key !== String(name)).toSpliced(at < 0 ? Infinity : at, 0, [String(name), String(value)]);
  }
  /** @param {string} name */
  getAll(name) {
    return this.#pairs.filter(([key]) => key === String(name)).map(([, value]) => value);
  }
  /** @type {(name: string) => string | null} */
  get(name) {
    return this.getAll(name)[0] ?? null;
  }
  /** @type {(name: string, value?: unknown) => boolean} */
  has(name, value) {
    return this.getAll(name).some((own) => value === undefined || own === String(value));
  }
  sort() {
    this.#pairs = this.#pairs.toSorted(([a], [b]) => Number(a > b) - Number(a < b));
  }
  entries() {
    return this.#pairs.map((pair) => [...pair]).values();
  }
  keys() {
    return this.#pairs.map(([key]) => key).values();
  }
  values() {
    return this.#pairs.map(([, value]) => value).values();
  }
  /** @param {(value: string, key: string, params: this) => void} visit */
  forEach(visit) {
    for (const [key, value] of this.#pairs) visit(value, key, this);
  }
  [Symbol.iterator]() {
    return this.entries();
  }
  toString() {
    return this.#pairs.map((pair) => pair.map(formEncode).join("=")).join("&");
  }
  [CUSTOM]() {
    return `URLSearchParams {${this.#pairs.map((pair) => ` ${pair.map(inspect).join(" => ")}`)}${this.size ? " " : ""}}`;
  }
}

/** @type {(input: unknown, base?: unknown) => Record<string, string> | null} */
const parse = (input, base) => send({ op: "url", path: String(input), dir: base === undefined ? "" : String(base) }).value;

class URL {
  /** @type {Record<string, string>} */
  #parts = {};
  #params = new URLSearchParams();

  static canParse = (/** @type {unknown} */ input, /** @type {unknown} */ base) => parse(input, base) !== null;

  static {
    for (const name of PARTS.filter((name) => !Object.hasOwn(this.prototype, name))) {
      Object.defineProperty(this.prototype, name, {
        /** @this {URL} */
        get() {
          return this.#parts[name];
        },
        /** @this {URL} @param {unknown} value */
        set(value) {
          this.#take(name === "href" ? parse(value) : this.#with(name, value), value);
        },
      });
    }
  }

  /** @param {unknown} input @param {unknown} [base] */
  constructor(input, base) {
    this.#take(parse(input, base), input);
    stateOf(this.#params).changed = () => (this.#parts = this.#with("search", this.#params));
  }

  /** @type {(name: string, value: unknown) => Record<string, string>} */
  #with(name, value) {
    return send({ op: "url", path: this.#parts.href, name, to: String(value) }).value;
  }

  /** @type {(parts: Record<string, string> | null, input: unknown) => void} */
  #take(parts, input) {
    if (!parts) throw Object.assign(coded("ERR_INVALID_URL", "Invalid URL"), { input: String(input) });
    this.#parts = parts;
    stateOf(this.#params).pairs = parseQuery(parts.search);
  }

  get origin() {
    return /^(https?|wss?|ftp):$/.test(this.#parts.protocol) ? `${this.#parts.protocol}//${this.#parts.host}` : "null";
  }
  get searchParams() {
    return this.#params;
  }
  toString() {
    return this.#parts.href;
  }
  toJSON() {
    return this.#parts.href;
  }
  [CUSTOM]() {
    return `URL ${inspect(Object.fromEntries(PARTS.map((name) => [name, Reflect.get(this, name)])))}`;
  }
}

/** @param {unknown} url */
function fileURLToPath(url) {
  const parts = parse(url);
  if (parts?.protocol !== "file:") throw coded("ERR_INVALID_URL_SCHEME", "The URL must be of scheme file");
  return percentDecode(parts.pathname);
}

/** @param {string} path */
function pathToFileURL(path) {
  const whole = require("./path.cjs").resolve(path).replace(/\/?$/, (slash) => (path.endsWith("/") ? "/" : slash));
  return new URL(`file://${encodeURI(whole).replace(/[?#]/g, encodeURIComponent)}`);
}

module.exports = lacks({ URL, URLSearchParams, fileURLToPath, pathToFileURL }, "url.", "domainToASCII domainToUnicode format parse resolve urlToHttpOptions");
