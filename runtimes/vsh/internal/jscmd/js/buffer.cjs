// node:buffer, and the globals for bytes.
"use strict";

const { call, coded, badType, lacking, lacks } = require("./host.cjs");

/** @param {ArrayLike<number> & {subarray(start: number, end: number): any}} codes */
function fromCodes(codes) {
  let text = "";
  for (let at = 0; at < codes.length; at += 8192) text += String.fromCharCode.apply(null, codes.subarray(at, at + 8192));
  return text;
}

const toCodes = (/** @type {string} */ text) => new Uint16Array(text.length).map((_, i) => text.charCodeAt(i));
/** @type {any} The engine has fromBase64, fromHex, toBase64 and toHex, which Node's types lack. */
const Bytes = Uint8Array;
/** @type {(text: string) => Uint8Array} Skips what is not base64, as Node does. */
const fromBase64 = (text) => {
  const digits = text.split("=")[0].replaceAll("-", "+").replaceAll("_", "/").replace(/[^A-Za-z0-9+/]/g, "");
  return Bytes.fromBase64(digits.length % 4 === 1 ? digits.slice(0, -1) : digits);
};

/** @type {Record<string, {encode: (text: string) => Uint8Array, decode: (bytes: any) => string}>} */
const ENCODINGS = {
  utf8: { encode: (text) => call({ op: "echo" }, text).body, decode: (bytes) => call({ op: "echo", text: true }, bytes).body },
  hex: { encode: (text) => Bytes.fromHex(text.slice(0, text.search(/[^\da-f]|$/i) & ~1)), decode: (bytes) => bytes.toHex() },
  base64: { encode: fromBase64, decode: (bytes) => bytes.toBase64() },
  base64url: { encode: fromBase64, decode: (bytes) => bytes.toBase64({ alphabet: "base64url", omitPadding: true }) },
  latin1: { encode: (text) => new Uint8Array(toCodes(text)), decode: fromCodes },
  ascii: { encode: (text) => new Uint8Array(toCodes(text)), decode: (bytes) => fromCodes(new Uint8Array(bytes).map((byte) => byte & 127)) },
  utf16le: { encode: (text) => new Uint8Array(toCodes(text).buffer), decode: (bytes) => fromCodes(new Uint16Array(new Uint8Array(bytes).buffer, 0, bytes.length >> 1)) },
};
const canonical = (/** @type {unknown} */ name) => String(name).toLowerCase().replace("-", "").replace("binary", "latin1").replace("ucs2", "utf16le");

/** @param {string} [name] */
function encodingOf(name) {
  if (!Object.hasOwn(ENCODINGS, canonical(name || "utf8"))) throw coded("ERR_UNKNOWN_ENCODING", `Unknown encoding: ${name}`);
  return ENCODINGS[canonical(name || "utf8")];
}

/** @type {any} Also callable without new, which older packages do. */
const Buffer = function Buffer(/** @type {any[]} */ ...args) {
  return typeof args[0] === "string" ? from(...args) : Reflect.construct(Uint8Array, args, Buffer);
};
Object.setPrototypeOf(Buffer, Uint8Array);
Object.setPrototypeOf(Buffer.prototype, Uint8Array.prototype);

/** @type {(...args: any[]) => any} */
function from(value, encoding, length) {
  if (typeof value === "string") return new Buffer(encodingOf(encoding).encode(value).buffer);
  if (value instanceof ArrayBuffer) return new Buffer(value, encoding, length);
  if (typeof value !== "object" || value === null || !("length" in value || value.type === "Buffer")) throw badType("first", "string or an instance of Buffer, ArrayBuffer, or Array", value);
  return new Buffer(value.type === "Buffer" ? value.data : value);
}

/** @type {(a: Uint8Array, b: Uint8Array) => number} */
function compare(a, b) {
  const at = a.findIndex((byte, i) => byte !== b[i]);
  return Math.sign(at < 0 || at >= b.length ? a.length - b.length : a[at] - b[at]);
}

