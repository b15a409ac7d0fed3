// node:fs and node:fs/promises. Every form does its work at once; the asynchronous ones report it later.
"use strict";

const { lacks } = require("./host.cjs");
const { globals, checkCallback } = require("./loop.cjs");
const files = require("./files.cjs");

/** @type {(work: () => unknown, done: (error: unknown, value?: any) => void) => void} */
function later(work, done) {
  checkCallback(done);
  try {
    const value = work();
    globals.setImmediate(done, null, ...(value === undefined ? [] : [value]));
  } catch (error) {
    globals.setImmediate(done, error);
  }
}

/** @type {(work: () => unknown) => Promise<any>} */
const promised = (work) => new Promise((resolve, reject) => later(work, (error, value) => (error ? reject(error) : resolve(value))));

/** @type {Record<string, any>} */
const promises = { constants: files.extras().constants };
/** @type {Record<string, any>} */
const fs = { ...files.extras(), promises };

for (const [name, operation] of Object.entries(files)) {
  fs[`${name}Sync`] = operation;
  fs[name] = (/** @type {any[]} */ ...args) => {
    const done = name === "close" && args.length === 1 ? () => {} : args.pop();
    checkCallback(done);
    later(() => operation(...args), name === "read" || name === "write" ? (error, size) => done(error, size, args[1]) : done);
  };
  if (!/^(f[st]|close|read$|write$)/.test(name)) promises[name] = (/** @type {unknown[]} */ ...args) => promised(() => operation(...args));
}
fs.realpathSync.native = fs.realpathSync;
fs.realpath.native = fs.realpath;

fs.existsSync = (/** @type {unknown} */ path) => {
  try {
    return files.access(path), true;
  } catch {
    return false;
  }
};
fs.exists = (/** @type {unknown} */ path, /** @type {Function} */ done) => void globals.setImmediate(done, fs.existsSync(path));

/** @type {(stream: any, open: () => number, fd: () => number) => any} Opens a stream's file, and closes it with the stream. */
function opened(stream, open, fd) {
  later(open, (error) => (error ? stream.destroy(error) : (stream.emit("open", fd()), stream.emit("ready"))));
  return stream.on("close", () => fd() > 2 && files.close(fd()));
}

/** @type {(path: unknown, options?: any) => any} */
fs.createReadStream = (path, options) => {
  const { encoding, flags, start, end = Infinity, highWaterMark = 65536, fd: given } = typeof options === "string" ? { encoding: options } : (options ?? {});
  let [fd, position] = [given, start ?? 0];
  const open = () => (fd ??= files.open(path, flags));
  const readChunk = () => {
    const chunk = new Uint8Array(Math.min(highWaterMark, end + 1 - position));
    const size = files.read(open(), chunk, 0, chunk.length, start === undefined ? null : position);
    position += size;
    return size > 0 ? chunk.subarray(0, size) : null;
  };
  const stream = new (require("./stream.cjs").Readable)({ encoding, read: () => later(readChunk, (error, chunk) => (error ? stream.destroy(error) : stream.push(chunk))) });
  return opened(Object.assign(stream, { path, close: stream.destroy }), open, () => fd);
};

/** @type {(path: unknown, options?: any) => any} */
fs.createWriteStream = (path, options) => {
  const { encoding, flags = "w", mode, start, fd: given } = typeof options === "string" ? { encoding: options } : (options ?? {});
  let fd = given;
  const open = () => (fd ??= files.open(path, flags, mode));
  const stream = new (require("./stream.cjs").Writable)({
    defaultEncoding: encoding,
    /** @type {(chunk: Uint8Array, encoding: string, done: (error?: unknown) => void) => void} */
    write(chunk, _, done) {
      try {
        stream.bytesWritten += files.write(open(), chunk, 0, chunk.length, start === undefined ? null : start + stream.bytesWritten);
      } catch (error) {
        return done(error);
      }
      done();
    },
  });
  return opened(Object.assign(stream, { path, bytesWritten: 0, close: stream.end }), open, () => fd);
};

/** @param {unknown[]} args */
promises.open = async (...args) => {
  const fd = await promised(() => files.open(...args));
  /** @type {Record<string, (...args: any[]) => unknown>} */
  const handle = {
    read: (buffer, ...rest) => promised(() => ({ bytesRead: files.read(fd, buffer, ...rest), buffer })),
    write: (buffer, ...rest) => promised(() => ({ bytesWritten: files.write(fd, buffer, ...rest), buffer })),
    createReadStream: (options) => fs.createReadStream(null, { ...options, fd }),
    createWriteStream: (options) => fs.createWriteStream(null, { ...options, fd }),
    readLines: () => require("./readline.cjs").createInterface({ input: handle.createReadStream() }),
  };
  for (const name of ["readFile", "writeFile", "appendFile", "close", "stat", "sync", "truncate"]) {
    handle[name] = (...rest) => promised(() => (files[`f${name}`] ?? files[name])(fd, ...rest));
  }
  return { fd, ...handle };
};

const LACKING = "chown lchown lchmod lutimes opendir statfs glob";
lacks(promises, "fs.promises.", `${LACKING} watch`);
lacks(fs, "fs.", `${LACKING} fchmod fchown fdatasync futimes readv writev`.replace(/\w+/g, "$& $&Sync"));
module.exports = lacks(fs, "fs.", "watch watchFile unwatchFile openAsBlob Dir ReadStream WriteStream");
