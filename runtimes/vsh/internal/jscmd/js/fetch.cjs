// fetch. The host makes the request, and reads the whole response before the promise settles.
"use strict";

const { lacking, lacks } = require("./host.cjs");
const { startJob } = require("./loop.cjs");
const { Blob, TextDecoder, bytesOf } = require("./buffer.cjs");
const { URL, URLSearchParams } = require("./url.cjs");

class Headers {
  /** @type {Map<string, string[]>} */
  #values = new Map();

  /** @param {any} [init] */
  constructor(init = []) {
    for (const [name, value] of Symbol.iterator in init ? init : Object.entries(init)) this.append(name, value);
  }

  /** @type {(name: string, value: unknown) => void} */
  append(name, value) {
    const text = String(value).trim();
    if (!/^[\w!#$%&'*+.^`|~-]+$/.test(name) || /[\0\r\n]/.test(text)) throw new TypeError(`Headers: ${JSON.stringify(name)} has an invalid name or value`);
    this.#values.set(name.toLowerCase(), [...(this.#values.get(name.toLowerCase()) ?? []), text]);
  }
  /** @type {(name: string, value: unknown) => void} */
  set(name, value) {
    this.delete(name);
    this.append(name, value);
  }
  /** @param {string} name */
  delete(name) {
    this.#values.delete(name.toLowerCase());
  }
  /** @param {string} name */
  get(name) {
    return this.#values.get(name.toLowerCase())?.join(", ") ?? null;
  }
  /** @param {string} name */
  has(name) {
    return this.#values.has(name.toLowerCase());
  }
  getSetCookie() {
    return [...(this.#values.get("set-cookie") ?? [])];
  }
  keys() {
    return [...this.#values.keys()].sort().values();
  }
  values() {
    return [...this.keys()].map((name) => this.get(name)).values();
  }
  entries() {
    return [...this.keys()].map((name) => [name, this.get(name)]).values();
  }
  /** @param {(value: unknown, name: unknown, headers: this) => void} visit */
  forEach(visit) {
    for (const [name, value] of this) visit(value, name, this);
  }
  [Symbol.iterator]() {
    return this.entries();
  }
  [Symbol.for("nodejs.util.inspect.custom")]() {
    return `Headers ${require("./inspect.cjs").inspect(Object.fromEntries(this))}`;
  }
}

/** What a request and a response share. */
class Message {
  bodyUsed = false;
  #content;

  /** @param {any} body @param {unknown} [headers] */
  constructor(body, headers) {
    this.headers = new Headers(headers ?? []);
    if (body?.[Symbol.asyncIterator]) throw lacking("A stream as a body");
    const type = typeof body === "string" ? "text/plain;charset=UTF-8" : body instanceof URLSearchParams ? "application/x-www-form-urlencoded;charset=UTF-8" : body instanceof Blob && body.type;
    if (type && !this.headers.has("content-type")) this.headers.set("content-type", type);
    this.#content = body === undefined || body === null ? null : body instanceof Blob ? body : bytesOf(body);
  }

  /** @returns {Promise<Uint8Array>} */
  async bytes() {
    if (this.bodyUsed) throw new TypeError("Body is unusable: Body has already been read");
    this.bodyUsed = this.#content !== null;
    return new Uint8Array(this.#content instanceof Blob ? await this.#content.arrayBuffer() : (this.#content ?? 0));
  }
  async arrayBuffer() {
    return (await this.bytes()).buffer;
  }
  async text() {
    return new TextDecoder().decode(await this.bytes());
  }
  async json() {
    return JSON.parse(await this.text());
  }
  async blob() {
    return new Blob([await this.bytes()], { type: this.headers.get("content-type") ?? "" });
  }
  clone() {
    const copy = Object.assign(Reflect.construct(Message, [this.#content], this.constructor), this);
    return Object.assign(copy, { headers: new Headers(this.headers) });
  }

  /** The body as a stream of one chunk. */
  get body() {
    const whole = async function* (/** @type {Message} */ message) {
      yield await message.bytes();
    };
    const chunks = whole(this);
    const reader = { read: () => chunks.next(), cancel: async () => {}, releaseLock() {} };
    return this.#content && lacks({ [Symbol.asyncIterator]: () => chunks, getReader: () => reader, cancel: reader.cancel }, "A body's ", "pipeThrough pipeTo tee");
  }
}
lacks(Message.prototype, "A body's ", "formData");

class Request extends Message {
  /** @param {any} input @param {any} [init] */
  constructor(input, init) {
    /** @type {any} */
    const given = { ...(input instanceof Request ? input : { url: input }), ...init };
    super(given.body ?? (input instanceof Request ? input._given : null), given.headers);
    if (!URL.canParse(given.url, undefined)) throw new TypeError(`Failed to parse URL from ${given.url}`);
    this.url = String(new URL(given.url));
    this.method = String(given.method ?? "GET").replace(/^(delete|get|head|options|post|put)$/i, (method) => method.toUpperCase());
    this.redirect = given.redirect ?? "follow";
    this.signal = given.signal;
    this._given = given.body ?? given._given;
    if (this.body && /^(GET|HEAD)$/.test(this.method)) throw new TypeError("Request with GET/HEAD method cannot have body.");
  }
}

class Response extends Message {
  url = "";
  redirected = false;

  /** @type {(value: unknown, init?: any) => Response} */
  static json = (value, init) => new Response(new Blob([JSON.stringify(value)], { type: "application/json" }), init);

  /** @param {unknown} [body] @param {{status?: number, statusText?: string, headers?: unknown}} [init] */
  constructor(body, { status = 200, statusText = "", headers } = {}) {
    super(body, headers);
    this.status = status;
    this.statusText = statusText;
    this.ok = status >= 200 && status < 300;
  }
}

/** @type {(input: unknown, init?: unknown) => Promise<Response>} */
async function fetch(input, init) {
  const request = new Request(input, init);
  const { url, method, redirect, signal } = request;
  const headers = Object.entries({ accept: "*/*", "user-agent": "node", ...Object.fromEntries(request.headers) });
  const content = await request.bytes();
  signal?.throwIfAborted();
  return new Promise((resolve, reject) => {
    const abort = () => (cancel(), reject(signal.reason));
    const cancel = startJob({ op: "fetch", path: url, method, redirect, headers }, content, ({ value, body, error }) => {
      signal?.removeEventListener("abort", abort);
      // Node's message is only "fetch failed". Most scripts print no more, and a refusal must say why.
      if (error) return reject(new TypeError(error.code ? "fetch failed" : `fetch failed: ${error.message}`, { cause: Object.assign(new Error(error.message), error) }));
      const pairs = Object.entries(value.headers).flatMap(([name, list]) => list.map((/** @type {string} */ item) => [name, item]));
      return resolve(Object.assign(new Response(body, { ...value, headers: pairs }), { url: value.url, redirected: value.redirected }));
    });
    signal?.addEventListener("abort", abort);
  });
}

module.exports = { fetch, Headers, Request, Response };
