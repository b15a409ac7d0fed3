// Loads CommonJS and ES modules. The engine runs a source only from a file, if stack
// traces are to name it. So each is published to the engine's own files, as /NUMBER.
"use strict";

const { call, program, coded, lacking, lacks, badType } = require("./host.cjs");
const { std } = engine;

const resolver = () => require("./resolve.cjs");
const dirname = (/** @type {string} */ file) => file.slice(0, file.lastIndexOf("/")) || "/";

/** @type {Record<string, () => any>} */
const BUILTINS = {
  module: () => Module,
  "assert/strict": () => require("./assert.cjs").strict,
  "fs/promises": () => require("./fs.cjs").promises,
  "path/posix": () => require("./path.cjs"),
  "readline/promises": () => require("./readline.cjs").promises,
  "stream/promises": () => require("./stream.cjs").promises,
  "timers/promises": () => require("./small.cjs").timers.promises,
  "util/types": () => require("./util.cjs").types,
};
for (const name of "assert buffer child_process console crypto events fs path process readline stream url util".split(" ")) BUILTINS[name] = () => require(`./${name}.cjs`);
for (const name of "os perf_hooks querystring string_decoder timers tty".split(" ")) BUILTINS[name] = () => Reflect.get(require("./small.cjs"), name);
const LACKING = "async_hooks cluster constants dgram diagnostics_channel dns domain http http2 https inspector net punycode repl tls v8 vm wasi worker_threads zlib".split(" ");
const builtinModules = [...Object.keys(BUILTINS), ...LACKING];
const isBuiltin = (/** @type {string} */ name) => name.startsWith("node:") || builtinModules.includes(name) || /^(dns\/promises|stream\/(web|consumers))$/.test(name);

/** @param {string} specifier */
function builtin(specifier) {
  const name = specifier.replace(/^node:/, "");
  if (!Object.hasOwn(BUILTINS, name)) throw lacking(`The module '${specifier}'${/^https?$/.test(name) ? " (use fetch)" : ""}`);
  return BUILTINS[name]();
}

/** @typedef {{file: string, meta: object, import: (specifier: unknown) => Promise<any>, exports?: unknown}} Unit */
/** @type {Unit[]} What has been published. Rewritten code reaches its own as $units[NUMBER]. */
const units = [];
Object.defineProperty(globalThis, "$units", { value: units });

/** @param {string} file */
function addUnit(file) {
  const url = `file://${encodeURI(file.toWellFormed()).replace(/[?#]/g, encodeURIComponent)}`;
  const resolve = (/** @type {string} */ name) => (name[0] === "." ? String(new (require("./url.cjs").URL)(name, url)) : `file://${resolver().resolve(name, dirname(file), "import")}`);
  const meta = { dirname: dirname(file), filename: file, resolve, url };
  return units.push({ file, meta, import: async (specifier) => importLinked(link(String(specifier), file)) }) - 1;
}

/** @type {(id: number, source: string) => string} Returns the name that the engine knows it by. */
const publish = (id, source) => (call({ op: "publish", name: `/${id}` }, source), `/${id}`);

/**
 * See scan.go.
 * @type {(source: string, id: number, cell?: boolean) => {module: boolean, imports: {before: string, head: string, specifier: string}[] | null, rest: string}}
 */
const scan = (source, id, cell) => call({ op: "scan", name: `$units[${id}]`, flags: cell ? 1 : 0 }, source).value;

