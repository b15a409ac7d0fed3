// node:stream: the part that stdin, files and readline need. A Readable reads ahead by one chunk at most.
"use strict";

const { coded, lacks } = require("./host.cjs");
const { nextTick } = require("./loop.cjs");
const { Buffer, StringDecoder, bytesOf } = require("./buffer.cjs");
const EventEmitter = require("./events.cjs");

/** @typedef {(error?: any, value?: any) => void} Done */

class Stream extends EventEmitter {
  destroyed = false;

  /** @param {Record<string, any>} [options] */
  constructor(options = {}) {
    super();
    this._options = options;
    for (const name of ["read", "write", "final", "transform", "flush", "destroy"]) if (options[name]) Reflect.set(this, `_${name}`, options[name]);
  }

  /** @type {(error: unknown, done: Done) => void} */
  _destroy(error, done) {
    done(error);
  }

  /** @param {unknown} [error] */
  destroy(error) {
    if (this.destroyed) return this;
    this.destroyed = true;
    this._destroy(error ?? null, (failure) => {
      if (failure) nextTick(() => this.emit("error", failure));
      nextTick(() => this.emit("close"));
    });
    return this;
  }

  /** Closes the stream once each side that it has is at its end. */
  _settle() {
    if (!Reflect.get(this, "readable") && Reflect.get(this, "writableFinished") !== false) this.destroy();
  }
}

class Readable extends Stream {
  readable = true;
  readableEnded = false;
  /** @type {boolean | null} */
  readableFlowing = null;
  /** @type {any[]} */
  #queue = [];
  #ended = false;
  #reading = false;
  #scheduled = false;
  #decoder = this._options.encoding && new StringDecoder(this._options.encoding);
  #objects = this._options.objectMode || this._options.readableObjectMode;

  /** @param {any} source */
  static from(source) {
    const items = (async function* () {
      yield* typeof source === "string" || source instanceof Uint8Array ? [source] : source;
    })();
    const read = () => items.next().then(({ done, value }) => stream.push(done ? null : value), (error) => stream.destroy(error));
    /** @type {Readable} */
    const stream = new Readable({ objectMode: true, read });
    return stream;
  }

  /** @type {(size: number) => void} */
  _read() {}

  /** @param {string} event */
  _listening(event) {
    if (event === "data" && this.readableFlowing !== false) this.resume();
    if (event === "readable") this.#schedule();
  }

