// node:events.
"use strict";

const { coded, lacks } = require("./host.cjs");
const { checkCallback } = require("./loop.cjs");

/** @typedef {((...args: any[]) => unknown) & {listener?: Function}} Listener */

/** @type {WeakMap<object, Map<string | symbol, Listener[]>>} A list is replaced, never changed. */
const tables = new WeakMap();
const tableOf = (/** @type {object} */ emitter) => tables.get(emitter) ?? /** @type {never} */ (tables.set(emitter, new Map()).get(emitter));

/**
 * A function and not a class, since older packages call it on their own objects.
 * @type {{new (): import("node:events").EventEmitter} & Record<string, any>}
 */
const EventEmitter = /** @type {any} */ (function EventEmitter() {});

/** @type {(emitter: any, name: string, listener: Listener, first: boolean, once: boolean) => unknown} */
function add(emitter, name, listener, first, once) {
  checkCallback(listener);
  if (tableOf(emitter).has("newListener")) emitter.emit("newListener", name, listener);
  const only = (/** @type {unknown[]} */ ...args) => (emitter.removeListener(name, listener), listener.apply(emitter, args));
  const entry = once ? Object.assign(only, { listener }) : listener;
  const others = emitter.rawListeners(name);
  tableOf(emitter).set(name, first ? [entry, ...others] : [...others, entry]);
  emitter._listening?.(name);
  return emitter;
}

/** @type {Record<string, (this: any, name: any, ...rest: any[]) => unknown>} */
const methods = {
  on(name, listener) {
    return add(this, name, listener, false, false);
  },
  once(name, listener) {
    return add(this, name, listener, false, true);
  },
  prependListener(name, listener) {
    return add(this, name, listener, true, false);
  },
  prependOnceListener(name, listener) {
    return add(this, name, listener, true, true);
  },
  removeListener(name, listener) {
    const list = tableOf(this).get(name) ?? [];
    const at = list.findLastIndex((entry) => entry === listener || entry.listener === listener);
    if (at < 0) return this;
    if (list.length === 1) tableOf(this).delete(name);
    else tableOf(this).set(name, list.toSpliced(at, 1));
    this.emit("removeListener", name, listener);
    return this;
  },
  removeAllListeners(name) {
    if (name === undefined) tableOf(this).clear();
    else tableOf(this).delete(name);
    return this;
  },
  emit(name, ...args) {
    const list = tableOf(this).get(name);
    if (!list && name === "error") throw args[0] instanceof Error ? args[0] : coded("ERR_UNHANDLED_ERROR", `Unhandled error. (${args[0]})`, Error);
    for (const listener of list ?? []) listener.apply(this, args);
    return list !== undefined;
  },
  rawListeners(name) {
    return [...(tableOf(this).get(name) ?? [])];
  },
  listeners(name) {
    return (tableOf(this).get(name) ?? []).map((entry) => entry.listener ?? entry);
  },
  listenerCount(name) {
    return tableOf(this).get(name)?.length ?? 0;
  },
  eventNames() {
    return [...tableOf(this).keys()];
  },
  setMaxListeners(most) {
    return (this._maxListeners = most), this;
  },
  getMaxListeners() {
    return this._maxListeners ?? EventEmitter.defaultMaxListeners;
  },
};
Object.assign(EventEmitter.prototype, methods, { addListener: methods.on, off: methods.removeListener });

/** @type {(emitter: any, name: string) => Promise<unknown[]>} */
const once = (emitter, name) =>
  new Promise((resolve, reject) => {
    if (!emitter.once) return emitter.addEventListener(name, (/** @type {unknown} */ event) => resolve([event]), { once: true });
    emitter.once(name, (/** @type {unknown[]} */ ...args) => (emitter.off("error", reject), resolve(args)));
    return name === "error" || emitter.once("error", reject);
  });

/** @type {(emitter: any, name: string, options?: {close?: string[]}) => AsyncGenerator<any[]>} */
function on(emitter, name, { close = [] } = {}) {
  /** @type {({args: unknown[]} | {error: unknown} | null)[]} */
  const queue = [];
  let wake = () => {};
  const put = (/** @type {(typeof queue)[0]} */ item) => (queue.push(item), wake());
  /** @type {[string, Listener][]} */
  const listeners = [[name, (...args) => put({ args })], ["error", (error) => put({ error })]];
  for (const event of close) listeners.push([event, () => put(null)]);
  for (const pair of listeners) emitter.on(...pair);
  return (async function* () {
    try {
      for (;;) {
        if (queue.length === 0) await new Promise((resolve) => (wake = () => resolve(undefined)));
        for (const item of queue.splice(0)) {
          if (!item) return;
          if ("error" in item) throw item.error;
          yield item.args;
        }
      }
    } finally {
      for (const pair of listeners) emitter.off(...pair);
    }
  })();
}

Object.assign(EventEmitter, { EventEmitter, once, on, defaultMaxListeners: 10, setMaxListeners() {} });
module.exports = lacks(EventEmitter, "events.", "addAbortListener EventEmitterAsyncResource getEventListeners getMaxListeners");
