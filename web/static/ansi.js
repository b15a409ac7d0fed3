// Shows a program's output as a notebook does: with its colours, and with progress bars that redraw their line.

import { h } from "./dom.js";

/* eslint-disable no-control-regex -- these match escape codes */
const styleCode = /\x1b\[([\d;]*)m/g;
const otherCode = /\x1b\[(?![\d;]*m)[0-?]*[@-~]/g;
/* eslint-enable no-control-regex */

/** Text with more style codes than this is shown without colours. */
const maxStyleCodes = 5000;
/** Of a line that is written over, only so many last style codes are kept. */
const maxLineCodes = 8;
/** The colours by their numbers. Black and white are left to the page's scheme. */
const colourNames = ["", "red", "green", "yellow", "blue", "magenta", "cyan", ""];

/**
 * Lets a carriage return or a backspace write over its line, and drops all escape codes but those for styles.
 * Where the caret is left within the last line, a "\r" and the text up to the caret follow, so that more can be appended.
 * @param {string} text
 */
export function overwritten(text) {
  return text.replace(otherCode, "").split("\n").map((line, i, lines) => {
    if (!/[\r\b]/.test(line)) return line;
    /** @type {string[]} */
    const cells = [];
    let column = 0;
    for (const character of line.replace(styleCode, "")) {
      if (character === "\r") column = 0;
      else if (character === "\b") column = Math.max(column - 1, 0);
      else cells[column++] = character;
    }
    const caret = i === lines.length - 1 && column < cells.length ? `\r${cells.slice(0, column).join("")}` : "";
    return (line.match(styleCode) ?? []).slice(-maxLineCodes).join("") + cells.join("") + caret;
  }).join("\n");
}

/**
 * Turns style codes into elements. It knows bold and the 16 basic text colours.
 * @param {string} text
 * @returns {(Node | string)[]}
 */
export function coloured(text) {
  const parts = text.split(styleCode); // texts, with a code's numbers between each two
  if (parts.length > 2 * maxStyleCodes) return [text.replace(styleCode, "")];
  let [colour, bold] = ["", false];
  return parts.flatMap((part, i) => {
    if (i % 2 === 0) return part && (colour || bold) ? h("span", { class: `${colour && `ansi-${colour}`} ${bold ? "ansi-bold" : ""}` }, part) : part;
    const numbers = part.split(";").map(Number);
    for (let n; (n = numbers.shift()) !== undefined;) {
      if (n === 0 || n === 1 || n === 22) bold = n === 1;
      if (n === 0 || n === 39) colour = "";
      if ((n >= 30 && n <= 37) || (n >= 90 && n <= 97)) colour = colourNames[n % 10] ?? "";
      if (n !== 38 && n !== 48 && n !== 58) continue;
      // These are followed by 5 and a number in the palette, or by 2 and three for red, green and blue.
      const [kind, index = 0] = numbers.splice(0, numbers[0] === 5 ? 2 : 4);
      if (n === 38) colour = (kind === 5 && index < 16 && colourNames[index % 8]) || "";
    }
    return [];
  });
}
