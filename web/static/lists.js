// What the panes with a long table share: its rows, its search box and its pages.

import { linkWith, paneName, param, setParams } from "./address.js";
import { baseOf } from "./api.js";
import { h, patch } from "./dom.js";
import { ago } from "./format.js";

/** @typedef {{replica: number, error: string}} Unreachable */

export const pageSize = 50;
const typingPause = 200;

/**
 * Fills the body of a table. Each cell gets its column's title, which a narrow window shows beside it.
 * @param {HTMLElement} body
 * @param {HTMLElement[]} rows
 * @param {(Node | string)[]} empty is shown if there are no rows
 */
export function drawRows(body, rows, ...empty) {
  const titles = [...(body.closest("table")?.tHead?.rows[0].cells ?? [])];
  for (const row of rows) [...row.children].forEach((cell, i) => titles[i].tagName === "TH" && cell.setAttribute("data-title", titles[i].textContent ?? ""));
  body.closest("table")?.classList.toggle("vacant", !rows.length);
  patch(body, rows.length ? rows : [h("tr", {}, h("td", { colspan: String(titles.length), class: "empty" }, ...empty))]);
}

/**
 * Ties a search box to the parameter q of its pane's address. The key / moves the focus to it.
 * @param {HTMLInputElement} box
 * @param {string} pane
 */
export function bindSearch(box, pane) {
  let timer = 0;
  const search = () => {
    timer = 0;
    // Back returns to the list as it was before the search, and not through each letter.
    if (paneName() === pane && box.value !== param("q")) setParams({ q: box.value, page: "" }, { replace: Boolean(param("q") && box.value && !param("page")) });
  };
  const follow = () => {
    if (!timer && paneName() === pane && box.value !== param("q")) box.value = param("q");
  };
  box.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(search, typingPause);
  });
  addEventListener("hashchange", follow);
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || paneName() !== pane || document.querySelector("dialog[open], input:focus, select:focus")) return;
    event.preventDefault();
    box.select();
    box.focus();
  });
  follow();
}

/**
 * @typedef {object} Position Each page is the value of the address's parameter "page", and absent if there is no such page.
 * @property {number} offset
 * @property {number} shown
 * @property {number} matched
 * @property {string} [previous]
 * @property {string} [next]
 * @property {string} [last]
 */

/** @type {(footer: HTMLElement, position: Position) => void} */
export function drawPager(footer, { offset, shown, matched, previous, next, last }) {
  // A link that leads nowhere keeps its place and the focus.
  /** @type {(text: string, page?: string) => HTMLElement} */
  const link = (text, page) => h("a", { class: "button", ...(page === undefined ? { role: "link", tabindex: "-1", "aria-disabled": "true" } : { href: linkWith({ page }) }) }, text);
  const first = param("page") ? "" : undefined;
  footer.hidden = shown === matched && first === undefined;
  patch(footer, [
    h("span", { class: "muted grow", role: "status" }, shown ? `${(offset + 1).toLocaleString()}–${(offset + shown).toLocaleString()} of ${matched.toLocaleString()}` : ""),
    link("First", first), link("Previous", previous ?? (offset ? first : undefined)), link("Next", next), link("Last", last),
  ]);
  const view = `${param("page")} ${param("q")}`;
  if (footer.dataset.view !== undefined && footer.dataset.view !== view) {
    footer.parentElement?.querySelector(".scroll")?.scrollTo(0, 0);
    if ((footer.parentElement?.getBoundingClientRect().top ?? 0) < 0) footer.parentElement?.scrollIntoView();
  }
  footer.dataset.view = view;
}

/**
 * Searches and pages a list that the server sends whole, as the address says, and draws the pager.
 * @template Item
 * @param {HTMLElement} footer
 * @param {Item[]} items
 * @param {(item: Item) => (string | undefined)[]} textsOf
 */
export function pageOf(footer, items, textsOf) {
  const words = param("q").toLowerCase().split(/\s+/).filter(Boolean);
  const matches = items.filter((item) => words.every((word) => textsOf(item).some((text) => text?.toLowerCase().includes(word))));
  const pages = Math.max(1, Math.ceil(matches.length / pageSize));
  const page = Math.min(pages, Math.max(1, parseInt(param("page")) || 1));
  const offset = (page - 1) * pageSize;
  const shown = matches.slice(offset, offset + pageSize);
  drawPager(footer, {
    offset, shown: shown.length, matched: matches.length,
    ...(page > 2 && { previous: String(page - 1) }), ...(page < pages && { next: String(page + 1), last: String(pages) }),
  });
  return shown;
}

export const noMatch = () => `Nothing matches "${param("q")}".`;

/** @type {(notice: HTMLElement, replicas: Unreachable[] | undefined, things: string) => void} */
export function drawUnreachable(notice, replicas = [], things) {
  patch(notice, replicas.map(({ replica, error }) => h("p", {}, h("strong", {}, `Replica ${replica} does not answer`), ` (${error}), so its ${things} are left out.`)));
}

/** @type {(id: string, text?: string) => HTMLElement} */
export const sandboxLink = (id, text) => h("a", { href: `${baseOf(id)}#activity` }, text || id);

/** @param {string} time */
export const when = (time) => h("time", { datetime: time, title: new Date(time).toLocaleString() }, ago(Date.parse(time)));

/** @param {(string | undefined | false)[]} facts those that are there make one quiet line */
export const subline = (...facts) => h("p", { class: "muted" }, facts.filter(Boolean).join(" · "));

/** @type {(name: string, value: string, text: string, object: string, tone?: string) => HTMLElement} */
export const actionButton = (name, value, text, object, tone = "") => h("button", { class: tone, name, value, "aria-label": `${text} ${object}` }, text);

/**
 * Shows an amount, and how much of its limit that is.
 * @type {(used: number | undefined, limit: number | null | undefined, format: (amount: number) => string) => HTMLElement}
 */
export function gauge(used, limit, format) {
  if (used === undefined) return h("span", { class: "muted" }, "–");
  if (limit === undefined || limit === null) return h("span", { class: "gauge" }, format(used));
  const share = Math.min(100, limit ? (100 * used) / limit : 100);
  return h("span", { class: `gauge limited ${share >= 90 ? "alarm" : ""}`, style: `--share: ${share.toFixed(0)}%` },
    format(used), h("span", { class: "muted" }, ` of ${format(limit)}`));
}

/**
 * Returns a function that loads something, and gives null if it has been called again meanwhile. So a slow reply cannot overwrite a later one.
 * @returns {<T>(loading: Promise<T>) => Promise<T | null>}
 */
export function latestOnly() {
  let latest = 0;
  return async (loading) => {
    const mine = ++latest;
    const loaded = await loading;
    return mine === latest ? loaded : null;
  };
}
