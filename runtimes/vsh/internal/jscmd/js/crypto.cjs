// node:crypto: digests and randomness, which the host computes.
"use strict";

const { call, lacks } = require("./host.cjs");
const { nextTick } = require("./loop.cjs");
const { Buffer, bytesOf } = require("./buffer.cjs");

/** @type {(name: string, data: Uint8Array) => any} */
const digest = (name, data) => bytesOf(call({ op: "hash", name: name.toLowerCase().replace("-", "") }, data).body);

/** @param {(data: Uint8Array) => any} finish */
function hasher(finish) {
  /** @type {Uint8Array[]} */
  const parts = [];
  const hash = {
    update: (/** @type {unknown} */ data, /** @type {string} */ encoding) => (parts.push(Buffer.from(typeof data === "string" ? data : bytesOf(data), encoding)), hash),
    digest: (/** @type {string} */ encoding) => (encoding ? finish(Buffer.concat(parts)).toString(encoding) : finish(Buffer.concat(parts))),
  };
  finish(Buffer.alloc(0)); // refuses an unknown digest now
  return hash;
}

/** @type {(name: string, secret: unknown) => object} RFC 2104. */
function createHmac(name, secret) {
  const key = Buffer.alloc(/384|512/.test(name) ? 128 : 64);
  key.set(bytesOf(secret).length > key.length ? digest(name, bytesOf(secret)) : bytesOf(secret));
  const keyed = (/** @type {number} */ pad, /** @type {Uint8Array} */ data) => digest(name, Buffer.concat([key.map((/** @type {number} */ byte) => byte ^ pad), data]));
  return hasher((data) => keyed(0x5c, keyed(0x36, data)));
}

/** @type {(view: ArrayBufferView) => any} */
const getRandomValues = (view) => (bytesOf(view).set(call({ op: "random" }, view).body), view);

/** @type {(size: number, done?: Function) => any} */
const randomBytes = (size, done) => (done ? nextTick(done, null, randomBytes(size)) : getRandomValues(Buffer.alloc(size)));

function randomUUID() {
  const bytes = randomBytes(16);
  [bytes[6], bytes[8]] = [(bytes[6] & 0x0f) | 0x40, (bytes[8] & 0x3f) | 0x80];
  return bytes.toString("hex").replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

const subtle = lacks({ digest: async (/** @type {any} */ kind, /** @type {unknown} */ data) => digest(kind.name ?? kind, bytesOf(data)).buffer }, "crypto.subtle.", "decrypt deriveBits deriveKey encrypt exportKey generateKey importKey sign verify");
const webcrypto = { getRandomValues, randomUUID, subtle };

module.exports = lacks(
  { ...webcrypto, webcrypto, randomBytes, randomFillSync: getRandomValues, createHmac, createHash: (/** @type {string} */ name) => hasher((data) => digest(name, data)) },
  "crypto.",
  `createCipheriv createDecipheriv createECDH createPrivateKey createPublicKey createSecretKey createSign createVerify generateKeyPair generateKeyPairSync
  getHashes hash hkdf hkdfSync pbkdf2 pbkdf2Sync privateDecrypt publicEncrypt randomFill randomInt scrypt scryptSync sign timingSafeEqual verify`,
);
