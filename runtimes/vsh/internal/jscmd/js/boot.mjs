// What the engine is started with: a require() for the library, and then main.cjs.
import * as os from "qjs:os";
import * as std from "qjs:std";

/** @type {Map<string, {exports: unknown}>} */
const loaded = new Map();

/** @param {string} name Like "./fs.cjs". */
function require(name) {
  let module = loaded.get(name);
  if (!module) {
    loaded.set(name, (module = { exports: {} }));
    try {
      std.loadScript(`/js${name.slice(1)}`)(module, require, { os, std });
    } catch (error) {
      loaded.delete(name); // memory or stack has run out, and a later try may succeed
      throw error;
    }
  }
  return module.exports;
}

require("./main.cjs");
// The engine runs promise jobs, and so loop.cjs, for as long as this waits. process.exit ends it.
await new Promise(() => {});
