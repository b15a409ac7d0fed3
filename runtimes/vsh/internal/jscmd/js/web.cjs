// The globals for events, for aborting and for cloning.
"use strict";

const { globals } = require("./loop.cjs");
const EventEmitter = require("./events.cjs");

class Event {
  /** @param {string} type */
  constructor(type) {
    this.type = type;
  }
}

class EventTarget {
  #emitter = new EventEmitter();

  /** @type {(type: string, listener: (event: Event) => void, options?: {once?: boolean}) => void} */
  addEventListener(type, listener, options) {
    this.#emitter.off(type, listener)[options?.once ? "once" : "on"](type, listener);
  }
  /** @type {(type: string, listener: (event: Event) => void) => void} */
  removeEventListener(type, listener) {
    this.#emitter.off(type, listener);
  }
  /** @param {Event} event */
  dispatchEvent(event) {
    if (this.#emitter.listenerCount(event.type) > 0) this.#emitter.emit(event.type, Object.assign(event, { target: this }));
    return true;
  }
}

class AbortSignal extends EventTarget {
  aborted = false;
  /** @type {unknown} */
  reason = undefined;
  /** @type {((event: Event) => void) | null} */
  onabort = null;

  /** @param {unknown} [reason] */
  static abort(reason) {
    return abort(new AbortSignal(), reason);
  }
  /** @param {number} delay */
  static timeout(delay) {
    const signal = new AbortSignal();
    globals.setTimeout(() => abort(signal, new DOMException("The operation was aborted due to timeout", "TimeoutError")), delay).unref();
    return signal;
  }
  /** @param {AbortSignal[]} others */
  static any(others) {
    const signal = new AbortSignal();
    for (const other of others) {
      if (other.aborted) abort(signal, other.reason);
      else other.addEventListener("abort", () => abort(signal, other.reason));
    }
    return signal;
  }
  throwIfAborted() {
    if (this.aborted) throw this.reason;
  }
}

/** @type {(signal: AbortSignal, reason?: unknown) => AbortSignal} */
function abort(signal, reason = new DOMException("This operation was aborted", "AbortError")) {
  if (signal.aborted) return signal;
  Object.assign(signal, { aborted: true, reason }).onabort?.(new Event("abort"));
  signal.dispatchEvent(new Event("abort"));
  return signal;
}

class AbortController {
  signal = new AbortSignal();
  /** @param {unknown} [reason] */
  abort(reason) {
    abort(this.signal, reason);
  }
}

/** @type {(value: any, copies: Map<unknown, unknown>) => any} */
function clone(value, copies) {
  if (typeof value === "function" || typeof value === "symbol") throw new DOMException(`${String(value)} could not be cloned.`, "DataCloneError");
  if (Object(value) !== value || copies.has(value)) return copies.get(value) ?? value;
  if (value instanceof ArrayBuffer) return value.slice(0);
  if (value instanceof Date || value instanceof RegExp || ArrayBuffer.isView(value)) return Reflect.construct(value.constructor, [value]);
  if (value instanceof Error) return Object.assign(Reflect.construct(Reflect.get(globalThis, value.name) ?? Error, [value.message]), { stack: value.stack });
  /** @type {any} */
  const copy = value instanceof Map ? new Map() : value instanceof Set ? new Set() : Array.isArray(value) ? Array(value.length) : {};
  copies.set(value, copy);
  if (value instanceof Map) value.forEach((item, key) => copy.set(clone(key, copies), clone(item, copies)));
  if (value instanceof Set) value.forEach((item) => copy.add(clone(item, copies)));
  for (const key of Object.keys(value)) Object.defineProperty(copy, key, { value: clone(value[key], copies), writable: true, enumerable: true, configurable: true });
  return copy;
}

module.exports = { Event, EventTarget, AbortSignal, AbortController, structuredClone: (/** @type {unknown} */ value) => clone(value, new Map()) };
