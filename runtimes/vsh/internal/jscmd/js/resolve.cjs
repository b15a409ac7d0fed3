// Finds the file that a specifier names, as Node does.
"use strict";

const { send, coded } = require("./host.cjs");
const path = require("./path.cjs");

/** @param {string} name */
function isFile(name) {
  return (send({ op: "stat", path: name }).value?.mode & 0o170000) === 0o100000;
}

/** A file's text, without a byte order mark. @param {string} name */
const readText = (name) => require("./files.cjs").readFile(name, "utf8").replace(/^\uFEFF/, "");

/** @param {string} name */
function readJSON(name) {
  try {
    return JSON.parse(readText(name));
  } catch (error) {
    throw error instanceof SyntaxError ? new SyntaxError(`${name}: ${error.message}`) : error;
  }
}

/** @type {Map<string, any>} */
const manifests = new Map();

/** The package.json of a folder, if it has one. @param {string} dir */
function manifest(dir) {
  const name = path.join(dir, "package.json");
  if (!manifests.has(dir) && isFile(name)) manifests.set(dir, readJSON(name));
  return manifests.get(dir);
}

/** @type {(dir: string) => string[]} A folder and those above it. */
const upwards = (dir) => (dir === "/" ? [dir] : [dir, ...upwards(path.dirname(dir))]);

/** The package.json that governs a file. @param {string} file */
const packageOf = (file) => manifest(upwards(path.dirname(file)).find(manifest) ?? "/");

const asFile = (/** @type {string} */ name) => ["", ".js", ".json"].map((extension) => name + extension).find(isFile);

/** @param {string} name */
function asFileOrFolder(name) {
  const file = name.endsWith("/") ? undefined : asFile(name);
  const main = !file && manifest(name)?.main;
  return file || (main && (asFile(path.join(name, main)) ?? asFile(path.join(name, main, "index")))) || asFile(path.join(name, "index"));
}

/** @type {(target: any, kind: string) => string | null | undefined} Follows the conditions of "exports" or "imports". */
function choose(target, kind) {
  if (typeof target !== "object" || target === null) return target;
  for (const [key, value] of Object.entries(target)) {
    const chosen = Array.isArray(target) || ["node", "default", kind].includes(key) ? choose(value, kind) : undefined;
    if (chosen !== undefined) return chosen;
  }
  return undefined;
}

/** @type {(map: Record<string, unknown>, name: string, kind: string) => string | null | undefined} */
function lookUp(map, name, kind) {
  if (Object.hasOwn(map, name)) return choose(map[name], kind);
  for (const key of Object.keys(map).sort((a, b) => b.indexOf("*") - a.indexOf("*") || b.length - a.length)) {
    const [before, after] = key.split("*");
    if (after === undefined || !name.startsWith(before) || !name.endsWith(after)) continue;
    return choose(map[key], kind)?.replaceAll("*", name.slice(before.length, name.length - after.length));
  }
  return undefined;
}

/** @type {(root: string, subpath: string, kind: string) => string | undefined} */
function inPackage(root, subpath, kind) {
  const exports = manifest(root)?.exports;
  if (exports === undefined || exports === null) return asFileOrFolder(root + subpath);
  const target = lookUp(Object.keys(exports)[0]?.startsWith(".") ? exports : { ".": exports }, `.${subpath}`, kind);
  if (!target) throw coded("ERR_PACKAGE_PATH_NOT_EXPORTED", `Package subpath '.${subpath}' is not defined by "exports" in ${root}/package.json`, Error);
  return asFile(path.join(root, target));
}

/** @type {(specifier: string, dir: string, kind: string) => string | undefined} */
function find(specifier, dir, kind) {
  if (specifier.startsWith("file:")) return find(require("./url.cjs").fileURLToPath(specifier), dir, kind);
  if (/^(\/|\.\.?(\/|$))/.test(specifier)) return asFileOrFolder(path.resolve(dir, specifier) + (/(^|\/)\.{0,2}$/.test(specifier) ? "/" : ""));
  const folders = upwards(dir);
  if (specifier[0] === "#") {
    const root = folders.find(manifest) ?? "/";
    const target = lookUp(manifest(root)?.imports ?? {}, specifier, kind);
    return target ? find(target, root, kind) : undefined;
  }
  const [, name, subpath] = /^((?:@[^/]*\/)?[^/]*)([^]*)/.exec(specifier) ?? [];
  const extra = require("./process.cjs").env.NODE_PATH?.split(":").filter(Boolean) ?? [];
  for (const modules of [...folders.map((folder) => path.join(folder, "node_modules")), ...extra]) {
    const found = inPackage(path.resolve(modules, name), subpath, kind);
    if (found) return found;
  }
  const own = folders.find(manifest);
  return own && manifest(own).name === name && manifest(own).exports ? inPackage(own, subpath, kind) : undefined;
}

/**
 * @param {string} specifier
 * @param {string} dir The importer's folder.
 * @param {"require" | "import"} kind
 * @returns {string} A path without symlinks.
 */
function resolve(specifier, dir, kind) {
  const found = find(specifier, dir, kind);
  if (found) return send({ op: "realpath", path: found }).value;
  if (kind === "require") throw coded("MODULE_NOT_FOUND", `Cannot find module '${specifier}'`, Error);
  throw coded("ERR_MODULE_NOT_FOUND", `Cannot find ${/^[./]/.test(specifier) ? "module" : "package"} '${specifier}' imported from ${dir}`, Error);
}

module.exports = { resolve, packageOf, readText, readJSON };
