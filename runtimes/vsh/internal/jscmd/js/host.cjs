// The requests to the Go side (host.go), and the errors that all of the library throws.
"use strict";

const { std } = engine;
const { parse, stringify } = JSON;

/**
 * @typedef {object} Reply
 * @property {any} value
 * @property {any} body A string if the request has `text`, and otherwise a Uint8Array.
 * @property {{message: string, code?: string, errno?: number}} [error]
 * @property {number} [job]
 */

/**
 * @param {Record<string, unknown>} request
 * @param {string | ArrayBufferView} [body]
 * @returns {Reply}
 */
function send(request, body) {
  std.out.puts(`${stringify(request)}\n`);
  if (typeof body === "string") std.out.puts(body.toWellFormed());
  else if (body) std.out.write(body.buffer, body.byteOffset, body.byteLength);
  std.out.flush();
  try {
    const reply = parse(std.in.getline());
    if (request.text) reply.body = reply.size ? std.in.readAsString(reply.size) : "";
    else std.in.read((reply.body = new Uint8Array(reply.size)).buffer, 0, reply.size);
    return reply;
  } catch (error) {
    // Out of memory. The rest of this reply must not be taken for the next.
    while (std.in.read(spare, 0, spare.byteLength) > 0);
    std.in.clearerr();
    throw error;
  }
}
const spare = new ArrayBuffer(4096);

/** @type {Record<string, string>} Where Node words an error differently from the C library. */
const WORDING = { EEXIST: "file already exists", EISDIR: "illegal operation on a directory", ELOOP: "too many symbolic links encountered" };

/**
 * @param {NonNullable<Reply["error"]>} error
 * @param {string} syscall
 * @param {{path?: string, dest?: string}} [names]
 */
function systemError({ message, code, errno }, syscall, names = {}) {
  if (!code) return new Error(message);
  const quoted = Object.values(names).map((name) => ` '${name}'`);
  return Object.assign(new Error(`${code}: ${WORDING[code] ?? message}, ${syscall}${quoted.join(" ->")}`), { errno, code, syscall }, names);
}

/**
 * Is send, but throws the reply's error.
 * @param {{op: string} & Record<string, unknown>} request
 * @param {string | ArrayBufferView} [body]
 * @param {{path?: string, dest?: string}} [names] The paths as the user gave them.
 */
function call(request, body, names) {
  const reply = send(request, body);
  if (reply.error) throw systemError(reply.error, request.op, names);
  return reply;
}

/**
 * What to run: the type program of node.go. Its dir and umask change with the process's.
 * @type {{code?: string, file: string, args: string[] | null, preload: string[] | null, type: string, print: boolean, check: boolean,
 *   jsExec: boolean, session: boolean, dir: string, env: string[] | null, umask: number, version: string, realNode: string}}
 */
const program = call({ op: "start" }).value;

/** @type {(code: string, message: string, Kind?: ErrorConstructor) => Error} */
const coded = (code, message, Kind = TypeError) => Object.assign(new Kind(message), { code });

/** @type {(name: string, wanted: string, value: unknown) => Error} */
const badType = (name, wanted, value) =>
  coded("ERR_INVALID_ARG_TYPE", `The "${name}" argument must be of type ${wanted}. Received ${value === null || value === undefined ? value : `type ${typeof value}`}`);

/** @param {string} what */
const lacking = (what) => coded("ERR_FEATURE_UNAVAILABLE_ON_PLATFORM", `${what} ${program.realNode}`, Error);

/**
 * Gives an object functions that say that they are lacking.
 * @template {object} T
 * @param {T} object
 * @param {string} prefix
 * @param {string} names Separated by blanks.
 */
function lacks(object, prefix, names) {
  for (const name of names.split(/\s+/)) {
    const value = function () {
      throw lacking(prefix + name);
    };
    Reflect.set(object, name, value);
  }
  return object;
}

/**
 * Defines a property whose value is made at its first use, so that a run loads only the files that it needs.
 * @param {object} object
 * @param {string} name
 * @param {() => unknown} make
 * @param {boolean} [enumerable]
 */
function lazy(object, name, make, enumerable = true) {
  const set = (/** @type {unknown} */ value) => {
    Object.defineProperty(object, name, { value, writable: true, configurable: true, enumerable });
    return value;
  };
  Object.defineProperty(object, name, { get: () => set(make()), set, configurable: true, enumerable });
}

/** Keeps ".." and a final slash, whose meaning depends on symlinks. @param {string} name */
const absolute = (name) => (name === "" || name[0] === "/" ? name : `${program.dir.replace(/\/$/, "")}/${name}`);

module.exports = { send, call, program, systemError, coded, badType, lacking, lacks, lazy, absolute };
