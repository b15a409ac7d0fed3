// Makes `require` and `import` load a file anew when a request has written it.
// Node never drops a module that it has imported, but a query in the URL makes it
// another module. So a resolve hook adds each written file's version to its URL.
"use strict";

const { readFileSync, writeFileSync } = require("node:fs");
const { pathToFileURL } = require("node:url");

const { JSON, Promise } = globalThis; // before a cell declares these names

/** @typedef {{url: string}} Resolved */
/** @typedef {(specifier: string, context: {conditions: Iterable<string>}) => Resolved | Promise<Resolved>} NextResolve */

/** @type {{register?(url: URL): void, registerHooks?(hooks: {resolve: typeof resolve}): void}} */
const Module = /** @type {never} */ (require("node:module"));

/** The versions are in a file, because before Node 22.15 the hook runs on another thread. */
const VERSIONS_FILE = `${__dirname}/versions.json`;
const MODULE_NAME = /\.(?:[cm]?[jt]s|json)$/;

/** @type {Record<string, number>} */
const versions = {};
let hooked = false;

/**
 * @param {string} specifier
 * @param {{conditions: Iterable<string>}} context
 * @param {NextResolve} nextResolve
 */
function resolve(specifier, context, nextResolve) {
  const withVersion = (/** @type {Resolved} */ resolved) => {
    const version = JSON.parse(readFileSync(VERSIONS_FILE, "utf8"))[resolved.url];
    return version ? { ...resolved, url: `${resolved.url}?version=${version}` } : resolved;
  };
  const resolved = nextResolve(specifier, context);
  if (![...context.conditions].includes("import")) return resolved;
  return resolved instanceof Promise ? resolved.then(withVersion) : withVersion(resolved);
}

/**
 * @param {string[]} files What a request has written.
 * @param {boolean} imported Whether the session has imported anything yet.
 */
function forget(files, imported) {
  for (const file of files) delete require.cache[file];
  const modules = files.filter((file) => MODULE_NAME.test(file));
  if (!imported || modules.length === 0) return;
  for (const { href } of modules.map((file) => pathToFileURL(file))) versions[href] = (versions[href] ?? 0) + 1;
  writeFileSync(VERSIONS_FILE, JSON.stringify(versions));
  if (hooked) return;
  hooked = true;
  if (Module.registerHooks) Module.registerHooks({ resolve });
  else Module.register?.(pathToFileURL(__filename));
}

module.exports = { forget, resolve };
