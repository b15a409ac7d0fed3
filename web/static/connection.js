// A shell session's WebSocket, which reconnects until the shell has gone or the server refuses.

import { ApiError, call, get, identify, isNotFound, sandbox, server, ticketed } from "./api.js";
import { messageOf } from "./format.js";

/** Characters in one input message. JSON makes at most 6 bytes of each, and a message may have 1 MiB. */
const piece = 32 * 1024;
const firstDelay = 250;
const maxDelay = 10_000;
/** The server pings every 30 s, so a longer silence is a dead link. */
const maxSilence = 75_000;
/** Tries in a row that a server which can be reached may fail. */
const maxFailures = 5;

/**
 * @typedef {"connected" | "reconnecting" | "exited" | "unknown" | "failed"} State
 * @typedef {object} Listener
 * @property {(state: State, cause?: string) => void} state
 * @property {(id: string) => void} joined comes before the first screen
 * @property {(screen: {cols: number, rows: number, text: string}) => void} screen
 * @property {(text: string) => void} output
 * @property {(answer: () => void) => void} sync is to answer once all that came before has been drawn
 * @property {(reason: string) => void} held the reason is empty when the wait is over
 * @property {(cause: string) => void} refused
 */

const noSandbox = `There is no sandbox "${sandbox}". It may have expired or been deleted.`;

/**
 * Returns the sandbox's status without waking it: "gone" if there is no such sandbox, and "" if the server does not say.
 * @returns {Promise<string>}
 */
const sandboxStatus = () => get(`${server}v1/sandboxes/${sandbox}`).then(({ status }) => status, (error) => (isNotFound(error) ? "gone" : ""));

/** @param {unknown} error of a request to the shell's routes */
async function explain(error) {
  if (!isNotFound(error)) return messageOf(error);
  return (await sandboxStatus()) === "gone" ? noSandbox : "The shell plugin is disabled. Enable it under [plugins.shell] in sandbox.toml.";
}

export class Connection {
  /** @type {WebSocket | undefined} */
  #socket;
  #delay = firstDelay;
  #failures = 0;
  #identified = false;

  /**
   * @param {string} id empty for a new session
   * @param {Listener} listener
   */
  constructor(id, listener) {
    this.id = id;
    this.listener = listener;
  }

  /** Joins the session. */
  open() {
    this.#failures = 0;
    void this.#connect();
  }

  /** Joins the session with a new shell, if it has none. One that has ended comes back in its directory. */
  async restart() {
    try {
      await this.#create();
      this.open();
    } catch (error) {
      this.listener.state("failed", await explain(error));
    }
  }

  async #create() {
    this.id = (await call("POST", "v1/shell/sessions/create", { id: this.id || null })).data.session_id;
  }

  async #connect() {
    let address;
    try {
      if (!this.#identified) await identify();
      this.#identified = true;
      address = await ticketed("v1/shell/ws", { screen: "true", ...(this.id && { session_id: this.id }) });
    } catch (error) {
      await this.#fail(error);
      return;
    }
    address.protocol = address.protocol.replace("http", "ws");
    const socket = (this.#socket = new WebSocket(address));
    let joined = false;
    const giveUp = () => {
      socket.onmessage = socket.onclose = null;
      socket.close();
      this.#retry("The server has gone silent.");
    };
    let watchdog = setTimeout(giveUp, maxSilence);
    socket.onmessage = (event) => {
      clearTimeout(watchdog);
      watchdog = setTimeout(giveUp, maxSilence);
      joined = true;
      this.#receive(socket, JSON.parse(event.data));
    };
    socket.onclose = ({ code }) => {
      clearTimeout(watchdog);
      // Joining again would start a new shell, which is for the user to choose.
      if (code === 1000) void this.#ended();
      else if (joined) this.#retry("The connection was lost.");
      else void this.#diagnose();
    };
  }

  /**
   * @param {WebSocket} socket
   * @param {{type: string, data: any}} message
   */
  #receive(socket, { type, data }) {
    switch (type) {
      case "session_id":
        this.id = data;
        this.#delay = firstDelay;
        this.#failures = 0;
        this.listener.state("connected");
        return this.listener.joined(data);
      case "screen":
        return this.listener.screen(data);
      case "output":
        return this.listener.output(data);
      case "ping":
        return this.send("pong", data);
      case "sync":
        return this.listener.sync(() => socket === this.#socket && this.send("synced"));
      case "held":
        return this.listener.held(data);
      case "error":
        return this.listener.refused(data);
    }
  }

  async #ended() {
    const status = await sandboxStatus();
    if (status === "gone") this.listener.state("failed", noSandbox);
    else if (status.startsWith("stop") || status.startsWith("paus")) this.listener.state("exited", `The sandbox is ${status}. A new shell starts it again.`);
    else this.listener.state("exited", "The shell has exited, or its session was closed.");
  }

  /** A browser hides why a handshake failed, so this asks over HTTP. */
  async #diagnose() {
    try {
      const { sessions } = await get("v1/shell/sessions");
      if (this.id && !Object.hasOwn(sessions, this.id)) {
        this.listener.state("unknown", `There is no session "${this.id}". It may have expired, been closed, or ended when its sandbox stopped.`);
        return;
      }
      await this.#create();
      throw new Error("The server answers, but its WebSocket does not open. A proxy must pass on the Upgrade header.");
    } catch (error) {
      await this.#fail(error);
    }
  }

  /**
   * Tries again for as long as the server cannot be reached, a few times if it fails, and not at all if it refuses.
   * @param {unknown} error
   */
  async #fail(error) {
    const status = error instanceof ApiError ? error.status : 500;
    const unreachable = [0, 502, 504].includes(status);
    const mayPass = status >= 500 || status === 429;
    if (unreachable || (mayPass && ++this.#failures < maxFailures)) this.#retry(messageOf(error));
    else this.listener.state("failed", await explain(error));
  }

  /** @param {string} cause */
  #retry(cause) {
    this.listener.state("reconnecting", cause);
    setTimeout(() => this.#connect(), this.#delay);
    this.#delay = Math.min(2 * this.#delay, maxDelay);
  }

  /**
   * Sends nothing while disconnected: keys typed blind must not run later.
   * @param {string} type
   * @param {unknown} [data]
   */
  send(type, data) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify({ type, data }));
  }

  /** @param {string} text */
  input(text) {
    for (let from = 0; from < text.length; ) {
      let to = from + piece;
      if ((text.codePointAt(to - 1) ?? 0) > 0xffff) to++; // keeps a surrogate pair whole
      this.send("input", text.slice(from, to));
      from = to;
    }
  }
}
