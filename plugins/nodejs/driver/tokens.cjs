// Cuts JavaScript into tokens, just finely enough to tell keywords from the
// same words in strings, comments, templates and regular expressions.
"use strict";

/**
 * @typedef {object} Token
 * @property {string} text
 * @property {number} start
 * @property {number} end
 * @property {number} depth How many brackets enclose it.
 */

const BLANK = /\s+|\/\/.*|\/\*[^]*?(?:\*\/|$)/y;
const WORD = /[\p{ID_Continue}$#\\\u200c\u200d]+/uy;
const STRING = /"[^"\\\n]*(?:\\\r?[^][^"\\\n]*)*"|'[^'\\\n]*(?:\\\r?[^][^'\\\n]*)*'/y;
const TEMPLATE_PIECE = /[`}][^`\\$]*(?:(?:\\[^]|\$(?!\{))[^`\\$]*)*(?:`|\$\{)?/y;
const REGEXP = /\/(?:[^/\\[\n]|\\.|\[(?:[^\]\\\n]|\\.)*\])+\/\w*/y;
const PUNCTUATOR = /\.\.\.|\+\+|--|[^]/y;

const BEFORE_OPERAND = /^(?:await|case|delete|do|else|in|instanceof|new|of|return|throw|typeof|void|yield)$/;
const BEFORE_CONDITION = /^(?:for|if|while|with)$/;

/**
 * Never fails: what is malformed is left for V8 to report.
 * @param {string} code
 * @returns {Token[]}
 */
function tokenize(code) {
  /** @type {Token[]} */
  const tokens = [];
  /** @type {("template" | "condition" | "plain")[]} */
  const open = [];
  let at = 0;
  let operandNext = true; // which makes a slash start a regular expression
  const match = (/** @type {RegExp} */ pattern) => {
    pattern.lastIndex = at;
    return pattern.exec(code)?.[0] ?? "";
  };

  while (at < code.length) {
    let text = match(BLANK);
    if (text) {
      at += text.length;
      continue;
    }
    const depth = open.length;
    const previous = tokens.at(-1)?.text ?? "";
    if (code[at] === "`" || (code[at] === "}" && open.at(-1) === "template")) {
      if (code[at] === "}") open.pop();
      text = match(TEMPLATE_PIECE);
      operandNext = text.endsWith("${");
      if (operandNext) open.push("template");
    } else if ((text = match(WORD))) {
      operandNext = previous !== "." && BEFORE_OPERAND.test(text);
    } else if ((text = match(STRING) || (operandNext ? match(REGEXP) : ""))) {
      operandNext = false;
    } else {
      text = match(PUNCTUATOR);
      if ("([{".includes(text)) open.push(BEFORE_CONDITION.test(previous) ? "condition" : "plain");
      const closed = ")]}".includes(text) ? open.pop() : undefined;
      operandNext = text === ")" ? closed === "condition" : !["]", "++", "--"].includes(text);
    }
    tokens.push({ text, start: at, end: at + text.length, depth });
    at += text.length;
  }
  return tokens;
}

module.exports = { tokenize };
