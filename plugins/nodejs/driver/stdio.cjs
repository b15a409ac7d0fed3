// Makes stdout and stderr synchronous. Node's own queue what a full pipe does
// not take: a flood then grows without bound, process.exit loses the queue, and
// a write that a timeout interrupts blocks the stream for good.
"use strict";

const { writeSync } = require("node:fs");
const { Writable } = require("node:stream");

const { Atomics, Buffer, Object, Uint8Array, process } = globalThis; // before a cell declares these names
const { nextTick } = process;
const neverSet = new Int32Array(new SharedArrayBuffer(4));

/**
 * @param {number} fd
 * @param {string | Uint8Array} data
 */
function writeAll(fd, data) {
  const bytes = typeof data === "string" ? Buffer.from(data) : data;
  for (let done = 0; done < bytes.length; ) {
    try {
      done += writeSync(fd, bytes, done);
    } catch (error) {
      // A child that shares the pipe may have made it non-blocking.
      if (/** @type {NodeJS.ErrnoException} */ (error).code !== "EAGAIN") throw error;
      Atomics.wait(neverSet, 0, 0, 1);
    }
  }
}

/** @typedef {(error?: Error | null) => void} Callback */

class Output extends Writable {
  /**
   * console.log passes the same callback each time, so counting its calls keeps
   * a loop that never yields from queueing one for each line.
   * @type {{callback: Callback, count: number} | undefined}
   */
  #owed;

  /** @param {number} fd */
  constructor(fd) {
    super({ write: (chunk, _encoding, done) => this.write(chunk, done) });
    this.fd = fd;
    this.setMaxListeners(0); // an interrupted console.log leaves a listener behind
  }

  /**
   * @override
   * @param {string | Uint8Array} chunk
   * @param {BufferEncoding | Callback} [encoding]
   * @param {Callback} [callback]
   */
  write(chunk, encoding, callback) {
    if (typeof encoding === "function") [encoding, callback] = [undefined, encoding];
    if (typeof chunk !== "string" && !(chunk instanceof Uint8Array)) return super.write(chunk); // throws Node's own error
    writeAll(this.fd, typeof chunk === "string" ? Buffer.from(chunk, encoding) : chunk);
    if (this.#owed && this.#owed.callback === callback) {
      this.#owed.count++;
    } else if (callback) {
      const owed = { callback, count: 1 };
      nextTick(() => {
        if (this.#owed === owed) this.#owed = undefined;
        while (owed.count-- > 0) owed.callback(null);
      });
      this.#owed = owed;
    }
    return true;
  }
}

/** Must run before anything uses the console. */
function useSynchronousOutput() {
  for (const [name, fd] of Object.entries({ stdout: 1, stderr: 2 })) {
    const stream = new Output(fd);
    Object.defineProperty(process, name, { configurable: true, enumerable: true, get: () => stream });
  }
}

module.exports = { useSynchronousOutput, writeAll };
