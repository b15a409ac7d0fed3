// The operations of node:fs, in their synchronous form. fs.cjs makes the three forms of each.
"use strict";

const { call, send, program, absolute, badType, coded, lacking, systemError } = require("./host.cjs");
const { dirname, join, resolve } = require("./path.cjs");

const buffers = () => require("./buffer.cjs").Buffer;

const constants = {
  F_OK: 0, R_OK: 4, W_OK: 2, X_OK: 1, COPYFILE_EXCL: 1,
  O_RDONLY: 0, O_WRONLY: 1, O_RDWR: 2, O_CREAT: 64, O_EXCL: 128, O_TRUNC: 512, O_APPEND: 1024,
  S_IFMT: 0o170000, S_IFREG: 0o100000, S_IFDIR: 0o40000, S_IFLNK: 0o120000, S_IFIFO: 0o10000, S_IFCHR: 0o20000, S_IFBLK: 0o60000, S_IFSOCK: 0o140000,
};

/** @type {(path: any) => string} */
function nameOf(path) {
  if (path?.href) return require("./url.cjs").fileURLToPath(path);
  if (typeof path !== "string" && !(path instanceof Uint8Array)) throw badType("path", "string or an instance of Buffer or URL", path);
  if (String(path).includes("\0")) throw coded("ERR_INVALID_ARG_VALUE", "The argument 'path' must be without null bytes");
  return String(path);
}

/** @type {(op: string, path: unknown, more?: object) => any} */
const onPath = (op, path, more) => call({ op, path: absolute(nameOf(path)), ...more }, undefined, { path: nameOf(path) }).value;
/** @type {(op: string, from: unknown, to: unknown, path?: string) => void} */
const onPaths = (op, from, to, path = absolute(nameOf(from))) => void call({ op, path, to: absolute(nameOf(to)) }, undefined, { path: nameOf(from), dest: nameOf(to) });

const optionsOf = (/** @type {any} */ options) => (typeof options === "string" ? { encoding: options } : (options ?? {}));
const modeOf = (/** @type {string | number} */ mode) => (typeof mode === "string" ? parseInt(mode, 8) : mode);
const positionOf = (/** @type {unknown} */ position) => (position === null || position === undefined || Number(position) < 0 ? null : Number(position));

/** @param {string | number} flags */
function flagsOf(flags) {
  if (typeof flags === "number") return flags;
  const { O_WRONLY, O_RDWR, O_CREAT, O_EXCL, O_TRUNC, O_APPEND } = constants;
  const kind = { r: 0, w: O_CREAT | O_TRUNC, a: O_CREAT | O_APPEND }[flags.replace(/[xs+]/g, "")];
  if (kind === undefined) throw coded("ERR_INVALID_ARG_VALUE", `The argument 'flags' is invalid. Received '${flags}'`);
  return kind | (flags.includes("+") ? O_RDWR : kind && O_WRONLY) | (flags.includes("x") ? O_EXCL : 0);
}

/** @type {(data: any, encoding?: string) => string | ArrayBufferView} */
function bodyOf(data, encoding) {
  if (typeof data === "string") return encoding ? buffers().from(data, encoding) : data;
  if (!ArrayBuffer.isView(data)) throw badType("data", "string or an instance of Buffer, TypedArray, or DataView", data);
  return data;
}

/** @type {<T>(file: any, flags: string, mode: number | undefined, use: (fd: number) => T) => T} */
function withOpen(file, flags, mode, use) {
  if (typeof (file?.fd ?? file) === "number") return use(file.fd ?? file);
  const fd = files.open(file, flags, mode);
  try {
    return use(fd);
  } finally {
    files.close(fd);
  }
}

const TYPE = Symbol("type");
class Entry {}
for (const [name, type] of Object.entries({ File: "REG", Directory: "DIR", SymbolicLink: "LNK", FIFO: "IFO", CharacterDevice: "CHR", BlockDevice: "BLK", Socket: "SOCK" })) {
  const value = /** @this {any} */ function () {
    return ((this.mode ?? this[TYPE]) & constants.S_IFMT) === Reflect.get(constants, `S_IF${type}`);
  };
  Object.defineProperty(Entry.prototype, `is${name}`, { value });
}
class Stats extends Entry {}
class Dirent extends Entry {}

