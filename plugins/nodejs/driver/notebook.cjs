// What a cell of a notebook may ask for: variables of its own, and TypeScript.
"use strict";

/** @type {typeof import("node:module") & { stripTypeScriptTypes?: (code: string, options?: { mode: string }) => string }} */
const modules = require("node:module");

const { Error, Object, process } = globalThis; // before a cell declares these names

/** @type {[name: string, before: string | undefined][]} */
let lent = [];

/**
 * Takes back the variables of the last call, and sets others.
 * @param {Record<string, string>} [env]
 */
function lendEnv(env = {}) {
  for (const [name, before] of lent) {
    if (before === undefined) delete process.env[name];
    else process.env[name] = before;
  }
  lent = Object.keys(env).map((name) => [name, process.env[name]]);
  Object.assign(process.env, env);
}

/** @param {string} code */
function withoutTypes(code) {
  if (!modules.stripTypeScriptTypes) {
    throw new Error(`TypeScript needs Node.js 22.13 or later, and this is ${process.version}; install that, or a Jupyter kernel for TypeScript`);
  }
  const { emitWarning } = process;
  process.emitWarning = () => {}; // Node calls the function experimental
  try {
    return modules.stripTypeScriptTypes(code);
  } catch {
    // Enums and the like need more than blanks, at the cost of true line numbers.
    return modules.stripTypeScriptTypes(code, { mode: "transform" });
  } finally {
    process.emitWarning = emitWarning;
  }
}

module.exports = { lendEnv, withoutTypes };
