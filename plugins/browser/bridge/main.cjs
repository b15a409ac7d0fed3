// The bridge between the browser plugin and Chromium. It runs in the sandbox, and ends when Chromium does.
//
// The plugin connects to bridge.sock once for each request, and sends a Request as a line of JSON.
// It gets back two lines: a Head, and the data. A request for one of the streams gets neither; from then
// on each line, in both directions, is one message of a WebSocket.
// A bridge outlives a reload of the plugin, so these types may only gain fields.
"use strict";

const { createServer } = require("node:net");
const { Browser } = require("./browser.cjs");
const { relayCDP } = require("./cdp.cjs");
const { Failure, explain } = require("./failure.cjs");
const { splitter } = require("./splitter.cjs");
const { watch } = require("./viewer.cjs");

/**
 * @typedef {object} Request
 * @property {string} op
 * @property {any} input As the manifest describes it.
 * @property {string} [file] Where an operation puts an image that is the whole reply.
 * @property {boolean} [no_hint] The client's reply has no hint unless it is a failure, so notes wait for a later one.
 */

/**
 * @typedef {object} Head
 * @property {number} [status] Of a failure.
 * @property {string} [message]
 * @property {string} [field] The input that is at fault.
 * @property {string} [hint]
 */

/**
 * @typedef {object} Call What an operation has besides its input.
 * @property {string} file
 * @property {AbortSignal} signal Fires when the caller has gone.
 */

/** @typedef {Record<string, (browser: Browser, input: any, call: Call) => Promise<unknown>>} Operations */

/**
 * @typedef {object} Stream A WebSocket's client.
 * @property {(message: string) => void} send
 * @property {() => void} end
 * @property {AbortSignal} signal Fires when it has gone.
 */

/** @type {Operations} */
const operations = {
  ...require("./actions.cjs").operations,
  ...require("./cdp.cjs").operations,
  ...require("./content.cjs").operations,
  ...require("./elements.cjs").operations,
  ...require("./navigation.cjs").operations,
  ...require("./network.cjs").operations,
  ...require("./record.cjs").operations,
  ...require("./state.cjs").operations,
  ...require("./tools.cjs").operations,
  ...require("./wait.cjs").operations,
};

/**
 * Each returns the function that takes the client's messages.
 * @type {Record<string, (browser: Browser, input: any, stream: Stream) => (message: string) => void>}
 */
const streams = { cdp: relayCDP, watch };

const MiB = 1 << 20;
const MAX_REQUEST = 32 * MiB;
const MAX_DATA = 16 * MiB;
/** A client that is this far behind is dropped. */
const MAX_UNSENT = 64 * MiB;

/**
 * @param {Browser} browser
 * @param {Request} request
 * @param {AbortSignal} signal
 * @returns {Promise<[Head, string]>}
 */
async function perform(browser, { op, input, file = "", no_hint: noHint }, signal) {
  /** @type {Head} */
  let head = {};
  let data = "null";
  try {
    if (!Object.hasOwn(operations, op)) throw new Failure(409, "the browser was started by another version of the plugin; POST /v1/browser/restart");
    const result = await operations[op](browser, input, { file, signal });
    const text = JSON.stringify(result, (_, value) => (typeof value === "bigint" ? String(value) : value)) ?? "null";
    if (Buffer.byteLength(text) > MAX_DATA) throw new Failure(413, `the result has more than ${MAX_DATA / MiB} MiB; ask for a part of it`);
    data = text;
  } catch (error) {
    const { status, message, field } = explain(error);
    head = { status, message, field };
  }
  return [{ ...head, hint: noHint && !head.status ? "" : browser.notes.take() }, data];
}

/**
 * @param {Browser} browser
 * @param {import("node:net").Socket} socket
 */
function serve(browser, socket) {
  const gone = new AbortController();
  socket.on("close", () => gone.abort()).on("error", () => socket.destroy());
  /** @type {Stream} */
  const stream = {
    send: (message) => void (socket.writableLength > MAX_UNSENT ? socket.destroy() : socket.write(`${message}\n`)),
    end: () => void socket.end(),
    signal: gone.signal,
  };
  /** @param {string} line */
  let take = (line) => {
    /** @type {Request} */
    const request = JSON.parse(line);
    if (Object.hasOwn(streams, request.op)) take = streams[request.op](browser, request.input, stream);
    else void perform(browser, request, gone.signal).then(([head, data]) => socket.end(`${JSON.stringify(head)}\n${data}\n`));
  };
  socket.on("data", splitter("\n", MAX_REQUEST, (line) => take(line)));
}

async function main() {
  const browser = await Browser.start(require(`${__dirname}/options.json`));
  process.on("SIGTERM", () => void browser.close());
  // A page can close at any moment, which fails whatever was being asked of it.
  process.on("unhandledRejection", (error) => console.error(error));
  createServer((socket) => serve(browser, socket)).listen(`${__dirname}/bridge.sock`);
}

main().catch((error) => {
  console.error(explain(error).message);
  process.exit(1);
});
