// Runs the file "code" beside it once, as a script in the working directory.
// An exception that ends the process is described in "failure.json".
//
// Usage: node script.cjs [NODE_MODULES]
"use strict";

const { readFileSync, symlinkSync, writeFileSync } = require("node:fs");
const vm = require("node:vm");
const { bind, scopeIn } = require("./loader.cjs");
const { report } = require("./report.cjs");
const { IMPORT, toScript } = require("./source.cjs");
const { useSynchronousOutput } = require("./stdio.cjs");

const { stringify } = JSON;
const exit = process.exit.bind(process);

/** Node's own exit code for a top-level await that never settles. */
const UNSETTLED = 13;

/** @param {unknown} thrown */
function record(thrown) {
  writeFileSync(`${__dirname}/failure.json`, stringify(report(thrown)));
}

/**
 * The names are parameters of an outer function, so the code may declare them again.
 * @param {string} script
 * @param {string[]} names
 * @param {string} filename
 * @param {object[]} [contextExtensions] Objects whose properties the code sees as variables.
 */
function compile(script, names, filename, contextExtensions = []) {
  const awaits = /\bawait\b/.test(script);
  const opened = `return ${awaits ? "async " : ""}function () {\n${script}`;
  try {
    return vm.compileFunction(`${opened}\n}`, names, { filename, lineOffset: -1, contextExtensions });
  } catch (error) {
    // Compiled without our closing brace, an unbalanced one is reported where the user can see it.
    if (awaits) vm.compileFunction(opened, names, { filename, lineOffset: -1 });
    else vm.compileFunction(script, [], { filename });
    throw error;
  }
}

async function run() {
  const scope = scopeIn(process.cwd());
  process.argv[1] = scope.__filename;
  const { script, imports } = toScript(readFileSync(`${__dirname}/code`, "utf8"));
  const locals = imports.flatMap(({ bindings }) => bindings.map(({ local }) => local));
  // It is compiled first, so that a syntax error comes before any module has run.
  let outer = compile(script, [...Object.keys(scope), ...locals], scope.__filename);
  const { values, variables } = imports.length > 0 ? await bind(imports, scope[IMPORT]) : { values: {}, variables: {} };
  const constants = locals.filter((local) => !Object.hasOwn(variables, local));
  if (constants.length < locals.length) {
    outer = compile(script, [...Object.keys(scope), ...constants], scope.__filename, [Object.create(null, variables)]);
  }
  await outer(...Object.values(scope), ...constants.map((local) => values[local])).call(scope.exports);
}

useSynchronousOutput();
// A private working directory is inside this one, so packages resolve through the link.
const [nodeModules] = process.argv.splice(2);
if (nodeModules) symlinkSync(nodeModules, `${__dirname}/node_modules`);

process.on("uncaughtException", (thrown) => {
  if (process.listenerCount("uncaughtException") > 1) return; // the code handles its own
  record(thrown);
  exit(1);
});

let settled = false;
let drained = false;
process.on("beforeExit", () => (drained = true));
process.on("exit", (code) => {
  if (settled || !drained || code !== 0) return;
  record(new Error("A top-level await never settled, and nothing is left that could settle it"));
  process.exitCode = UNSETTLED;
});

run()
  .catch((thrown) =>
    process.nextTick(() => {
      throw thrown;
    }),
  )
  .finally(() => (settled = true));