/** @type {Record<string, (...args: any[]) => any>} */
const statics = {
  from,
  compare,
  alloc: (size, fill, encoding) => (fill ? new Buffer(size).fill(fill, 0, size, encoding) : new Buffer(size)),
  allocUnsafe: (size) => new Buffer(size),
  allocUnsafeSlow: (size) => new Buffer(size),
  isBuffer: (value) => value instanceof Buffer,
  isEncoding: (name) => Object.hasOwn(ENCODINGS, canonical(name)),
  byteLength: (value, encoding) => (typeof value === "string" ? from(value, encoding) : value).byteLength,
  concat(/** @type {Uint8Array[]} */ list, size = list.reduce((sum, part) => sum + part.length, 0)) {
    const whole = new Buffer(size);
    list.reduce((at, part) => at + methods.copy.call(part, whole, at), 0);
    return whole;
  },
};

/** @type {(name: "indexOf" | "lastIndexOf") => (this: any, value: any, start?: any, encoding?: any) => number} */
const search = (name) =>
  function (value, start, encoding) {
    if (typeof start === "string") [start, encoding] = [undefined, start];
    start = start < 0 ? start + this.length : (start ?? (name === "indexOf" ? 0 : this.length));
    return typeof value === "number" ? Uint8Array.prototype[name].call(this, value & 255, start) : fromCodes(this)[name](fromCodes(from(value, encoding)), start);
  };

/** @type {(this: Uint8Array, encoding?: string, start?: number, end?: number) => string} */
function toString(encoding, start, end) {
  return encodingOf(encoding).decode(this.subarray(Math.max(start ?? 0, 0), end));
}

/** @type {Record<string | symbol, (this: any, ...args: any[]) => any>} */
const methods = {
  indexOf: search("indexOf"),
  lastIndexOf: search("lastIndexOf"),
  slice: Uint8Array.prototype.subarray,
  includes(value, start, encoding) {
    return this.indexOf(value, start, encoding) >= 0;
  },
  toString,
  toJSON() {
    return { type: "Buffer", data: [...this] };
  },
  equals(other) {
    return compare(this, other) === 0;
  },
  compare(other, start, end, ownStart, ownEnd) {
    return compare(this.subarray(ownStart, ownEnd), other.subarray(start, end));
  },
  copy(target, at = 0, start, end) {
    const part = this.subarray(start, end).subarray(0, Math.max(target.length - at, 0));
    if (part.length > 0) target.set(part, at);
    return part.length;
  },
  write(text, ...rest) {
    const encoding = typeof rest.at(-1) === "string" ? rest.pop() : undefined;
    return from(text, encoding).copy(this, rest[0], 0, rest[1]);
  },
  fill(value, ...rest) {
    const encoding = typeof rest.at(-1) === "string" ? rest.pop() : undefined;
    const [pattern, part] = [typeof value === "number" ? [value] : from(value, encoding), this.subarray(rest[0], rest[1])];
    for (let i = 0; i < part.length; i++) part[i] = pattern[i % pattern.length];
    return this;
  },
  [Symbol.for("nodejs.util.inspect.custom")]() {
    const more = this.length - 50;
    return `<Buffer ${this.toString("hex", 0, 50).replace(/..(?!$)/g, "$& ")}${more > 0 ? ` ... ${more} more byte${more > 1 ? "s" : ""}` : ""}>`;
  },
};

for (const type of ["Int8", "Uint8", "Int16", "Uint16", "Int32", "Uint32", "BigInt64", "BigUint64", "Float32", "Float64"]) {
  const size = Number(/\d+/.exec(type)) / 8;
  /** @type {(bytes: Uint8Array, at: number) => any} */
  const view = (bytes, at) => {
    if (!(at >= 0 && at + size <= bytes.length)) throw coded("ERR_OUT_OF_RANGE", `The value of "offset" is out of range. Received ${at}`, RangeError);
    return new DataView(bytes.buffer, bytes.byteOffset + at);
  };
  for (const order of size === 1 ? [""] : ["LE", "BE"]) {
    for (const name of new Set([type, type.replace("Uint", "UInt")].map((name) => name.replace("Float32", "Float").replace("Float64", "Double")))) {
      methods[`read${name}${order}`] = function (at = 0) {
        return view(this, at)[`get${type}`](0, order === "LE");
      };
      methods[`write${name}${order}`] = function (value, at = 0) {
        return view(this, at)[`set${type}`](0, value, order === "LE"), at + size;
      };
    }
  }
}
for (const [name, value] of Object.entries(statics)) Object.defineProperty(Buffer, name, { value, writable: true, enumerable: true });
Object.assign(Buffer.prototype, methods);
lacks(Buffer.prototype, "Buffer's ", "readIntBE readIntLE readUIntBE readUIntLE writeIntBE writeIntLE writeUIntBE writeUIntLE swap16 swap32 swap64");

