// Errors as a client is told them.
"use strict";

const { stripVTControlCharacters } = require("node:util");

const MAX_MESSAGE = 2000;

class Failure extends Error {
  /**
   * @param {number} status
   * @param {string} message
   * @param {string} [field]
   */
  constructor(status, message, field) {
    super(message);
    this.status = status;
    this.field = field;
  }
}

/** @type {(field: string, message: string) => Failure} */
const invalid = (field, message) => new Failure(422, message, field);

/**
 * Playwright's errors have no codes, so their words decide the status.
 * @type {[RegExp, number][]}
 */
const statuses = [
  [/^Timeout \d+ms exceeded/, 504],
  [/^net::ERR_BLOCKED_BY_CLIENT/, 403],
  [/^net::ERR_/, 502],
  [/has been closed|crashed|context was destroyed|interrupted by another navigation|not attached to the DOM/i, 409],
];

/**
 * Any other error comes from what the request asked for: a bad selector, a script that throws, a missing file.
 * @param {unknown} error
 */
function explain(error) {
  if (error instanceof Failure) return error;
  const text = stripVTControlCharacters(error instanceof Error ? error.message : String(error));
  // Leave out "page.click: ", and the stack frames of Playwright's scripts in the page.
  const message = text.replace(/^[a-z]\w+\.\w+: /, "").replace(/\n +at .*<anonymous>.*/g, "").trim().slice(0, MAX_MESSAGE);
  return new Failure(statuses.find(([words]) => words.test(message))?.[1] ?? 422, message);
}

module.exports = { Failure, explain, invalid };
