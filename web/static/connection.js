// A shell session's WebSocket, which reconnects until the shell has gone.

import { ApiError, call, get, isNotFound, ticketed } from "./api.js";
import { messageOf } from "./format.js";

/** Characters in one input message. JSON makes at most 6 bytes of each, and a message may have 1 MiB. */
const piece = 32 * 1024;
const firstDelay = 250;
const maxDelay = 10_000;
/** The server pings every 30 s, so a longer silence is a dead link. */
const maxSilence = 75_000;

/**
 * @typedef {"connected" | "reconnecting" | "exited" | "unknown" | "failed"} State
 * @typedef {object} Listener
 * @property {(state: State, cause?: string) => void} state
 * @property {(id: string) => void} joined comes before the replay of the scrollback
 * @property {(text: string) => void} output
 * @property {() => void} pong
 * @property {(cause: string) => void} refused
 */

export class Connection {
  /** @type {WebSocket | undefined} */
  #socket;
  #delay = firstDelay;

  /**
   * @param {string} id empty for a new session
   * @param {Listener} listener
   */
  constructor(id, listener) {
    this.id = id;
    this.listener = listener;
  }

  async open() {
    let address;
    try {
      address = await ticketed("v1/shell/ws", this.id ? { session_id: this.id } : {});
    } catch (error) {
      this.#retry(messageOf(error));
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
      this.#receive(JSON.parse(event.data));
    };
    socket.onclose = ({ code }) => {
      clearTimeout(watchdog);
      // Joining again would start a new shell, which is for the user to choose.
      if (code === 1000) this.listener.state("exited");
      else if (joined) this.#retry("The connection was lost.");
      else void this.#diagnose();
    };
  }

  /** @param {{type: string, data: string}} message */
  #receive({ type, data }) {
    switch (type) {
      case "session_id":
        this.id = data;
        this.#delay = firstDelay;
        this.listener.joined(data);
        return this.listener.state("connected");
      case "output":
        return this.listener.output(data);
      case "ping":
        return this.send("pong", data);
      case "pong":
        return this.listener.pong();
      case "error":
        return this.listener.refused(data);
    }
  }

  /** A browser hides why a handshake failed, so this asks over HTTP. */
  async #diagnose() {
    try {
      const { sessions } = await get("v1/shell/sessions");
      if (this.id && !Object.hasOwn(sessions, this.id)) {
        this.listener.state("unknown");
        return;
      }
      this.id = (await call("POST", "v1/shell/sessions/create", { id: this.id || null })).data.session_id;
      this.#retry("The server answers, but its WebSocket does not open. A proxy must pass on the Upgrade header.");
    } catch (error) {
      if (isNotFound(error)) this.listener.state("failed", "The shell plugin is disabled. Enable it under [plugins.shell] in sandbox.toml.");
      else if (error instanceof ApiError && error.status > 0 && error.status < 500) this.listener.state("failed", error.message);
      else this.#retry(messageOf(error));
    }
  }

  /** @param {string} cause */
  #retry(cause) {
    this.listener.state("reconnecting", cause);
    setTimeout(() => this.open(), this.#delay);
    this.#delay = Math.min(2 * this.#delay, maxDelay);
  }

  /**
   * Sends nothing while disconnected: keys typed blind must not run later.
   * @param {string} type
   * @param {unknown} data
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
