// Writes npm's version and the packages that code can require to "info.json".
"use strict";

const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const { globalFolders } = require("./loader.cjs");

/** The most packages in each list. */
const MAX_PACKAGES = 5000;
const NPM_TIMEOUT_MS = 10000;

/**
 * A missing folder or a damaged package must not hide the rest.
 * @template T
 * @param {() => T[]} list
 */
function orNone(list) {
  try {
    return list();
  } catch {
    return [];
  }
}

/**
 * @param {string} dir
 * @returns {{name: string, version: string}[]}
 */
function packagesIn(dir, scope = "") {
  return orNone(() => fs.readdirSync(`${dir}/${scope}`)).flatMap((entry) => {
    if (entry.startsWith("@") && !scope) return packagesIn(dir, `${entry}/`);
    if (entry.startsWith(".")) return [];
    return orNone(() => {
      const { version } = JSON.parse(fs.readFileSync(`${dir}/${scope}${entry}/package.json`, "utf8"));
      return [{ name: scope + entry, version: String(version ?? "") }];
    });
  });
}

const folders = globalFolders();
const [npmVersion = ""] = orNone(() => [execFileSync("npm", ["--version"], { encoding: "utf8", timeout: NPM_TIMEOUT_MS }).trim()]);
const info = {
  node_version: process.version,
  npm_version: npmVersion,
  runtime_directory: process.cwd(),
  global_npm_directory: folders[0],
  runtime_packages: packagesIn("node_modules").slice(0, MAX_PACKAGES),
  global_packages: folders.flatMap((folder) => packagesIn(folder)).slice(0, MAX_PACKAGES),
};
fs.writeFileSync(`${__dirname}/info.json`, JSON.stringify(info));
