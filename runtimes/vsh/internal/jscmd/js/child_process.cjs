// node:child_process, for the commands of the virtual shell. Output comes when a command has ended.
"use strict";

const { send, program, absolute, lacks } = require("./host.cjs");
const { startJob } = require("./loop.cjs");
const { bytesOf } = require("./buffer.cjs");
const process = require("./process.cjs");

/** @type {(file: string, args: string[], options: any) => {op: string, args: string[]} & Record<string, unknown>} */
function request(file, args, { shell, cwd, env = process.env, stdio = "pipe", timeout = 0, maxBuffer = 1 << 20 }) {
  return {
    op: "run",
    args: shell ? [shell === true ? "sh" : shell, "-c", [file, ...args].join(" ")] : [file, ...args].map(String),
    dir: cwd ? require("./files.cjs").realpath(cwd) : absolute(program.dir),
    env: Object.entries(env).filter(([, value]) => value !== undefined).map((pair) => pair.join("=")),
    stdio: [0, 1, 2].map((fd) => (typeof stdio === "string" ? stdio : stdio[fd] === fd || stdio[fd]?.fd === fd ? "inherit" : String(stdio[fd] ?? "pipe"))),
    timeout,
    size: Math.min(maxBuffer, 2 ** 31),
  };
}

/** @type {(reply: import("./host.cjs").Reply, sent: any, encoding?: string) => any} What spawnSync returns. */
function outcome({ value, body, error }, { args, stdio }, encoding) {
  const code = error ? error.code : value.stopped;
  const decode = (/** @type {Uint8Array} */ bytes) => (encoding && encoding !== "buffer" ? bytesOf(bytes).toString(encoding) : bytesOf(bytes));
  const [stdout, stderr] = [body.subarray(0, value?.split), body.subarray(value?.split)].map((bytes, i) => (!error && stdio[i + 1] === "pipe" ? decode(bytes) : null));
  const failure = (error || code) && { error: Object.assign(new Error(`spawnSync ${args[0]} ${code ?? error?.message}`), { code }) };
  return { ...failure, status: failure ? null : value.status, signal: value?.stopped ? "SIGTERM" : null, output: [null, stdout, stderr], stdout, stderr };
}

/** @type {(given: any[]) => {args: string[], options: any, done?: Function}} Each of the three may be left out. */
const sort = (given) => ({ args: given.find(Array.isArray) ?? [], options: given.find((arg) => arg && typeof arg === "object" && !Array.isArray(arg)) ?? {}, done: given.find((arg) => typeof arg === "function") });

/** @type {(file: string, ...rest: any[]) => any} */
function spawnSync(file, ...rest) {
  const { args, options } = sort(rest);
  const sent = request(file, args, options);
  return outcome(send(sent, options.input), sent, options.encoding);
}

/** @type {(line: string[], result: any) => Error | null} */
const failureOf = (line, result) => result.error ?? (result.status === 0 ? null : new Error(`Command failed: ${line.join(" ")}${result.stderr?.length ? `\n${result.stderr}` : ""}`));

/** @type {(shell: boolean) => (file: string, ...rest: any[]) => unknown} */
const synchronous = (shell) => (file, ...rest) => {
  const { args, options } = sort(rest);
  const { error, ...result } = spawnSync(file, args, { shell, ...options });
  if (!options.stdio && result.stderr) process.stderr.write(result.stderr);
  const failure = failureOf([file, ...args], { error, ...result });
  if (failure) throw Object.assign(failure, result);
  return result.stdout;
};

/** @param {boolean} shell */
function asynchronous(shell) {
  /** @type {(file: string, ...rest: any[]) => object} */
  const run = (file, ...rest) => {
    const { args, options, done } = sort(rest);
    const sent = request(file, args, { shell, ...options });
    const kill = startJob(sent, undefined, (reply) => {
      const result = outcome(reply, sent, options.encoding ?? "utf8");
      const failure = failureOf([file, ...args], result);
      done?.(failure && Object.assign(failure, { code: result.error?.code ?? result.status, killed: result.signal !== null, signal: result.signal }), result.stdout ?? "", result.stderr ?? "");
    });
    return lacks({ kill }, "A child process's ", "on once");
  };
  /** @type {(file: string, ...rest: unknown[]) => Promise<unknown>} */
  const promised = (file, ...rest) =>
    new Promise((resolve, reject) => {
      run(file, ...rest, (/** @type {any[]} */ ...[error, stdout, stderr]) => (error ? reject(Object.assign(error, { stdout, stderr })) : resolve({ stdout, stderr })));
    });
  return Object.assign(run, { [Symbol.for("nodejs.util.promisify.custom")]: promised });
}

module.exports = lacks({ spawnSync, execSync: synchronous(true), execFileSync: synchronous(false), exec: asynchronous(true), execFile: asynchronous(false) }, "child_process.", "fork spawn");
