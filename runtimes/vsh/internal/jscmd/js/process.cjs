// The global process.
"use strict";

const { call, program, lazy, lacks, absolute, systemError, badType } = require("./host.cjs");
const { nextTick, startJob } = require("./loop.cjs");
const EventEmitter = require("./events.cjs");

/** Writes at once, as Node does to a file or a pipe. */
class Output extends EventEmitter {
  writable = true;
  /** @param {number} fd */
  constructor(fd) {
    super();
    this.fd = fd;
  }

  /** @type {(data: any, encoding?: any, done?: any) => boolean} */
  write(data, encoding, done = encoding) {
    if (typeof data !== "string" && !ArrayBuffer.isView(data)) throw badType("chunk", "string or an instance of Buffer or Uint8Array", data);
    call({ op: "write", fd: this.fd }, typeof encoding === "string" ? require("./buffer.cjs").Buffer.from(data, encoding) : data);
    if (typeof done === "function") nextTick(done);
    return true;
  }

  /** @param {unknown} [data] */
  end(data) {
    if (data) this.write(data);
    nextTick(() => this.emit("finish"));
  }
}

function openStdin() {
  const stdin = new (require("./stream.cjs").Readable)({
    read() {
      if (program.session) return void stdin.push(null); // the real one carries the cells
      stdin.cancelRead = startJob({ op: "stdin" }, undefined, ({ body, error }) => {
        if (!error) stdin.push(body.length > 0 ? body : null);
        else if (stdin.isPaused()) stdin.push("");
        else stdin.destroy(systemError(error, "read"));
      });
    },
  });
  // A read that nothing waits for must not keep the process alive.
  for (const event of ["pause", "close"]) stdin.on(event, () => stdin.cancelRead?.());
  return Object.assign(stdin, { fd: 0 });
}

const variables = (program.env ?? []).map((entry) => /^([^=]*)=?([^]*)/.exec(entry)?.slice(1) ?? []);
let exiting = false;

/** @param {number[]} [since] */
function hrtime([seconds, nanoseconds] = [0, 0]) {
  const elapsed = Math.round(performance.now() * 1e6) - seconds * 1e9 - nanoseconds;
  return [Math.floor(elapsed / 1e9), elapsed % 1e9];
}

const process = Object.assign(new EventEmitter(), {
  title: "node",
  version: program.version,
  versions: { node: program.version.slice(1) },
  release: { name: "node" },
  platform: "linux",
  arch: "wasm32",
  pid: 1,
  execPath: "/usr/bin/node",
  execArgv: [],
  argv0: "node",
  argv: ["/usr/bin/node", ...(program.file ? [program.file] : []), ...(program.args ?? [])],
  /** @type {Record<string, string | undefined>} */
  env: new Proxy(Object.fromEntries(variables), { set: (env, name, value) => Reflect.set(env, name, String(value)) }),
  /** @type {number | undefined} */
  exitCode: undefined,
  stdout: new Output(1),
  stderr: new Output(2),
  nextTick,
  hrtime: Object.assign(hrtime, { bigint: () => BigInt(Math.round(performance.now() * 1e6)) }),
  uptime: () => performance.now() / 1000,
  cwd: () => program.dir,
  getuid: () => 1000,
  getgid: () => 1000,

  /** @param {string} path */
  chdir(path) {
    call({ op: "stat", path: `${absolute(path)}/.` }, undefined, { path });
    program.dir = call({ op: "realpath", path: absolute(path) }).value;
  },

  /** @param {number | string} [mask] */
  umask(mask = program.umask) {
    const old = program.umask;
    program.umask = typeof mask === "string" ? parseInt(mask, 8) : mask;
    return old;
  },

  /** @param {number} [code] */
  exit(code) {
    process.exitCode = code ?? process.exitCode;
    if (!exiting) {
      exiting = true;
      process.emit("exit", process.exitCode ?? 0);
    }
    engine.std.exit(Number(process.exitCode ?? 0) & 0xff);
  },

  /** @param {string | Error} warning */
  emitWarning: (warning) => void process.stderr.write(`(node:1) ${warning instanceof Error ? warning : `Warning: ${warning}`}\n`),
  [Symbol.toStringTag]: "process",
});
lazy(process, "stdin", openStdin);

module.exports = lacks(process, "process.", "abort binding cpuUsage dlopen kill loadEnvFile memoryUsage resourceUsage setgid setuid");
