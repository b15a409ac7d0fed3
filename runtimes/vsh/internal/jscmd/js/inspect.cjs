// util.inspect and util.format, with Node's layout.
"use strict";

// A session's cell may declare these names.
const { Array, Date, Error, Map, Object, Promise, RegExp, Set } = globalThis;

const CUSTOM = Symbol.for("nodejs.util.inspect.custom");
const DEFAULTS = { depth: 2, breakLength: 80, compact: 3, maxArrayLength: 100, maxStringLength: 10000, customInspect: true, showHidden: false, sorted: false };
/** @type {Record<string, string>} */
const ESCAPES = { "\n": "\\n", "\t": "\\t", "\r": "\\r", "\b": "\\b", "\f": "\\f", "\\": "\\\\", "'": "\\'" };

const plural = (/** @type {number} */ count, /** @type {string} */ noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} text */
function quote(text) {
  const mark = ["'", '"', "`"].find((mark) => !text.includes(mark) && !(mark === "`" && text.includes("${"))) ?? "'";
  const escape = (/** @type {string} */ c) => {
    const code = c.charCodeAt(0).toString(16).toUpperCase().padStart(2, "0");
    return c === "'" && mark !== "'" ? c : (ESCAPES[c] ?? (code.length > 2 ? `\\u${code}` : `\\x${code}`));
  };
  return mark + text.replace(/[\p{Cc}\p{Cs}\\']/gu, escape) + mark;
}

/** @type {(value: object) => string | undefined} */
function className(value) {
  for (let at = value; at; at = Object.getPrototypeOf(at)) {
    const kind = Object.getOwnPropertyDescriptor(at, "constructor")?.value;
    if (typeof kind === "function" && kind.name && Object.prototype.isPrototypeOf.call(kind.prototype ?? {}, value)) return kind.name;
  }
  return Object.getPrototypeOf(value) ? "Object" : undefined;
}

/**
 * Arranges the many short items of an array in columns.
 * @type {(items: string[], extra: boolean, numeric: boolean, room: number, compact: number) => string[]}
 */
function inColumns(items, extra, numeric, room, compact) {
  const cells = extra ? items.slice(0, -1) : items;
  const total = cells.reduce((sum, cell) => sum + cell.length + 2, 0);
  const widest = cells.reduce((most, cell) => Math.max(most, cell.length), 0) + 2;
  if (widest * 3 >= room || (total / widest <= 5 && widest > 8)) return items;
  const biased = Math.max(widest - 3 - Math.sqrt(widest - total / items.length), 1);
  const count = Math.min(Math.round(Math.sqrt(2.5 * biased * cells.length) / biased), Math.floor(room / widest), compact * 4, 15);
  if (count <= 1) return items;
  const widths = Array(count).fill(0);
  cells.forEach((cell, i) => (widths[i % count] = Math.max(widths[i % count], cell.length)));
  const rows = [];
  for (let at = 0; at < cells.length; at += count) {
    const row = cells.slice(at, at + count);
    rows.push(row.map((cell, i) => (i === row.length - 1 ? cell.padStart(numeric ? widths[i] : 0) : `${cell}, `[numeric ? "padStart" : "padEnd"](widths[i] + 2))).join(""));
  }
  return extra ? [...rows, items[items.length - 1]] : rows;
}

/** @type {(value: unknown) => boolean} */
const isListLike = (value) => Array.isArray(value) || (ArrayBuffer.isView(value) && "length" in value);

class Inspector {
  /** @type {object[]} The objects that contain the one at hand. */
  parents = [];
  /** @type {object[]} Those that contain themselves. */
  cycles = [];
  indent = 0;
  /** The depth of the object that was opened last. */
  deepest = 0;

  /** @param {Record<string, any>} options */
  constructor(options) {
    this.options = options;
  }

  /** @type {(value: any) => string} */
  show(value) {
    if (typeof value === "string") return this.string(value);
    if (typeof value === "bigint") return `${value}n`;
    if (Object(value) !== value) return Object.is(value, -0) ? "-0" : String(value);
    const depth = (this.options.depth ?? Infinity) - this.parents.length;
    if (this.options.customInspect && typeof value[CUSTOM] === "function" && value.constructor?.prototype !== value) {
      const shown = value[CUSTOM](depth, { ...this.options, depth, stylize: String }, inspect);
      if (shown !== value) return typeof shown === "string" ? this.indented(shown) : this.show(shown);
    }
    if (!this.parents.includes(value)) return this.object(value, depth < 0);
    if (!this.cycles.includes(value)) this.cycles.push(value);
    return `[Circular *${this.cycles.indexOf(value) + 1}]`;
  }

  /** @param {string} text */
  indented(text) {
    return text.replaceAll("\n", `\n${" ".repeat(this.indent)}`);
  }

  /** @param {string} whole */
  string(whole) {
    const text = whole.slice(0, this.options.maxStringLength ?? Infinity);
    const lines = text.length > 16 && text.length > this.options.breakLength - this.indent - 4 ? text.split(/(?<=\n)/) : [text];
    return this.indented(lines.map(quote).join(" +\n  ")) + (text === whole ? "" : `... ${plural(whole.length - text.length, "more character")}`);
  }

  /** @type {(value: any, key: string | symbol) => string} */
  member(value, key) {
    const { get, set, value: own } = Object.getOwnPropertyDescriptor(value, key) ?? { value: value[key] };
    return get || set ? `[${[get && "Getter", set && "Setter"].filter(Boolean).join("/")}]` : this.show(own);
  }

  /** @type {(value: any, key: string | symbol) => string} */
  property(value, key) {
    const hidden = typeof key === "symbol" || !Object.prototype.propertyIsEnumerable.call(value, key);
    return `${hidden ? `[${String(key)}]` : /^[a-z_]\w*$/i.test(key) ? key : quote(key)}: ${this.member(value, key)}`;
  }

  /** @type {(value: any) => string[]} */
  items(value) {
    const most = this.options.maxArrayLength ?? Infinity;
    const items = [];
    let at = 0;
    if (value instanceof Map || value instanceof Set) {
      for (const [key, item] of value.entries()) {
        if (at === most) break;
        at = items.push(value instanceof Map ? `${this.show(key)} => ${this.show(item)}` : this.show(item));
      }
    }
    while (at < value.length && items.length < most) {
      const start = at;
      while (at < value.length && !(at in value)) at++;
      items.push(at > start ? `<${plural(at - start, "empty item")}>` : this.member(value, String(at++)));
    }
    const left = (value.length ?? value.size) - at;
    return left > 0 ? [...items, `... ${plural(left, "more item")}`] : items;
  }

  /** @type {(error: any, name: string) => string} */
  error(error, name) {
    const first = Error.prototype.toString.call(error);
    const frames = /\n {4}at [^]*/.exec(error.stack)?.[0] ?? "";
    const text = error.name === "Error" && name.endsWith("Error") ? first.replace("Error", name) : first;
    return this.indented(frames ? text + frames : `[${text}]`);
  }

  /** @type {(value: any, name: string | undefined, prefix: string) => string | undefined} What stands for a value that is more than its properties. */
  summary(value, name, prefix) {
    if (typeof value === "function") {
      const parent = Object.getPrototypeOf(value)?.name;
      if (/^class\b/.test(Function.prototype.toString.call(value))) return `[class ${value.name || "(anonymous)"}${parent ? ` extends ${parent}` : ""}]`;
      return `[${name}${value.name ? `: ${value.name}` : " (anonymous)"}]`;
    }
    if (value instanceof Error) return this.error(value, name ?? "");
    if (value instanceof RegExp) return String(value);
    if (value instanceof Date) return (name === "Date" ? "" : prefix) + (Number.isNaN(value.getTime()) ? "Invalid Date" : value.toISOString());
    return [Number, String, Boolean, Symbol, BigInt].some((kind) => value instanceof kind) ? `[${name}: ${this.show(value.valueOf())}]` : undefined;
  }

  /** @type {(value: any, tooDeep: boolean) => string} */
  object(value, tooDeep) {
    const name = className(value);
    const isList = isListLike(value);
    const isCollection = value instanceof Map || value instanceof Set;
    const tag = Object.prototype.propertyIsEnumerable.call(value, Symbol.toStringTag) ? undefined : value[Symbol.toStringTag];
    const label = name ?? `[${tag === "Module" ? tag : "Object"}: null prototype]`;
    const size = isList || isCollection ? `(${isList ? value.length : value.size})` : "";
    const prefix = `${label}${size} ${name && typeof tag === "string" && tag && tag !== name ? `[${tag}] ` : ""}`;
    const summary = this.summary(value, name, prefix);

    const indexed = isList || value instanceof String;
    const keys = (indexed && value.length > 1e4 ? [] : Reflect.ownKeys(value)).filter(
      (key) => (this.options.showHidden || Object.prototype.propertyIsEnumerable.call(value, key)) && !(indexed && /^\d+$/.test(String(key))),
    );
    if (value instanceof Error) {
      for (const key of ["name", "message", "stack"]) if (keys.includes(key)) keys.splice(keys.indexOf(key), 1);
      keys.push(...["cause", "errors"].filter((key) => Object.hasOwn(value, key) && !keys.includes(key)));
    }
    if (summary && keys.length === 0) return summary;
    // The engine tells neither a promise's state nor what an iterator has left.
    const opaque = value instanceof Promise ? ["<unknown>"] : /^(Weak(Map|Set)|(Map|Set) Iterator)$/.test(String(tag)) ? ["<items unknown>"] : [];
    if (value instanceof ArrayBuffer) opaque.push(`[Uint8Contents]: ${inspect(require("./buffer.cjs").Buffer.from(value)).replace("Buffer ", "")}`, `byteLength: ${value.byteLength}`);
    const plain = prefix === "Object " || (name === "Array" && !tag);
    const [open, close] = [(summary ? `${summary} ` : plain ? "" : prefix) + (isList ? "[" : "{"), isList ? "]" : "}"];
    if (keys.length + opaque.length === 0 && (size === "" || size === "(0)")) return open + close;
    if (tooDeep) return name ? `[${prefix.replace(size, "").trim()}]` : label;

    const depth = (this.deepest = this.parents.push(value));
    this.indent += 2;
    let entries = [...opaque, ...(size ? this.items(value) : [])];
    const properties = keys.map((key) => this.property(value, key));
    entries.push(...(this.options.sorted ? properties.sort() : properties));
    this.indent -= 2;
    this.parents.pop();

    const start = (this.cycles.includes(value) ? `<ref *${this.cycles.indexOf(value) + 1}> ` : "") + open;
    const { breakLength, compact } = this.options;
    const count = entries.length;
    if (isList && count > 6 && compact) {
      const numeric = entries.every((_, i) => typeof value[i] === "number" || typeof value[i] === "bigint");
      entries = inColumns(entries, value.length > (this.options.maxArrayLength ?? Infinity), numeric, breakLength - this.indent, compact === true ? 3 : compact);
    }
    const width = entries.reduce((sum, entry) => sum + entry.length + 2, this.indent + start.length + 10);
    const shallow = compact === true || this.deepest - depth < compact;
    if (shallow && entries.length === count && width <= breakLength && !`${start}${entries}`.includes("\n")) return `${start} ${entries.join(", ")} ${close}`;
    const newLine = `\n${" ".repeat(this.indent)}`;
    return `${start}${newLine}  ${entries.join(`,${newLine}  `)}${newLine}${close}`;
  }
}

/** @type {(value: unknown, options?: any, depth?: number | null) => string} */
function inspect(value, options, depth) {
  return new Inspector({ ...DEFAULTS, ...(Object(options) === options ? options : depth !== undefined && { depth }) }).show(value);
}

/** @type {(value: any) => boolean} */
const hasOwnToString = (value) => typeof value.toString === "function" && !/\[native code\]/.test(Function.prototype.toString.call(value.toString));
const asNumber = (/** @type {(value: any) => number} */ convert) => (/** @type {unknown} */ value) => inspect(typeof value === "bigint" ? value : typeof value === "symbol" ? NaN : convert(value));

/** @type {Record<string, (value: any) => string>} */
const DIRECTIVES = {
  s: (value) => (typeof value === "string" || typeof value === "function" || (Object(value) === value && hasOwnToString(value)) ? String(value) : inspect(value, { depth: 0 })),
  d: asNumber(Number),
  i: asNumber(parseInt),
  f: asNumber(parseFloat),
  j: (value) => JSON.stringify(value),
  o: (value) => inspect(value, { showHidden: true, depth: 4 }),
  O: (value) => inspect(value),
  c: () => "",
};

/** @param {unknown[]} args */
function format(...args) {
  if (typeof args[0] === "string" && args.length > 1) {
    args[0] = args[0].replace(/%([sdifjoOc%])/g, (whole, letter) => (letter === "%" ? "%" : args.length > 1 ? DIRECTIVES[letter](args.splice(1, 1)[0]) : whole));
  }
  return args.map((arg) => (typeof arg === "string" ? arg : inspect(arg))).join(" ");
}

module.exports = { inspect: Object.assign(inspect, { custom: CUSTOM, defaultOptions: DEFAULTS }), format };
