// Gives code that is in no file a `require` and an `import` that resolve from a directory.
"use strict";

const fs = require("node:fs");
const { isBuiltin } = require("node:module");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { IMPORT } = require("./source.cjs");

const { Object, Set, SyntaxError, TypeError, process } = globalThis; // before a cell declares these names

/**
 * The parts of the CommonJS loader that are undocumented, but that every
 * release keeps because so many packages use them.
 * @type {{
 *   new (id: string): NodeJS.Module & {_compile(code: string, filename: string): void},
 *   _nodeModulePaths(dir: string): string[],
 *   _findPath(request: string, paths: string[] | null, ...rest: unknown[]): string | false,
 * }}
 */
const Module = /** @type {never} */ (require("node:module"));

/** @typedef {(specifier: string, options?: {with: Record<string, string>}) => Promise<Record<string, unknown>>} Importer */

/** Whether any code has used `import`. */
let imported = false;
const hasImported = () => imported;

/** Where `npm install -g` may put packages, likeliest first. Asking npm would take longer than most runs. */
function globalFolders() {
  const { env } = process;
  let configured;
  try {
    const npmrc = fs.readFileSync(env.npm_config_userconfig ?? env.NPM_CONFIG_USERCONFIG ?? `${env.HOME}/.npmrc`, "utf8");
    configured = /^\s*prefix\s*=\s*"?(.*?)"?\s*$/m.exec(npmrc)?.[1].replace(/^~|\$\{HOME\}/, () => env.HOME ?? "");
  } catch {
    // Most users have no such file.
  }
  const own = path.resolve(process.execPath, "../..");
  // Debian's npm installs under /usr/local, and Homebrew's outside its Cellar.
  const packaged = own === "/usr" ? "/usr/local" : /^(.*)\/Cellar\//.exec(own)?.[1];
  const prefixes = [env.npm_config_prefix, env.NPM_CONFIG_PREFIX, configured, own, packaged];
  return [...new Set(prefixes.flatMap((prefix) => (prefix ? [path.resolve(prefix, "lib/node_modules")] : [])))];
}

/**
 * Returns the names that a CommonJS file in dir would see, and the stand-in for `import`.
 * @param {string} dir
 */
function scopeIn(dir) {
  const filename = path.join(dir, "[code].js");
  const module = new Module(filename);
  module.filename = filename;
  module.paths = [...Module._nodeModulePaths(dir), ...globalFolders()];
  module._compile("module.exports = [require, (specifier, options) => import(specifier, options)]", filename);
  /** @type {[NodeJS.Require, Importer]} */
  const [require, importer] = module.exports;
  module.exports = {};
  require.main = module;
  const url = pathToFileURL(filename).href;
  const resolve = (/** @type {string} */ specifier) => {
    if (/^\.{0,2}\//.test(specifier) || URL.canParse(specifier)) return new URL(specifier, url).href;
    const found = require.resolve(specifier);
    return path.isAbsolute(found) ? pathToFileURL(found).href : `node:${found}`;
  };
  const meta = { url, filename, dirname: dir, main: true, resolve };
  /** @type {Importer} */
  const importAndNote = (specifier, options) => {
    imported = true;
    return importer(specifier, options);
  };
  return { require, module, exports: module.exports, __filename: filename, __dirname: dir, [IMPORT]: Object.assign(importAndNote, { meta }) };
}

/**
 * An accessor slows down the code that can see it, so only an import that may be a variable gets one.
 * @param {string} specifier
 * @param {string} exported
 * @param {unknown} value
 */
function mayChange(specifier, exported, value) {
  return !isBuiltin(specifier) && exported !== "default" && typeof value !== "function";
}

/**
 * Loads static imports in order. Returns the values of the names that they bind, and
 * accessors for the names that are variables of their modules, which may change.
 * @param {import("./source.cjs").Import[]} imports
 * @param {Importer} importer
 */
async function bind(imports, importer) {
  /** @type {Record<string, unknown>} */
  const values = {};
  /** @type {PropertyDescriptorMap} */
  const variables = {};
  for (const { specifier, attributes, bindings } of imports) {
    const namespace = await importer(specifier, { with: attributes });
    for (const { local, exported } of bindings) {
      if (exported !== null && !(exported in namespace)) {
        throw new SyntaxError(`The requested module '${specifier}' does not provide an export named '${exported}'`);
      }
      values[local] = exported === null ? namespace : namespace[exported];
      if (exported !== null && mayChange(specifier, exported, values[local])) {
        const set = () => {
          throw new TypeError("Assignment to constant variable.");
        };
        variables[local] = { configurable: true, get: () => namespace[exported], set };
      }
    }
  }
  return { values, variables };
}

/**
 * Node remembers for good that a package.json was missing, so one failed
 * `require` would hide a package that is installed later. This keeps it from
 * looking for the package.json of a package that is not there.
 */
function allowLateInstalls() {
  const findPath = Module._findPath;
  Module._findPath = (request, paths, ...rest) => {
    const name = /^(?:@[^/]+\/)?[^./][^/]*/.exec(request)?.[0];
    const holds = (/** @type {string} */ dir) =>
      ["", ...Object.keys(require.extensions)].some((extension) => fs.existsSync(`${dir}/${name}${extension}`));
    return findPath.call(Module, request, name && paths ? paths.filter(holds) : paths, ...rest);
  };
}

module.exports = { allowLateInstalls, bind, globalFolders, hasImported, scopeIn };