/** @type {(request: {op: string} & Record<string, unknown>, options: any, path?: string) => any} */
function stat(request, options, path) {
  if (options?.bigint) throw lacking("The option bigint");
  const { value, error } = send(request);
  if (error && options?.throwIfNoEntry === false && /^ENO(ENT|TDIR)$/.test(error.code ?? "")) return undefined;
  if (error) throw systemError(error, request.op, path === undefined ? {} : { path });
  for (const time of ["atime", "mtime", "ctime", "birthtime"]) value[time] = new Date(Math.round(value[`${time}Ms`]));
  return Object.assign(new Stats(), value, { blksize: 4096, blocks: Math.ceil(value.size / 512) });
}

/** @type {Record<string, (...args: any[]) => any>} */
const files = {
  open: (path, flags, mode) => onPath("open", path, { flags: flagsOf(flags ?? "r"), mode: modeOf(mode ?? 0o666) & ~program.umask }),
  close: (fd) => void call({ op: "close", fd }),
  stat: (path, options) => stat({ op: "stat", path: absolute(nameOf(path)) }, options, nameOf(path)),
  lstat: (path, options) => stat({ op: "lstat", path: absolute(nameOf(path)) }, options, nameOf(path)),
  fstat: (fd, options) => stat({ op: "fstat", fd }, options),
  fsync: (fd) => void files.fstat(fd), // writes are not buffered
  realpath: (path) => onPath("realpath", path),
  readlink: (path) => onPath("readlink", path),
  unlink: (path) => void onPath("unlink", path),
  rmdir: (path, options) => void (options?.recursive ? files.rm(path, options) : onPath("rmdir", path)),
  chmod: (path, mode) => void onPath("chmod", path, { mode: modeOf(mode) }),
  utimes: (path, accessed, modified) => void onPath("utime", path, { times: [accessed, modified].map((time) => (time instanceof Date ? +time : time * 1000)) }),
  rename: (from, to) => onPaths("rename", from, to),
  link: (from, to) => onPaths("link", from, to),
  symlink: (target, path) => onPaths("symlink", target, path, nameOf(target)),
  ftruncate: (fd, size = 0) => void call({ op: "ftruncate", fd, size }),
  truncate: (path, size) => withOpen(path, "r+", undefined, (fd) => files.ftruncate(fd, size)),
  appendFile: (file, data, options) => files.writeFile(file, data, { flag: "a", ...optionsOf(options) }),

  read(fd, buffer, offset, length, position) {
    if (typeof offset === "object" && offset !== null) ({ offset, length, position } = offset);
    const into = new Uint8Array(buffer.buffer, buffer.byteOffset, buffer.byteLength).subarray(offset ?? 0);
    const { body } = call({ op: "read", fd, size: Math.max(0, Math.min(length ?? Infinity, into.length)), position: positionOf(position) });
    return into.set(body), body.length;
  },

  write(fd, data, offset, length, position) {
    if (typeof data === "string") return call({ op: "write", fd, position: positionOf(offset) }, bodyOf(data, length)).value;
    if (typeof offset === "object" && offset !== null) ({ offset, length, position } = offset);
    const bytes = new Uint8Array(data.buffer, data.byteOffset, data.byteLength).subarray(offset ?? 0).subarray(0, length ?? undefined);
    return call({ op: "write", fd, position: positionOf(position) }, bytes).value;
  },

  readFile(file, options) {
    const { encoding, flag = "r" } = optionsOf(options);
    const text = /^utf-?8$/i.test(encoding);
    const { body } = withOpen(file, flag, undefined, (fd) => call({ op: "read", fd, size: -1, text }));
    if (text) return body;
    return encoding ? buffers().from(body.buffer).toString(encoding) : buffers().from(body.buffer);
  },

  writeFile(file, data, options) {
    const { encoding, flag = "w", mode } = optionsOf(options);
    const body = bodyOf(data, encoding);
    withOpen(file, flag, mode, (fd) => call({ op: "write", fd }, body));
  },

  access(path, wanted = 0) {
    const { value, error } = send({ op: "stat", path: absolute(nameOf(path)) });
    if (error || wanted & ~(value.mode >> 6)) throw systemError(error ?? { code: "EACCES", errno: -13, message: "permission denied" }, "access", { path: nameOf(path) });
  },

  mkdir(path, options) {
    const { recursive = false, mode = 0o777 } = typeof options === "object" ? (options ?? {}) : { mode: options };
    const name = nameOf(path);
    if (recursive && files.stat(name, { throwIfNoEntry: false })?.isDirectory()) return undefined;
    const first = recursive && !files.lstat(dirname(name), { throwIfNoEntry: false }) ? files.mkdir(dirname(name), options) : undefined;
    onPath("mkdir", name, { mode: modeOf(mode) & ~program.umask });
    return recursive ? (first ?? name) : undefined;
  },

  mkdtemp(prefix) {
    const name = nameOf(prefix) + require("./crypto.cjs").randomBytes(3).toString("hex");
    return files.mkdir(name, 0o700), name;
  },

  readdir(path, options) {
    const { withFileTypes, recursive } = optionsOf(options);
    const found = [];
    for (const folders = [""]; folders.length > 0; ) {
      const folder = folders.shift() ?? "";
      const parentPath = folder ? join(nameOf(path), folder) : nameOf(path);
      for (const [name, type] of onPath("scandir", parentPath)) {
        found.push(withFileTypes ? Object.assign(new Dirent(), { name, parentPath, path: parentPath, [TYPE]: type }) : folder + name);
        if (recursive && type === constants.S_IFDIR) folders.push(`${folder}${name}/`);
      }
    }
    return found;
  },

  rm(path, options) {
    const stats = files.lstat(path, { throwIfNoEntry: !options?.force });
    if (!stats?.isDirectory()) return stats && files.unlink(path);
    if (!options?.recursive) throw coded("ERR_FS_EISDIR", `Path is a directory: rm returned EISDIR (is a directory) ${path}`, Error);
    for (const name of files.readdir(path)) files.rm(`${nameOf(path)}/${name}`, options);
    return files.rmdir(path);
  },

  copyFile(from, to, flags = 0) {
    const data = files.readFile(from);
    files.writeFile(to, data, { flag: flags & constants.COPYFILE_EXCL ? "wx" : "w" });
    files.chmod(to, files.stat(from).mode);
  },

  cp(source, target, options = {}) {
    const [from, to] = [nameOf(source), nameOf(target)];
    const wanted = options.filter?.(from, to) ?? true;
    if (wanted instanceof Promise) throw lacking("An asynchronous filter");
    if (!wanted) return;
    const stats = options.dereference ? files.stat(from) : files.lstat(from);
    if (`${resolve(to)}/`.startsWith(`${resolve(from)}/`)) throw coded("ERR_FS_CP_EINVAL", `Cannot copy ${from} to itself or into itself: ${to}`, Error);
    if (stats.isDirectory()) {
      if (!options.recursive) throw coded("ERR_FS_EISDIR", `Path is a directory: cp returned EISDIR (${from} is a directory (not copied))`, Error);
      files.mkdir(to, { recursive: true, mode: stats.mode | 0o700 });
      for (const name of files.readdir(from)) files.cp(join(from, name), join(to, name), options);
    } else if (options.force !== false || !files.lstat(to, { throwIfNoEntry: false })) {
      files.mkdir(dirname(to), { recursive: true });
      if (stats.isSymbolicLink()) {
        files.rm(to, { force: true });
        return files.symlink(options.verbatimSymlinks ? files.readlink(from) : resolve(dirname(from), files.readlink(from)), to);
      }
      files.copyFile(from, to);
      if (options.preserveTimestamps) files.utimes(to, stats.atime, stats.mtime);
    } else if (options.errorOnExist) {
      throw coded("ERR_FS_CP_EEXIST", `Target already exists: cp returned EEXIST (${to} already exists)`, Error);
    }
  },
};

module.exports = Object.defineProperty(files, "extras", { value: () => ({ constants, Stats, Dirent }) });
