// Cuts a stream of bytes into messages.
"use strict";

/**
 * Returns a function that takes the stream's chunks.
 * @param {string} separator One byte.
 * @param {number} limit A message of more bytes is dropped.
 * @param {(message: string) => void} deliver
 * @returns {(chunk: Buffer) => void}
 */
function splitter(separator, limit, deliver) {
  /** @type {Buffer[]} */
  let pieces = [];
  let size = 0;
  return (chunk) => {
    for (let start = 0; start < chunk.length; ) {
      const end = chunk.indexOf(separator, start);
      const piece = chunk.subarray(start, end < 0 ? chunk.length : end);
      size += piece.length;
      if (size <= limit) pieces.push(piece);
      if (end < 0) return;
      const message = size <= limit ? Buffer.concat(pieces).toString() : undefined;
      [pieces, size, start] = [[], 0, end + 1];
      if (message !== undefined) deliver(message);
    }
  };
}

module.exports = { splitter };
