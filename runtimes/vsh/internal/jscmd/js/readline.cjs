// node:readline, for input that is not a terminal.
"use strict";

const { lacks } = require("./host.cjs");
const { StringDecoder } = require("./buffer.cjs");
const EventEmitter = require("./events.cjs");

class Interface extends EventEmitter {
  closed = false;
  #rest = "";
  #afterReturn = false;
  /** @type {((line: string) => void) | undefined} */
  #asker;

  /** @type {(options: any, output?: any) => Interface} */
  static create = (options, output) => new Interface(options.input ? options : { input: options, output });

  /** @param {{input: any, output?: any, prompt?: string}} options */
  constructor({ input, output, prompt = "> " }) {
    super();
    this.input = input;
    this.output = output;
    this._prompt = prompt;
    const decoder = new StringDecoder();
    const take = (/** @type {unknown} */ chunk) => this.write(typeof chunk === "string" ? chunk : decoder.write(chunk));
    input.on("data", take).on("error", (/** @type {unknown} */ error) => this.emit("error", error));
    input.on("end", () => (this.#rest && this.emit("line", this.#rest), this.close())).resume();
    this.once("close", () => input.off("data", take));
  }

  /** @param {string} text */
  write(text) {
    const lines = text.slice(this.#afterReturn && text[0] === "\n" ? 1 : 0).split(/\r\n|\n|\r/);
    this.#afterReturn = text.endsWith("\r");
    lines[0] = this.#rest + lines[0];
    this.#rest = lines.pop() ?? "";
    for (const line of lines) {
      const asker = this.#asker;
      this.#asker = undefined;
      if (asker) asker(line);
      else this.emit("line", line);
    }
  }

  /** @type {(query: string, answer?: unknown) => Promise<string> | undefined} Without a callback, it is that of readline/promises. */
  question(query, answer) {
    this.output?.write(query);
    if (typeof answer !== "function") return new Promise((resolve) => (this.#asker = resolve));
    return void (this.#asker = (line) => answer(line));
  }

  /** @param {string} prompt */
  setPrompt(prompt) {
    this._prompt = prompt;
  }
  prompt() {
    this.output?.write(this._prompt);
  }
  pause() {
    return this.input.pause(), this;
  }
  resume() {
    return this.input.resume(), this;
  }
  close() {
    if (this.closed) return;
    this.closed = true;
    this.pause().emit("close");
  }

  async *[Symbol.asyncIterator]() {
    if (this.closed) return;
    for await (const [line] of EventEmitter.on(this, "line", { close: ["close"] })) yield line;
  }
}

const promises = { Interface, createInterface: Interface.create };
module.exports = lacks({ ...promises, promises }, "readline.", "clearLine clearScreenDown cursorTo emitKeypressEvents moveCursor");
