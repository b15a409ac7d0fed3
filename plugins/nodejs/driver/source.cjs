// Turns code that may use module syntax into a script. Every edit keeps its
// length and line breaks, so positions in stack traces are the user's own.
"use strict";

const { runInThisContext } = require("node:vm");
const { tokenize } = require("./tokens.cjs");

const { Object, SyntaxError } = globalThis; // before a cell declares these names

/** What stands in for the keyword in `import()` and `import.meta`. */
const IMPORT = "$mport";

const NAME = /^[\p{ID_Start}$_\\]/u;
const STRING = /^["']./s;

/**
 * @typedef {object} Import
 * @property {string} specifier
 * @property {Record<string, string>} attributes
 * @property {{local: string, exported: string | null}[]} bindings A null export is the namespace.
 */

/** Reads the parts of one import or export declaration. */
class Declaration {
  /**
   * @param {import("./tokens.cjs").Token[]} tokens
   * @param {number} at The index of the token after the keyword.
   */
  constructor(tokens, at) {
    this.tokens = tokens;
    this.at = at;
    this.malformed = false;
  }

  peek() {
    return this.tokens[this.at]?.text ?? "";
  }

  /** @param {string} text */
  accept(text) {
    if (this.peek() !== text) return false;
    this.at++;
    return true;
  }

  /** @param {string} text */
  expect(text) {
    if (!this.accept(text)) this.malformed = true;
  }

  /**
   * Takes a name, or the value of a string.
   * @param {...RegExp} kinds
   * @returns {string}
   */
  take(...kinds) {
    const text = this.peek();
    this.at++;
    if (kinds.some((kind) => kind.test(text))) return STRING.test(text) ? runInThisContext(text) : text;
    this.malformed = true;
    return "";
  }

  /**
   * Reads `{a, b SEPARATOR c}` as pairs. A lone name is paired with itself.
   * @param {string} separator
   */
  pairs(separator) {
    /** @type {[string, string][]} */
    const pairs = [];
    this.expect("{");
    while (!this.malformed && !this.accept("}")) {
      const key = this.take(NAME, STRING);
      pairs.push([key, this.accept(separator) ? this.take(NAME, STRING) : key]);
      if (this.peek() !== "}") this.expect(",");
    }
    return pairs;
  }

  /** Reads what follows `import`. */
  clause() {
    /** @type {Import["bindings"]} */
    const bindings = [];
    if (STRING.test(this.peek())) return this.origin(bindings);
    if (NAME.test(this.peek())) bindings.push({ local: this.take(NAME), exported: "default" });
    if (bindings.length === 0 || this.accept(",")) {
      if (this.accept("*")) {
        this.expect("as");
        bindings.push({ local: this.take(NAME), exported: null });
      } else {
        for (const [exported, local] of this.pairs("as")) bindings.push({ local, exported });
      }
    }
    this.expect("from");
    return this.origin(bindings);
  }

  /** Reads `{…}` or `*` after `export`, and returns the module that it names, if any. */
  exportList() {
    if (!this.accept("*")) this.pairs("as");
    else if (this.accept("as")) this.take(NAME, STRING);
    return this.accept("from") ? this.origin([]) : undefined;
  }

  /**
   * @param {Import["bindings"]} bindings
   * @returns {Import}
   */
  origin(bindings) {
    const specifier = this.take(STRING);
    const attributed = this.tokens[this.at + 1]?.text === "{" && (this.accept("with") || this.accept("assert"));
    return { specifier, bindings, attributes: Object.fromEntries(attributed ? this.pairs(":") : []) };
  }
}

/**
 * Tells `import(…)` from the definition of a method with that name.
 * @param {import("./tokens.cjs").Token[]} tokens
 * @param {number} index The keyword's.
 * @param {string} code
 */
function isImportCall(tokens, index, code) {
  if (tokens[index + 1]?.text !== "(") return false;
  let after = index + 2;
  while (after < tokens.length && tokens[after].depth > tokens[index].depth) after++;
  if (tokens[after]?.text !== "{") return true;
  return tokens[index].depth === 0 && code.slice(tokens[after - 1].end, tokens[after].start).includes("\n");
}

/**
 * @param {string} source
 * @returns {{script: string, imports: Import[]}} The script, and what to import before it runs.
 */
function toScript(source) {
  const code = source.replace(/^#!/, "//");
  /** @type {Import[]} */
  const imports = [];
  const tokens = /\b(?:import|export)\b/.test(code) ? tokenize(code) : [];
  let script = "";
  const replace = (/** @type {number} */ first, /** @type {number} */ last, /** @type {string} */ text) => {
    const { start } = tokens[first];
    script += code.slice(script.length, start) + text + code.slice(start + text.length, tokens[last].end).replace(/./g, " ");
  };

  for (let i = 0; i < tokens.length; i++) {
    const { text, depth } = tokens[i];
    if ((text !== "import" && text !== "export") || tokens[i - 1]?.text === ".") continue;
    const rest = new Declaration(tokens, i + 1);
    if (text === "import" && (rest.peek() === "." || isImportCall(tokens, i, code))) {
      replace(i, i, IMPORT);
    } else if (depth > 0) {
      continue;
    } else if (text === "import" || rest.peek() === "{" || rest.peek() === "*") {
      const found = text === "import" ? rest.clause() : rest.exportList();
      if (rest.malformed) {
        const line = code.slice(0, tokens[i].start).split("\n").length;
        throw new SyntaxError(`Malformed ${text} declaration on line ${line}`);
      }
      if (found) imports.push(found);
      replace(i, rest.at - 1, ";");
      i = rest.at - 1;
    } else if (rest.accept("default")) {
      const head = tokens.slice(rest.at, rest.at + 4).map((token) => token.text);
      const declares = /^(?:(?:async )?function (?:\* )?[^(*]|class (?!extends )[^{])/.test(head.join(" "));
      replace(i, i + 1, declares ? ";" : ";0,");
    } else {
      replace(i, i, ";");
    }
  }
  return { script: script + code.slice(script.length), imports };
}

module.exports = { IMPORT, toScript };