  /** @param {any} chunk */
  push(chunk) {
    this.#reading = false;
    if (chunk === null) this.#ended = true;
    if (this.#decoder) chunk = chunk === null ? this.#decoder.end() : this.#decoder.write(chunk);
    else if (chunk !== null && !this.#objects) chunk = bytesOf(chunk);
    if (chunk !== null && (this.#objects || chunk.length > 0)) this.#queue.push(chunk);
    this.#schedule();
    return this.#queue.length < 16;
  }

  /** @param {number} [size] */
  read(size) {
    this.#schedule();
    if (this.#queue.length === 0 || this.#objects) return this.#queue.shift() ?? null;
    const all = this.#decoder ? this.#queue.join("") : Buffer.concat(this.#queue);
    if (size !== undefined && size > all.length && !this.#ended) return this.#fill(), null;
    this.#queue = size !== undefined && size < all.length ? [all.slice(size)] : [];
    return all.slice(0, size);
  }

  #fill() {
    if (this.#reading || this.#ended) return;
    this.#reading = true;
    this._read(65536);
  }

  #schedule() {
    if (!this.#scheduled) nextTick(() => this.#advance());
    this.#scheduled = true;
  }

  #advance() {
    while (this.readableFlowing && !this.destroyed && this.#queue.length > 0) this.emit("data", this.#queue.shift());
    if (this.readable && (this.#queue.length > 0 || this.#ended)) this.emit("readable");
    this.#scheduled = false;
    if (this.destroyed || !this.readable || this.#queue.length > 0 || !(this.readableFlowing || this.listenerCount("readable"))) return;
    if (!this.#ended) return this.#fill();
    [this.readable, this.readableEnded] = [false, true];
    this.emit("end");
    this._settle();
  }

  /** @param {string} encoding */
  setEncoding(encoding) {
    this.#decoder = new StringDecoder(encoding);
    this.#queue = this.#queue.map((chunk) => this.#decoder.write(chunk));
    return this;
  }

  pause() {
    return (this.readableFlowing = false), this.emit("pause"), this;
  }
  resume() {
    return (this.readableFlowing = true), this.#schedule(), this;
  }
  isPaused() {
    return this.readableFlowing === false;
  }

  /** @param {any} target */
  pipe(target, { end = true } = {}) {
    this.on("data", (chunk) => target.write(chunk) === false && (this.pause(), target.once("drain", () => this.resume())));
    if (end) this.on("end", () => target.end());
    return target;
  }

  async *[Symbol.asyncIterator]() {
    if (this.destroyed) return;
    const chunks = EventEmitter.on(this, "data", { close: ["end", "close"] });
    this.on("data", this.pause).resume();
    try {
      for await (const [chunk] of chunks) {
        yield chunk;
        this.resume();
      }
    } finally {
      this.destroy();
    }
  }

  async toArray() {
    const chunks = [];
    for await (const chunk of this) chunks.push(chunk);
    return chunks;
  }
}

/** @type {(Base: typeof Stream) => any} Adds the writing side to a class. */
const writable = (Base) =>
  class Writable extends Base {
    writable = true;
    writableEnded = false;
    writableFinished = false;
    /** @type {((done: Done) => void)[]} The first is under way. */
    #steps = [];

    /** @type {(chunk: unknown, encoding: string, done: Done) => void} */
    _write(_chunk, _encoding, done) {
      done(coded("ERR_METHOD_NOT_IMPLEMENTED", "The _write() method is not implemented", Error));
    }
    /** @param {Done} done */
    _final(done) {
      done();
    }

    /** @param {(done: Done) => void} step */
    #add(step) {
      if (this.#steps.push(step) === 1) this.#next();
    }

    #next() {
      this.#steps[0]((error) => {
        if (error) return void this.destroy(error);
        nextTick(() => {
          const wasFull = this.#steps.length > 15;
          this.#steps.shift();
          if (this.#steps.length > 0) this.#next();
          if (wasFull && this.#steps.length <= 15) this.emit("drain");
        });
      });
    }

    /** @type {(chunk: any, encoding?: any, written?: any) => boolean} */
    write(chunk, encoding, written = encoding) {
      if (this.writableEnded) return this.destroy(coded("ERR_STREAM_WRITE_AFTER_END", "write after end", Error)), false;
      const { objectMode, writableObjectMode, decodeStrings = true, defaultEncoding } = this._options;
      const decodes = typeof chunk === "string" && decodeStrings && !objectMode && !writableObjectMode;
      const data = decodes ? Buffer.from(chunk, typeof encoding === "string" ? encoding : defaultEncoding) : chunk;
      this.#add((done) => this._write(data, typeof data === "string" ? "utf8" : "buffer", (error) => (typeof written === "function" && nextTick(written, error), done(error))));
      return this.#steps.length <= 15;
    }

    /** @param {any[]} args */
    end(...args) {
      if (typeof args.at(-1) === "function") this.once("finish", args.pop());
      if (args[0] !== undefined && args[0] !== null) this.write(args[0], args[1]);
      if (this.writableEnded) return this;
      [this.writable, this.writableEnded] = [false, true];
      this.#add((done) => this._final(done));
      this.#add(() => ((this.writableFinished = true), this.emit("finish"), this._settle()));
      return this;
    }
  };

const Writable = writable(Stream);
class Duplex extends writable(Readable) {}

class Transform extends Duplex {
  /** @type {(done: Done) => Done} */
  #pushing = (done) => (error, value) => (value !== undefined && value !== null && this.push(value), done(error));

  /** @type {(chunk: unknown, encoding: string, done: Done) => void} */
  _transform(chunk, _encoding, done) {
    done(null, chunk);
  }
  /** @param {Done} done */
  _flush(done) {
    done();
  }
  /** @type {(chunk: unknown, encoding: string, done: Done) => void} */
  _write(chunk, encoding, done) {
    this._transform(chunk, encoding, this.#pushing(done));
  }
  /** @param {Done} done */
  _final(done) {
    this._flush(this.#pushing((error) => (error || this.push(null), done(error))));
  }
}

/** @type {(stream: any) => Promise<void>} */
const finished = (stream) =>
  new Promise((resolve, reject) => {
    if (stream.writableFinished ?? stream.readableEnded) resolve();
    stream.on("error", reject).on("writable" in stream ? "finish" : "end", () => resolve());
  });

/** @type {(first: any, ...rest: any[]) => Promise<unknown>} */
const pipeline = (first, ...rest) =>
  new Promise((resolve, reject) => {
    const readable = (/** @type {any} */ source) => (source.pipe ? source : Readable.from(source)).on("error", reject);
    let last = readable(typeof first === "function" ? first() : first);
    for (const stage of rest) {
      const next = typeof stage === "function" ? stage(last) : last.pipe(stage).on("error", reject);
      if (next instanceof Promise) return resolve(next);
      last = typeof stage === "function" ? readable(next) : next;
    }
    return resolve(finished(last));
  });

/** @type {(run: (...args: any[]) => Promise<unknown>) => (...args: any[]) => unknown} */
const withCallback = (run) => (...args) => {
  const done = args.pop();
  run(...args).then(() => done(), done);
  return args.at(-1);
};

lacks(Readable, "Readable.", "fromWeb toWeb");
module.exports = /** @type {any} */ (Object.assign(lacks(Stream, "stream.", "addAbortSignal compose"), {
  Stream, Readable, Writable, Duplex, Transform,
  PassThrough: class PassThrough extends Transform {},
  finished: withCallback(finished),
  pipeline: withCallback(pipeline),
  promises: { finished, pipeline },
}));
