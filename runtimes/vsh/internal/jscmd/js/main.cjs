// Sets up Node's globals, and runs the program.
"use strict";

const { call, program, lazy, lacks, lacking, absolute } = require("./host.cjs");
const loop = require("./loop.cjs");
const process = require("./process.cjs");
const console = require("./console.cjs");
const loader = require("./loader.cjs");

for (const name of ["std", "os", "bjson", "print", "scriptArgs", "execArgv", "argv0", "gc", "navigator"]) Reflect.deleteProperty(globalThis, name);
Object.assign(globalThis, loop.globals, { global: globalThis, process, console });
for (const [file, names] of Object.entries({
  buffer: "Buffer TextEncoder TextDecoder Blob",
  url: "URL URLSearchParams",
  fetch: "fetch Headers Request Response",
  web: "AbortController AbortSignal Event EventTarget structuredClone",
})) {
  for (const name of names.split(" ")) lazy(globalThis, name, () => require(`./${file}.cjs`)[name], false);
}
lazy(globalThis, "crypto", () => require("./crypto.cjs").webcrypto, false);
lacks(globalThis, "", "FormData");
for (const [{ prototype }, names] of /** @type {const} */ ([
  [Number, ["toLocaleString"]],
  [BigInt, ["toLocaleString"]],
  [String, ["localeCompare"]],
  [Date, ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"]],
])) {
  for (const name of names) lazy(prototype, name, () => Reflect.get(require("./locale.cjs"), prototype.constructor.name)[name], false);
}

/** Globals that stay undefined, since packages test for them. */
const ABSENT = /^(Intl|WebAssembly|Atomics|(?:Readable|Writable|Transform|Compression|Decompression)Stream|MessageChannel|BroadcastChannel|File|WebSocket) is not defined/;

/** @param {unknown} error */
function report(error) {
  if (error === null) return console.error("Uncaught null, which is what the engine throws if it has no memory left for an error");
  const absent = error instanceof ReferenceError && ABSENT.exec(error.message);
  console.error(error instanceof Error ? "%O" : "Uncaught %O", error);
  if (absent) console.error(lacking(absent[1]).message);
}

/** @param {unknown} error */
function uncaught(error) {
  try {
    if (process.emit("uncaughtException", error, "uncaughtException")) return;
    report(error);
  } catch (second) {
    report(second);
    engine.std.exit(7);
  }
  process.exit(1);
}

// The engine has no hook for an unhandled rejection: it prints the reason and exits. It
// starts by making a string of the reason, so that is where an Error can be taken over.
const { toString } = Error.prototype;
let rejected = false;
Error.prototype.toString = function () {
  if (loop.betweenTasks() && !rejected) {
    rejected = true;
    if (!process.emit("unhandledRejection", this)) (program.session ? report : uncaught)(this);
    console.error(lacking("Going on after an unhandled rejection").message);
    process.exit(1);
  }
  return toString.call(this);
};

/** Set while the top-level await of the main module is unfinished. */
let awaiting = false;
let warned = false;

function idle() {
  if (!warned && process.emit("beforeExit", process.exitCode ?? 0)) return void (warned = true);
  process.exit(process.exitCode ?? (awaiting ? 13 : 0));
}

function run() {
  const file = program.file && loader.resolve(absolute(program.file), program.dir, "require");
  if (file) process.argv[1] = require("./path.cjs").resolve(program.file);
  else exposeBuiltins();
  if (program.jsExec) Object.assign(globalThis, { require: loader.createRequire(file || absolute("[eval]")), fs: require("./fs.cjs") });
  for (const name of program.preload ?? []) loader.createRequire(absolute("[eval]"))(name);
  if (program.session) return require("./session.cjs").serve(report);
  const name = program.code === undefined ? "[stdin]" : "[eval]";
  const ended = file ? loader.runFile(file) : loader.runCode(program.code ?? call({ op: "read", size: -1, text: true }).body, absolute(name));
  awaiting = ended !== undefined;
  ended?.catch(loop.uncaught).then(() => (awaiting = false));
}

/** Code that is not in a file finds the built-in modules as globals. */
function exposeBuiltins() {
  for (const name of loader.builtinModules) {
    if (!(name in globalThis) && !name.includes("/")) lazy(globalThis, name, () => loader.builtin(name), false);
  }
  const module = new loader.Module(absolute("[eval]"));
  Object.assign(globalThis, { module, exports: module.exports, require: module.require, __filename: "[eval]", __dirname: "." });
}

Object.assign(loop.hooks, { uncaught, idle });
loop.start(run);
