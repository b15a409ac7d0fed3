// The engine has no Intl, and its locale methods ignore their arguments. These give
// Node's results for en-US in the common cases, and refuse other locales and options.
"use strict";

const { lacking } = require("./host.cjs");

/** @type {(locale: unknown, options: object | undefined, known?: string[]) => void} */
function check(locale, options, known = []) {
  const unknown = Object.keys(options ?? {}).find((name) => !known.includes(name));
  if (unknown || !/^(undefined|default|en|en-US|)$/.test(String(locale))) throw lacking(unknown ? `The locale option ${unknown}` : `The locale ${locale}`);
}

/** @type {(this: any, locale?: unknown, options?: Intl.NumberFormatOptions) => string} */
function formatNumber(locale, options) {
  check(locale, options, ["minimumFractionDigits", "maximumFractionDigits"]);
  const { minimumFractionDigits: least = 0, maximumFractionDigits: most = Math.max(least, 3) } = options ?? {};
  if (typeof this === "number" && !Number.isFinite(this)) return String(this).replace("Infinity", "∞");
  // Rounding starts from the shortest decimal form, so that 1.005 goes up.
  const [digits, exponent = 0] = String(this < 0 ? -this : this).split("e");
  const [whole, fraction = ""] = digits.split(".");
  const shift = most + 1 + Number(exponent) - fraction.length;
  const tenths = shift < 0 ? BigInt(whole + fraction) / 10n ** BigInt(-shift) : BigInt(whole + fraction) * 10n ** BigInt(shift);
  const text = String((tenths + 5n) / 10n).padStart(most + 1, "0");
  const decimals = text.slice(text.length - most).replace(/0+$/, "").padEnd(least, "0");
  return (this < 0 ? "-" : "") + text.slice(0, text.length - most).replace(/\B(?=(\d{3})+$)/g, ",") + (decimals && `.${decimals}`);
}

/** ASCII's blanks and punctuation, in the order in which they sort before digits and letters. */
const MARKS = "\t\n\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$";

/** @type {(text: string, numeric?: boolean) => string[]} What is compared: the letters, then the accents, then the case. */
function sortKeys(text, numeric) {
  const accented = (numeric ? text.replace(/\d+/g, (digits) => digits.padStart(32, "0")) : text).normalize("NFD");
  const letters = accented.replace(/\p{M}/gu, "");
  return [
    letters.toLowerCase().replace(/[^a-z\d]/g, (c) => (MARKS.includes(c) ? String.fromCharCode(MARKS.indexOf(c)) : c)),
    accented.replace(/\P{M}/gu, "."),
    letters.replace(/\P{Lu}/gu, "."),
  ];
}

/** @type {(this: string, other: unknown, locale?: unknown, options?: Intl.CollatorOptions) => number} */
function localeCompare(other, locale, options) {
  check(locale, options, ["numeric", "sensitivity"]);
  const [a, b] = [this, other].map((text) => sortKeys(String(text), options?.numeric));
  const level = { base: [0], accent: [0, 1], case: [0, 2], variant: [0, 1, 2] }[options?.sensitivity ?? "variant"].find((i) => a[i] !== b[i]);
  return level === undefined ? 0 : a[level] < b[level] ? -1 : 1;
}

const day = (/** @type {Date} */ date) => `${date.getMonth() + 1}/${date.getDate()}/${date.getFullYear()}`;
const time = (/** @type {Date} */ date) => `${date.getHours() % 12 || 12}${date.toTimeString().slice(2, 8)} ${date.getHours() < 12 ? "AM" : "PM"}`;

/** @type {(...parts: ((date: Date) => string)[]) => (this: Date, locale?: unknown, options?: object) => string} */
const formatDate = (...parts) =>
  function (locale, options) {
    check(locale, options);
    return Number.isNaN(this.getTime()) ? "Invalid Date" : parts.map((part) => part(this)).join(", ");
  };

module.exports = {
  Number: { toLocaleString: formatNumber },
  BigInt: { toLocaleString: formatNumber },
  String: { localeCompare },
  Date: { toLocaleString: formatDate(day, time), toLocaleDateString: formatDate(day), toLocaleTimeString: formatDate(time) },
};
