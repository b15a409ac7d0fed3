// Tokens and keys that the server gives out only once. Each stays, through reloads and on every view, until it is dismissed.

import { storageKey } from "./api.js";
import { byId, h, onAction, patch } from "./dom.js";

/**
 * @typedef {object} Secret
 * @property {string} title
 * @property {string} kind such as "Token"
 * @property {string} value
 * @property {string} [url] where it is used
 */

const key = storageKey("secrets");
const list = byId("secrets");

/** @returns {Secret[]} */
const stored = () => JSON.parse(sessionStorage.getItem(key) ?? "[]");

export const hasSecrets = () => stored().length > 0;

/** @type {(name: string, value: HTMLElement) => HTMLElement} */
const line = (name, value) => h("div", { class: "secret-line" }, h("span", { class: "muted" }, name), value, h("button", { name: "copy", "aria-label": `Copy the ${name}` }, "Copy"));

export function drawSecrets() {
  patch(list, stored().map(({ title, kind, value, url }) =>
    h("div", { class: "secret", "data-key": value },
      h("div", { class: "secret-title" },
        h("p", { class: "grow" }, h("strong", {}, `${title}. `), `Copy its ${kind.toLowerCase()} now: the server cannot show it again.`),
        h("button", { name: "dismiss", value, "aria-label": `Dismiss: ${title}` }, "Dismiss")),
      line(kind, h("code", { class: "secret-value" }, value)),
      url ? line("URL", h("a", { href: `${url}/` }, h("code", { class: "secret-url" }, url))) : "")));
}

/** @param {Secret[]} secrets */
function store(secrets) {
  sessionStorage.setItem(key, JSON.stringify(secrets));
  drawSecrets();
}

/** @param {BeforeUnloadEvent} event */
const warn = (event) => event.preventDefault();
let awaited = 0;

/**
 * Shows the secret that a request is about to bring. Leaving the page before then would lose it, so the browser asks first.
 * @param {Promise<Secret>} coming
 */
export async function showSecret(coming) {
  awaited++;
  addEventListener("beforeunload", warn);
  try {
    const secret = await coming;
    store([secret, ...stored()]);
    list.firstElementChild?.scrollIntoView({ block: "nearest" });
  } finally {
    if (--awaited === 0) removeEventListener("beforeunload", warn);
  }
}

onAction(list, "dismiss", (value) => {
  store(stored().filter((secret) => secret.value !== value));
  byId("main").focus();
});
list.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLButtonElement && target.name === "copy" && target.previousElementSibling)) return;
  getSelection()?.selectAllChildren(target.previousElementSibling);
  // The Clipboard API needs HTTPS.
  target.textContent = document.execCommand("copy") ? "Copied" : "Selected";
});
