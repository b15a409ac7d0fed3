// The built-in modules that take a few lines each.
"use strict";

const { lacks } = require("./host.cjs");
const { globals } = require("./loop.cjs");
const process = require("./process.cjs");

const os = {
  EOL: "\n",
  devNull: "/dev/null",
  platform: () => process.platform,
  arch: () => process.arch,
  type: () => "Linux",
  hostname: () => "localhost",
  endianness: () => "LE",
  availableParallelism: () => 1,
  cpus: () => [],
  homedir: () => process.env.HOME ?? "/",
  tmpdir: () => process.env.TMPDIR || "/tmp",
  userInfo: () => ({ uid: process.getuid(), gid: process.getgid(), username: process.env.USER, homedir: os.homedir(), shell: "/bin/bash" }),
};

const promises = {
  /** @type {(delay?: number, value?: unknown, options?: {signal?: AbortSignal}) => Promise<unknown>} */
  setTimeout: (delay, value, { signal } = {}) =>
    new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const timer = globals.setTimeout(resolve, delay, value);
      signal?.addEventListener("abort", () => (timer.close(), reject(signal.reason)));
    }),
  setImmediate: (/** @type {unknown} */ value) => new Promise((resolve) => globals.setImmediate(resolve, value)),
};

/** @param {string} query */
function parse(query) {
  const values = Object.create(null);
  for (const [name, value] of new (require("./url.cjs").URLSearchParams)(query)) values[name] = name in values ? [values[name], value].flat() : value;
  return values;
}

/** @type {(values: object, separator?: string, equals?: string) => string} */
const stringify = (values, separator = "&", equals = "=") =>
  Object.entries(values).flatMap(([name, list]) => [list].flat().map((value) => encodeURIComponent(name) + equals + encodeURIComponent(typeof value === "object" ? "" : (value ?? "")))).join(separator);

module.exports = {
  os: lacks(os, "os.", "freemem getPriority loadavg machine networkInterfaces release setPriority totalmem uptime version"),
  timers: { ...globals, promises: lacks(promises, "timers/promises' ", "setInterval") },
  querystring: { parse, stringify, decode: parse, encode: stringify, escape: encodeURIComponent, unescape: decodeURIComponent },
  perf_hooks: lacks({ performance }, "perf_hooks.", "createHistogram monitorEventLoopDelay PerformanceObserver"),
  tty: { isatty: () => false },
  get string_decoder() {
    return { StringDecoder: require("./buffer.cjs").StringDecoder };
  },
};
