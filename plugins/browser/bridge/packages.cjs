// Finds the npm packages that `sandhost setup` has installed for the bridge.
"use strict";

const { existsSync } = require("node:fs");
const { join } = require("node:path");

/** Where the server shows them to a confined sandbox. */
const MOUNT = "/run/sandhost/browser";

/** @param {string} name A package, or a file in one. */
function packagePath(name) {
  const found = [MOUNT, process.env.SANDHOST_BROWSER_TOOLS ?? MOUNT].map((folder) => join(folder, "node_modules", name)).find(existsSync);
  if (!found) throw new Error(`${name.split("/")[0]} is not installed; run \`sandhost setup\` on the server, with npm on its PATH`);
  return found;
}

module.exports = { packagePath };