const withoutHashbang = (/** @type {string} */ source) => source.replace(/^\uFEFF/, "").replace(/^#!/, "//");

/** @type {(source: string, file: string, before?: string, after?: string) => any} Runs a script, and returns its value. */
function evaluate(source, file, before = "", after = "") {
  const id = addUnit(file);
  const scanned = /\bimport\s*\(/.test(source) && scan(source, id);
  const name = publish(id, `${before}${scanned && !scanned.module ? scanned.rest : source}\n${after}`);
  try {
    return std.loadScript(name);
  } finally {
    publish(id, "");
  }
}

/** @type {(source: string, file: string, prefix?: string) => Function} */
const compile = (source, file, prefix = "") => evaluate(source, file, `(${prefix}function (exports, require, module, __filename, __dirname) {`, "})");

/**
 * Compiles a source as CommonJS, or returns nothing if it is an ES module.
 * @type {(source: string, file: string, type?: string) => Function | undefined}
 */
function asCommonJS(source, file, type) {
  if (type === "module") return undefined;
  try {
    return compile(source, file, program.jsExec && !main ? "async " : "");
  } catch (error) {
    if (type === "commonjs" || !(error instanceof SyntaxError) || !(scan(source, 0).module || /\bawait\b/.test(source))) throw error;
    return undefined;
  }
}

/** @param {string} file */
function typeOf(file) {
  if (/\.([cm]?ts|[jt]sx|node)$/.test(file)) throw lacking(`Loading ${file}, which is not plain JavaScript,`);
  return { ".mjs": "module", ".cjs": "commonjs" }[file.slice(-4)] ?? resolver().packageOf(file)?.type;
}

/** @type {Map<string, string>} For each file or built-in module that has been imported, the engine's name for it. */
const linked = new Map();

/** @type {(name: string) => Promise<any>} Imports what has been published. An error of linking gets the files' own names. */
const importLinked = (name) =>
  import(name).catch((error) => {
    if (error instanceof SyntaxError) error.message = error.message.replace(/(?<=module ')\/(\d+)(?=')/g, (whole, id) => units[id]?.file ?? whole);
    throw error;
  });

/** @type {(source: string, file: string) => string} Publishes an ES module and all that it imports. */
function linkSource(source, file) {
  const id = addUnit(file);
  const { imports, rest } = scan(source, id);
  linked.set(file, `/${id}`); // first, since imports may form a cycle
  try {
    const head = (imports ?? []).map(({ before, head, specifier }) => `${before}${head}"${link(std.evalScript(specifier), file)}"`);
    return publish(id, `${head.join("")}${rest}\n`);
  } catch (error) {
    for (const [other, name] of linked) if (Number(name.slice(1)) >= id && units[Number(name.slice(1))].exports === undefined) linked.delete(other);
    throw error;
  }
}

/** @type {(file: string, exports: any) => string} Publishes an ES module that has the exports of another kind of module. */
function linkExports(file, exports) {
  const id = addUnit(file);
  units[id].exports = exports;
  const names = Object(exports) === exports && !file.endsWith(".json") ? Object.keys(exports).filter((name) => name !== "default") : [];
  const lines = names.map((name, i) => `const v${i} = all[${JSON.stringify(name)}]; export { v${i} as ${JSON.stringify(name)} };`);
  linked.set(file, publish(id, `const all = $units[${id}].exports; export default all; ${lines.join("")}`));
  return `/${id}`;
}

/** @type {(specifier: string, importer: string) => string} */
function link(specifier, importer) {
  if (isBuiltin(specifier)) return linked.get(specifier) ?? linkExports(specifier, builtin(specifier));
  const file = resolver().resolve(specifier, dirname(importer), "import");
  return linked.get(file) ?? load(file, (source) => linkSource(source, file), (module) => linkExports(file, module.exports));
}

/** @type {Record<string, Module>} */
const cache = Object.create(null);
/** @type {Module | undefined} */
let main;

/**
 * Runs a file if it is CommonJS or JSON, and returns what the function for its kind does.
 * @template T
 * @param {string} file
 * @param {(source: string) => T} ifES
 * @param {(module: Module, returned?: any) => T} otherwise
 * @param {boolean} [isMain]
 */
function load(file, ifES, otherwise, isMain) {
  if (cache[file]) return otherwise(cache[file]);
  const module = new Module(file);
  if (file.endsWith(".json")) return otherwise((cache[file] = Object.assign(module, { exports: resolver().readJSON(file), loaded: true })));
  const source = withoutHashbang(resolver().readText(file));
  const body = asCommonJS(source, file, (isMain && program.type) || typeOf(file));
  if (!body) return ifES(source);
  if (isMain) main = Object.assign(module, { id: ".", parent: null });
  else module.parent = main;
  return otherwise(module, isMain && program.check ? undefined : runBody(module, body));
}

/** @type {(module: Module, body: Function) => any} */
function runBody(module, body) {
  cache[module.filename] = module;
  try {
    return body.call(module.exports, module.exports, module.require, module, module.filename, module.path);
  } catch (error) {
    delete cache[module.filename];
    throw error;
  } finally {
    module.loaded = true;
  }
}

/** @type {(source: string, file: string) => unknown} An ES module without top-level await is finished before the engine returns. */
function requireES(source, file) {
  const name = linked.get(file) ?? linkSource(source, file);
  const unit = units[addUnit(file)];
  const importer = `import * as all from "${name}"; $units[${units.length - 1}].exports = all;`;
  std.evalScript(std.evalScript(importer, { compile_module: true, compile_only: true }), { eval_module: true });
  if (!unit.exports) throw coded("ERR_REQUIRE_ASYNC_MODULE", `require() of ${file} did not finish: it throws or has top-level await. Use import()`, Error);
  return unit.exports;
}

/** @param {string | URL} from */
function createRequire(from) {
  const dir = dirname(String(from).startsWith("file:") ? require("./url.cjs").fileURLToPath(from) : String(from));
  const resolve = (/** @type {string} */ name) => {
    if (typeof name !== "string") throw badType("id", "string", name);
    return isBuiltin(name) ? name : resolver().resolve(name, dir, "require");
  };
  const requireModule = (/** @type {string} */ name) => {
    const file = resolve(name);
    return file[0] === "/" ? load(file, (source) => requireES(source, file), (module) => module.exports) : builtin(name);
  };
  return Object.defineProperty(Object.assign(requireModule, { resolve, cache }), "main", { get: () => main });
}

class Module {
  static builtinModules = builtinModules;
  static isBuiltin = isBuiltin;
  static createRequire = createRequire;

  /** @param {string} file */
  constructor(file) {
    this.id = this.filename = file;
    this.path = dirname(file);
    /** @type {unknown} */
    this.exports = {};
    /** @type {Module | null | undefined} */
    this.parent = undefined;
    this.loaded = false;
    this.require = createRequire(file);
  }
}
lacks(Module, "module.", "register findSourceMap syncBuiltinESMExports");

/** @type {(source: string, file: string) => Promise<unknown> | undefined} */
function runES(source, file) {
  main = new Module(""); // no CommonJS module is the main one
  if (program.check) return void std.evalScript(source, { compile_module: true, compile_only: true });
  return importLinked(linkSource(source, file));
}

/** @type {(file: string) => Promise<unknown> | undefined} Returns a promise if the program may await. */
const runFile = (file) => load(file, (source) => runES(source, file), (_, returned) => (program.jsExec ? returned : undefined), true);

/** @type {(code: string, file: string) => Promise<unknown> | undefined} */
function runCode(code, file) {
  const source = withoutHashbang(code);
  const body = asCommonJS(source, file, program.type);
  if (!body && program.print) throw coded("ERR_EVAL_ESM_CANNOT_PRINT", "--print cannot be used with ESM input", Error);
  if (!body) return runES(source, file);
  if (program.jsExec) return runBody((main = new Module(file)), body);
  const value = program.check ? undefined : evaluate(source, file);
  if (program.print) require("./console.cjs").log(value);
  return undefined;
}

/** @type {(error: Error, sites: NodeJS.CallSite[]) => string} Words a stack as V8 does, without the library's own frames. */
Error.prepareStackTrace = (error, sites) => {
  let stack = Error.prototype.toString.call(error);
  for (const site of sites) {
    const name = site.getFileName() ?? "";
    const file = name === "<evalScript>" ? "[cell]" : units[Number(name.slice(1) || NaN)]?.file;
    if (!file) continue;
    const place = `${file.replace(/.*\/(?=\[\w+\]$)/, "")}:${site.getLineNumber()}:${site.getColumnNumber()}`;
    const caller = site.getFunctionName();
    stack += `\n    at ${caller && caller !== "<eval>" ? `${caller} (${place})` : place}`;
  }
  return stack;
};

/** @type {(specifier: string, dir: string, kind: "require") => string} */
const resolve = (...args) => resolver().resolve(...args);

module.exports = { Module, builtinModules, builtin, createRequire, resolve, runFile, runCode, addUnit, scan };