/** @type {(data: any) => any} A view of the same memory, or the UTF-8 of anything else. */
const bytesOf = (data) => (ArrayBuffer.isView(data) ? from(data.buffer, data.byteOffset, data.byteLength) : from(data instanceof ArrayBuffer ? data : String(data)));

/** Decodes chunks, and holds back a character that is not complete. */
class StringDecoder {
  #held = new Buffer(0);

  constructor(encoding = "utf8") {
    encodingOf(encoding);
    this.encoding = canonical(encoding || "utf8");
  }

  /** @param {unknown} chunk */
  write(chunk) {
    const bytes = Buffer.concat([this.#held, bytesOf(chunk)]);
    let end = bytes.length - (bytes.length % ({ base64: 3, base64url: 3, utf16le: 2 }[this.encoding] ?? 1));
    for (let back = 1; back <= 3 && this.encoding === "utf8"; back++) {
      const byte = bytes[bytes.length - back];
      if (byte >= 0xc0 && Math.clz32(~(byte << 24)) > back) end -= back;
      if (byte >> 6 !== 2) break;
    }
    this.#held = bytes.subarray(end);
    return bytes.toString(this.encoding, 0, end);
  }

  /** @param {unknown} [chunk] */
  end(chunk = "") {
    const text = this.write(chunk) + this.#held.toString(this.encoding);
    this.#held = new Buffer(0);
    return text;
  }
}

class TextEncoder {
  encoding = "utf-8";
  encode(text = "") {
    return ENCODINGS.utf8.encode(String(text));
  }
}

class TextDecoder {
  #decoder;
  #started = false;

  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    if (!/^(utf-?8|utf-16le|latin1)$/i.test(label)) throw lacking(`Decoding ${label}`);
    this.#decoder = new StringDecoder(label);
    this.encoding = label.toLowerCase().replace("utf8", "utf-8");
    this.fatal = fatal;
    this.ignoreBOM = ignoreBOM;
  }

  /** @param {unknown} [data] */
  decode(data = "", { stream = false } = {}) {
    const text = stream ? this.#decoder.write(data) : this.#decoder.end(data);
    const invalid = this.fatal && text.includes("\uFFFD") && text.split("\uFFFD").length > bytesOf(data).toString("latin1").split("\xEF\xBF\xBD").length;
    if (invalid) throw coded("ERR_ENCODING_INVALID_ENCODED_DATA", `The encoded data was not valid for encoding ${this.encoding}`);
    const first = !this.#started && !this.ignoreBOM;
    this.#started = stream && (this.#started || text !== "");
    return first ? text.replace(/^\uFEFF/, "") : text;
  }
}

class Blob {
  /** @type {any} */
  #bytes;

  /** @param {unknown[]} [parts] */
  constructor(parts = [], { type = "" } = {}) {
    this.#bytes = Buffer.concat(parts.map((part) => (part instanceof Blob ? part.#bytes : bytesOf(part))));
    this.size = this.#bytes.length;
    this.type = type;
  }
  async text() {
    return this.#bytes.toString();
  }
  async arrayBuffer() {
    return this.#bytes.buffer.slice(0);
  }
}

module.exports = { Buffer, Blob, TextEncoder, TextDecoder, StringDecoder, bytesOf, atob: globalThis.atob, btoa: globalThis.btoa };
lacks(module.exports, "buffer.", "File isAscii isUtf8 transcode");
