// Names of keys. Playwright's are case-sensitive, and clients also use those of PyAutoGUI and xdotool.
"use strict";

const NAMES = `Alt AltLeft AltRight ArrowDown ArrowLeft ArrowRight ArrowUp Backspace CapsLock ContextMenu Control ControlLeft ControlRight Delete End Enter Escape
  Home Insert Meta MetaLeft MetaRight NumLock PageDown PageUp Pause PrintScreen ScrollLock Shift ShiftLeft ShiftRight Space Tab`.split(/\s+/);

const KEYS = new Map([
  ...NAMES.map((name) => /** @type {const} */ ([name.toLowerCase(), name])),
  ...Object.entries({
    ctrl: "Control", ctrlleft: "ControlLeft", ctrlright: "ControlRight", option: "Alt", cmd: "Meta", command: "Meta", win: "Meta", super: "Meta",
    return: "Enter", esc: "Escape", del: "Delete", pgup: "PageUp", pgdn: "PageDown", up: "ArrowUp", down: "ArrowDown", left: "ArrowLeft", right: "ArrowRight",
  }),
]);

/** @param {string} key */
const keyName = (key) => KEYS.get(key.toLowerCase().replace(/(?<=.)[_ ]/g, "")) ?? (/^f\d+$/.test(key) ? key.toUpperCase() : key);

/**
 * Returns Playwright's name for keys that are pressed together. Each may itself be like "ctrl+a".
 * @param {string[]} keys
 */
const chord = (keys) => keys.flatMap((key) => key.split(/(?<=[^+])\+(?=.)/)).map(keyName).join("+");

/**
 * Presses a chord. Playwright would leave the first keys down if it did not know a later one.
 * @param {import("playwright-core").Page} page
 * @param {string[]} keys
 */
async function press({ keyboard }, keys) {
  const names = chord(keys).split(/(?<=[^+])\+(?=.)/);
  if (names.length === 1 && [...names[0]].length === 1) return keyboard.type(names[0]); // also a letter that no US keyboard has
  /** @type {string[]} */
  const held = [];
  try {
    for (const name of names) {
      await keyboard.down(name);
      held.unshift(name);
    }
  } finally {
    for (const name of held) await keyboard.up(name);
  }
}

module.exports = { chord, keyName, press };
