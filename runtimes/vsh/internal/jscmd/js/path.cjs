// node:path, for POSIX.
"use strict";

const { program, badType, lacks } = require("./host.cjs");

/** @param {unknown} path */
function checked(path) {
  if (typeof path !== "string") throw badType("path", "string", path);
  return path;
}

/** @param {string} path */
function normalize(path) {
  const root = checked(path)[0] === "/" ? "/" : "";
  /** @type {string[]} */
  const kept = [];
  for (const part of path.split("/")) {
    if (part === ".." && kept.length > 0 && kept.at(-1) !== "..") kept.pop();
    else if (part !== "" && part !== "." && !(part === ".." && root)) kept.push(part);
  }
  const clean = root + kept.join("/") || ".";
  return path.endsWith("/") && clean !== "/" ? `${clean}/` : clean;
}

const trimmed = (/** @type {string} */ path) => checked(path).replace(/(?<=[^/])\/+$/, "");
const resolve = (/** @type {string[]} */ ...paths) => trimmed(normalize(paths.reduce((dir, path) => (checked(path)[0] === "/" ? path : `${dir}/${path}`), program.dir)));

/** @param {string} path */
function dirname(path) {
  const at = trimmed(path).lastIndexOf("/");
  return at < 0 ? "." : path.slice(0, at) || "/";
}

/** @type {(path: string, suffix?: string) => string} */
function basename(path, suffix) {
  const base = trimmed(path).slice(trimmed(path).lastIndexOf("/") + 1);
  return suffix && base.endsWith(suffix) && (base !== suffix || path === suffix) ? base.slice(0, -suffix.length) : base;
}

/** @param {string} path */
function extname(path) {
  const base = basename(path);
  return base.lastIndexOf(".") > 0 && base !== ".." ? base.slice(base.lastIndexOf(".")) : "";
}

const path = {
  sep: "/",
  delimiter: ":",
  normalize,
  resolve,
  dirname,
  basename,
  extname,
  join: (/** @type {string[]} */ ...paths) => normalize(paths.filter(checked).join("/")),
  isAbsolute: (/** @type {string} */ path) => checked(path)[0] === "/",
  toNamespacedPath: (/** @type {string} */ path) => path,

  /** @type {(from: string, to: string) => string} */
  relative(from, to) {
    const [up, down] = [from, to].map((path) => resolve(path).split("/").filter(Boolean));
    let shared = 0;
    while (shared < up.length && up[shared] === down[shared]) shared++;
    return [...up.slice(shared).fill(".."), ...down.slice(shared)].join("/");
  },

  /** @param {string} path */
  parse(path) {
    const [base, ext] = [basename(path), extname(path)];
    return { root: path[0] === "/" ? "/" : "", dir: trimmed(path).includes("/") ? dirname(path) : "", base, ext, name: base.slice(0, base.length - ext.length) };
  },

  /** @param {import("node:path").FormatInputPathObject} parts */
  format({ root = "", dir, base, name = "", ext }) {
    return (dir && dir !== root ? `${dir}/` : root) + (base || name + (ext ? ext.replace(/^\.?/, ".") : ""));
  },
};

module.exports = Object.assign(lacks(path, "path.", "matchesGlob"), { posix: path, win32: lacks({}, "path.win32.", "basename dirname isAbsolute join normalize parse relative resolve") });
