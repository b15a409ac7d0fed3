// Describes values and exceptions for a reply.
"use strict";

const { inspect, types } = require("node:util");
const { writeAll } = require("./stdio.cjs");

const { Error, String } = globalThis; // before a cell declares these names

/** The most UTF-16 units of a value, an error's message or its traceback. */
const MAX_TEXT = 65536;

const FRAME = /^\s+at /;
const PLUMBING = /[( ]node:(?:internal\/|inspector|vm:|diagnostics_channel)/;
/** The frame that starts the user's code. None below it is the user's. */
const ENTRY = /[( ]node:inspector|\/(?:script|session)\.cjs:/;

/** @typedef {{ename: string, evalue: string, traceback: string[]}} Failure */

/** @param {string} text */
function bounded(text) {
  if (text.length <= MAX_TEXT) return text;
  return `${text.slice(0, MAX_TEXT).replace(/[\ud800-\udbff]$/, "")}\n[... truncated ...]`;
}

/** @param {unknown} value */
function show(value) {
  return bounded(inspect(value, { colors: false }));
}

/**
 * Removes the frames of the driver, and of Node's own machinery.
 * @param {string} text
 */
function userLines(text) {
  /** @type {string[]} */
  const lines = [];
  let belowEntry = false;
  for (const line of text.split("\n")) {
    const frame = FRAME.test(line);
    const ours = line.includes(__dirname) || PLUMBING.test(line);
    belowEntry = frame && (belowEntry || (ours && ENTRY.test(line)));
    if (!frame || !(ours || belowEntry)) lines.push(line);
    else if (line.endsWith(" {")) lines[lines.length - 1] += " {"; // the error's properties follow
  }
  return lines;
}

/**
 * @param {unknown} thrown
 * @returns {Failure}
 */
function describe(thrown) {
  try {
    if (types.isNativeError(thrown) || thrown instanceof Error) {
      return { ename: bounded(String(thrown.name)), evalue: bounded(String(thrown.message)), traceback: userLines(show(thrown)) };
    }
    const evalue = typeof thrown === "string" ? bounded(thrown) : show(thrown);
    return { ename: "Uncaught", evalue, traceback: `Uncaught ${evalue}`.split("\n") };
  } catch {
    const evalue = "a value that throws when it is inspected";
    return { ename: "Uncaught", evalue, traceback: [`Uncaught ${evalue}`] };
  }
}

/**
 * Prints an exception to stderr, as Node would, and returns its description.
 * @param {unknown} thrown
 */
function report(thrown) {
  const failure = describe(thrown);
  try {
    writeAll(2, `${failure.traceback.join("\n")}\n`);
  } catch {
    // The code has closed stderr; the description still reaches the reply.
  }
  return failure;
}

module.exports = { report, show };
