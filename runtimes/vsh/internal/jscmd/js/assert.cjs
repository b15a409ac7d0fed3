// node:assert. Its messages show both values, and no diff.
"use strict";

const { inspect, _deepEqual: deepEqual } = require("./util.cjs");

class AssertionError extends Error {
  /** @param {{message?: string, actual?: unknown, expected?: unknown, operator?: string}} options */
  constructor({ message, actual, expected, operator }) {
    super(message);
    Object.assign(this, { name: "AssertionError", code: "ERR_ASSERTION", actual, expected, operator });
  }
}

/** @type {(message: any, otherwise: string, details?: object) => never} */
function fail(message, otherwise, details) {
  throw message instanceof Error ? message : new AssertionError({ message: message ?? otherwise, ...details });
}

/** @type {(error: any, expected: any, message: unknown) => void} */
function checkThrown(error, expected, message) {
  if (expected === undefined || typeof expected === "string") return;
  const matches = (/** @type {string} */ key) => (expected[key] instanceof RegExp && typeof error?.[key] === "string" ? expected[key].test(error[key]) : deepEqual(error?.[key], expected[key], true));
  let holds;
  if (expected instanceof RegExp) holds = expected.test(String(error));
  else if (typeof expected !== "function") holds = [...Object.keys(expected), ...(expected instanceof Error ? ["name", "message"] : [])].every(matches);
  else holds = (expected.prototype && error instanceof expected) || (expected !== Error && !(expected.prototype instanceof Error) && expected(error) === true);
  if (!holds) fail(message, `The error ${inspect(String(error))} does not match ${inspect(expected)}`, { actual: error, expected });
}

/** @type {Record<string, (...args: any[]) => unknown>} */
const methods = {
  ok: (value, message) => void (value || fail(message, "The expression evaluated to a falsy value", { actual: value, expected: true, operator: "==" })),
  fail: (message) => fail(message, "Failed"),
  ifError: (value) => void (value === undefined || value === null || fail(undefined, `ifError got unwanted exception: ${value.message ?? inspect(value)}`)),
  doesNotThrow: (run) => void run(),
  doesNotReject: async (run) => void (await (typeof run === "function" ? run() : run)),
  throws(run, expected, message) {
    try {
      run();
    } catch (error) {
      return checkThrown(error, expected, message);
    }
    fail(message, "Missing expected exception.");
  },
  rejects: async (run, expected, message) =>
    (typeof run === "function" ? run() : run).then(() => fail(message, "Missing expected rejection."), (/** @type {unknown} */ error) => checkThrown(error, expected, message)),
};

/** @type {[string, string, string, (a: any, b: any) => boolean][]} The name, its opposite, the wording and the test. */
const COMPARISONS = [
  // eslint-disable-next-line eqeqeq -- the loose comparison is what assert.equal means
  ["equal", "notEqual", "be loosely equal", (a, b) => a == b || Object.is(a, b)],
  ["strictEqual", "notStrictEqual", "be strictly equal", Object.is],
  ["deepEqual", "notDeepEqual", "be loosely deep-equal", (a, b) => deepEqual(a, b, false)],
  ["deepStrictEqual", "notDeepStrictEqual", "be strictly deep-equal", (a, b) => deepEqual(a, b, true)],
  ["match", "doesNotMatch", "match", (text, pattern) => pattern.test(text)],
];
for (const [name, opposite, wording, test] of COMPARISONS) {
  for (const operator of [name, opposite]) {
    methods[operator] = (actual, expected, message) => {
      if (test(actual, expected) === (operator === name)) return;
      const [left, right] = [actual, expected].map((value) => inspect(value, { depth: null }));
      const [not, sign] = operator === name ? ["", "!=="] : ["not ", "==="];
      fail(message, `Expected values ${not}to ${wording}:\n\n${left} ${sign} ${right}\n`, { actual, expected, operator });
    };
  }
}

const { strictEqual: equal, notStrictEqual: notEqual, deepStrictEqual, notDeepStrictEqual: notDeepEqual } = methods;
const strict = Object.assign(methods.ok.bind(null), methods, { AssertionError, equal, notEqual, deepEqual: deepStrictEqual, notDeepEqual });
module.exports = Object.assign(methods.ok.bind(null), methods, { AssertionError, strict: Object.assign(strict, { strict }) });
