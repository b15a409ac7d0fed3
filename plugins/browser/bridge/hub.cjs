// Shares Chromium's one pipe among any number of CDP clients. Each gets a session of its own
// with the browser or with a tab, and to the client that session looks like a whole connection.
"use strict";

const { EventEmitter } = require("node:events");
const { splitter } = require("./splitter.cjs");

/**
 * @typedef {object} Message
 * @property {number} [id]
 * @property {string} [method]
 * @property {any} [params]
 * @property {any} [result]
 * @property {{code: number, message: string}} [error]
 * @property {string} [sessionId]
 */

const MAX_MESSAGE = 256 << 20;
/** Chromium answers a command for a session that has just ended as if it were the hub's, so the hub's ids start far from a client's. */
const FIRST_ID = 1 << 30;
const NO_SESSION = { code: -32001, message: "Session with given id not found." };

/** Commands and events on a connection. */
class Session extends EventEmitter {
  /** @type {Map<number, {resolve(result: any): void, reject(error: Error): void}>} */
  #calls = new Map();
  #lastID = FIRST_ID;
  #closed = false;

  /** @param {{send(message: Message): void, close(): void}} connection */
  constructor(connection) {
    super();
    this.connection = connection;
  }

  /**
   * @param {string} method
   * @param {object} [params]
   * @returns {Promise<any>}
   */
  call(method, params) {
    return new Promise((resolve, reject) => {
      if (this.#closed) throw new Error("the tab has been closed");
      this.#calls.set(++this.#lastID, { resolve, reject });
      this.connection.send({ id: this.#lastID, method, params });
    });
  }

  /** @param {Message} message */
  receive({ id, method, params, result, error }) {
    if (id === undefined) return void this.emit(method ?? "", params);
    const call = this.#calls.get(id);
    this.#calls.delete(id);
    if (error) call?.reject(new Error(error.message));
    else call?.resolve(result);
  }

  close() {
    if (this.#closed) return;
    this.#closed = true;
    this.connection.close();
    for (const { reject } of this.#calls.values()) reject(new Error("the tab has been closed"));
    this.#calls.clear();
  }
}

/** One client's connection. It is a transport as Playwright takes them. */
class Connection {
  /** @type {((message: Message) => void) | undefined} */
  onmessage;
  /** @type {(() => void) | undefined} */
  onclose;

  /**
   * @param {Hub} hub
   * @param {string} root The session that stands for the connection.
   */
  constructor(hub, root) {
    this.hub = hub;
    this.root = root;
  }

  /** @param {Message} message */
  send({ id, method, params, sessionId }) {
    if (this.hub.owners.get(sessionId || this.root) === this) this.hub.write({ id, method, params, sessionId: sessionId || this.root });
    else queueMicrotask(() => this.onmessage?.({ id, error: NO_SESSION, sessionId }));
  }

  /** @param {Message} message */
  receive(message) {
    if (message.method === "Target.attachedToTarget") this.hub.owners.set(message.params.sessionId, this);
    if (message.method === "Target.detachedFromTarget") this.hub.owners.delete(message.params.sessionId);
    if (message.sessionId === this.root) delete message.sessionId;
    this.onmessage?.(message);
  }

  /** Resolves when Chromium has undone what the client had set. */
  async close() {
    if (!this.hub.owners.has(this.root)) return;
    for (const [session, owner] of this.hub.owners) if (owner === this) this.hub.owners.delete(session);
    this.onclose?.();
    await this.hub.root.call("Target.detachFromTarget", { sessionId: this.root }).catch(() => {}); // its tab has gone
  }
}

class Hub {
  /**
   * The connection of each session.
   * @type {Map<string, Connection>}
   */
  owners = new Map();

  /** @param {{input: import("node:stream").Writable, output: import("node:stream").Readable}} pipe */
  constructor({ input, output }) {
    /** @param {Message} message */
    this.write = (message) => void input.write(`${JSON.stringify(message)}\0`);
    /** The pipe's own session with the browser. */
    this.root = new Session({ send: this.write, close() {} });
    this.root.on("Target.detachedFromTarget", ({ sessionId }) => void this.owners.get(sessionId)?.close());
    const route = (/** @type {Message} */ message) => (message.sessionId ? this.owners.get(message.sessionId) : this.root)?.receive(message);
    // Playwright must have acted on a reply before the next event comes, so each message gets a turn of its own.
    output.on("data", splitter("\0", MAX_MESSAGE, (text) => setImmediate(route, JSON.parse(text))));
  }

  /**
   * Connects to a tab or, without one, to the browser.
   * @param {string} [targetId]
   */
  async connect(targetId) {
    const { sessionId } = await (targetId ? this.root.call("Target.attachToTarget", { targetId, flatten: true }) : this.root.call("Target.attachToBrowserTarget"));
    const connection = new Connection(this, sessionId);
    this.owners.set(sessionId, connection);
    return connection;
  }

  /**
   * Opens a session of the bridge's own with a tab.
   * @param {string} targetId
   */
  async attach(targetId) {
    const connection = await this.connect(targetId);
    const session = new Session(connection);
    connection.onmessage = (message) => session.receive(message);
    connection.onclose = () => session.close();
    return session;
  }
}

module.exports = { Hub, Session };
