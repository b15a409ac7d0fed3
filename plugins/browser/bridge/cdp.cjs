// Serves the clients of the CDP URL.
"use strict";

const { Failure } = require("./failure.cjs");

/** @typedef {import("./hub.cjs").Message} Message */

/** The host drops a longer line. */
const MAX_MESSAGE = 32 << 20;
const MAX_CLIENTS = 32;

let clients = 0;

/**
 * Connects a client to a tab, or to the browser.
 * @param {import("./browser.cjs").Browser} browser
 * @param {{id?: string}} target
 * @param {import("./main.cjs").Stream} stream
 * @returns {(message: string) => void}
 */
function relayCDP(browser, { id: targetID }, stream) {
  /** @param {Message} message */
  const send = (message) => {
    const text = JSON.stringify(message);
    if (Buffer.byteLength(text) < MAX_MESSAGE) stream.send(text);
    else if (message.id !== undefined) send({ id: message.id, sessionId: message.sessionId, error: { code: -32000, message: `the result has more than ${MAX_MESSAGE >> 20} MiB` } });
  };
  const connecting = browser.hub.connect(targetID).then(
    (connection) => Object.assign(connection, { onmessage: send, onclose: stream.end }),
    () => stream.end(), // the tab has closed
  );
  clients++;
  browser.dialogs.attend(stream.signal);
  stream.signal.addEventListener("abort", async () => {
    clients--;
    await (await connecting)?.close();
    if (clients === 0) await browser.downloads.claim();
  });
  return (text) => {
    const message = parseCommand(text);
    if (message) void connecting.then((connection) => connection?.send(message));
    else send({ error: { code: -32600, message: "A message must be a JSON object with an integer id and a method" } });
  };
}

/**
 * Chromium could not say which client a malformed command came from.
 * @param {string} text
 * @returns {Message | undefined}
 */
function parseCommand(text) {
  try {
    const message = JSON.parse(text);
    return (message.id | 0) === message.id && typeof message.method === "string" ? message : undefined;
  } catch {
    return undefined;
  }
}

/** @type {import("./main.cjs").Operations} */
const operations = {
  /** Says why {@link relayCDP} would fail, while a client can still be told. */
  async admit_cdp({ hub }, /** @type {{id?: string}} */ { id }) {
    if (clients >= MAX_CLIENTS) throw new Failure(429, `${MAX_CLIENTS} CDP clients are connected, which is the limit`);
    if (id) await hub.root.call("Target.getTargetInfo", { targetId: id }).catch(() => Promise.reject(new Failure(404, "there is no such tab; /cdp/json/list has those that are open")));
  },

  async cdp_version({ hub }) {
    const { product, protocolVersion, userAgent, jsVersion, revision } = await hub.root.call("Browser.getVersion");
    return { Browser: product, "Protocol-Version": protocolVersion, "User-Agent": userAgent, "V8-Version": jsVersion, "WebKit-Version": `537.36 (${revision})` };
  },

  async cdp_list(browser) {
    await browser.current();
    return (await browser.describeTabs()).map(({ id, title, url }) => ({ id, type: "page", title, url, description: "" }));
  },
};

module.exports = { operations, relayCDP };
