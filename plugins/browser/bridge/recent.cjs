// Bounded lists of what has happened.
"use strict";

/**
 * The latest entries of a log.
 * @template T
 */
class Recent {
  /** @type {T[]} */
  entries = [];

  /** @param {number} limit */
  constructor(limit) {
    this.limit = limit;
  }

  /** @param {T} entry */
  add(entry) {
    if (this.entries.push(entry) > this.limit) this.entries.shift();
  }
}

const MAX_NOTES = 10;
const MAX_NOTE = 500;

/**
 * Sentences for the hint of the next reply.
 * @extends {Recent<string>}
 */
class Notes extends Recent {
  constructor() {
    super(MAX_NOTES);
  }

  /**
   * @override
   * @param {string} sentence
   */
  add(sentence) {
    super.add(clip(sentence, MAX_NOTE));
  }

  take() {
    return [...new Set(this.entries.splice(0))].join(" ");
  }
}

/**
 * Shortens a page's text. The result is a copy, since a slice would keep all of the text in memory.
 * @type {(text: string, limit: number) => string}
 */
const clip = (text, limit) => (text.length > limit ? `${Buffer.from(text.slice(0, limit))}…` : text);

module.exports = { Notes, Recent, clip };
