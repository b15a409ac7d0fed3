// The view of the fleet: every sandbox that the user may see, with what it uses and what it runs.

import { linkWith, param } from "./address.js";
import { ApiError, baseOf, get, server } from "./api.js";
import { createSandbox } from "./create.js";
import { badge, byId, h, onAction, patch, typed } from "./dom.js";
import { bytes, cores, elapsed, until } from "./format.js";
import { heldIn } from "./holds.js";
import { buttonsFor, handleButtons, nameOf, statusBadge } from "./lifecycle.js";
import { bindSearch, drawPager, drawRows, drawUnreachable, gauge, latestOnly, pageSize, sandboxLink, subline, when } from "./lists.js";
import { isMenuOpen } from "./menu.js";

/**
 * @typedef {{command: string, kind: string, background: boolean, elapsed_ms?: number, quiet_ms?: number}} Work
 * @typedef {import("./lifecycle.js").Sandbox & {labels_total: number, usage: {cpu?: number, memory?: number, disk?: number}, running: Work[] | null, running_total: number}} Row
 * @typedef {object} Listing
 * @property {Row[]} sandboxes
 * @property {Row} [default]
 * @property {string} [default_status]
 * @property {number} total
 * @property {number} matched
 * @property {number} offset
 * @property {Record<string, number>} counts
 * @property {string} [previous]
 * @property {string} [next]
 * @property {string} [last]
 * @property {import("./lists.js").Unreachable[]} unreachable
 */

/** A command is cut to so many characters, or to its first line, until its row is unfolded. */
const foldedLength = 80;
const foldedLabels = 2;
/** A command that has printed nothing for this long may be stuck. */
const longSilence = 60_000;

const body = byId("sandbox-rows");
const latest = latestOnly();

/** @type {Row[]} */
let rows = [];
/** @type {Set<string>} ids */
const unfolded = new Set();

/** @param {string} command */
const fold = (command) => [...command.trim().split("\n")[0]].slice(0, foldedLength).join("");

/** @type {(work: Work, whole: boolean) => HTMLElement} */
function workLine({ command, kind, background, elapsed_ms: age, quiet_ms: quiet = 0 }, whole) {
  const text = whole || fold(command) === command.trim() ? command.trim() : `${fold(command)}…`;
  return h("div", { class: "doing" }, h("code", {}, text),
    h("span", { class: "muted" }, `${kind === "hold" ? "held " : ""}${age === undefined ? "" : `for ${elapsed(age)}`}${background ? " in the background" : ""}`), " ",
    quiet >= longSilence && !background ? badge(`silent for ${elapsed(quiet)}`, "warn") : "");
}

/** @param {Row} box */
function doing(box) {
  const running = box.running ?? [];
  const whole = unfolded.has(box.id);
  const held = heldIn(box.id);
  const others = box.running_total - 1;
  const folds = others > 0 || running.some(({ command }) => fold(command) !== command.trim());
  const parts = running.slice(0, whole ? undefined : 1).map((work) => workLine(work, whole));
  if (held) parts.unshift(h("a", { class: "badge warn", href: `#holds?q=${box.id}` }, `${held} waiting for approval`));
  if (folds) parts.push(h("button", { class: "link", name: "fold", value: box.id, "aria-expanded": String(whole) }, whole ? "Show less" : `Show all${others ? ` ${others + 1}` : ""}`));
  if (whole && box.running_total > running.length) parts.push(h("a", { class: "more", href: `${baseOf(box.id)}#activity` }, `${box.running_total - running.length} more in Activity`));
  if (parts.length) return parts;
  return [h("span", { class: "muted" }, box.status === "running" ? "idle" : "", ...(box.status !== "running" && box.last_used_at ? ["last used ", when(box.last_used_at)] : []))];
}

/** @param {number} end */
const timeLeft = (end) => until(end).replace(/^in (.*)/, "$1 left");

/** @param {Row} box */
function row(box) {
  const labels = Object.entries(box.labels).slice(0, foldedLabels).map(([name, value]) => `${name}=${value}`);
  const about = subline(box.team && `team ${box.team}`, box.image || (box.template !== "default" && box.template), box.replica !== undefined && `replica ${box.replica}`,
    ...labels, box.labels_total > labels.length && `+${box.labels_total - labels.length}`);
  /** @type {(name: "cpu" | "memory" | "disk", format: (amount: number) => string) => HTMLElement} */
  const usage = (name, format) => h("td", { class: box.usage[name] === undefined ? "number unknown" : "number" }, gauge(box.usage[name], box.limits[name] || null, format));
  return h("tr", { "data-key": box.id },
    h("th", { scope: "row" }, sandboxLink(box.id, nameOf(box)), about),
    h("td", { class: "status" }, statusBadge(box), box.expires_at ? h("p", { class: "muted" }, timeLeft(Date.parse(box.expires_at))) : ""),
    h("td", { class: "wide" }, ...doing(box)),
    usage("cpu", cores), usage("memory", bytes), usage("disk", bytes),
    h("td", { class: "actions" }, ...buttonsFor(box)));
}

/** @param {Listing} listing */
function drawFilters({ total, counts: others, default_status: own }) {
  const counts = own ? { ...others, [own]: others[own] + 1 } : others;
  /** @type {(status: string, text: string, count?: number) => HTMLElement} */
  const filter = (status, text, count) => h("a", { href: linkWith({ status, page: "" }), "aria-current": String(status === param("status")) },
    text, count === undefined ? "" : h("span", { class: "count" }, count.toLocaleString()));
  patch(byId("sandbox-filters"), [
    filter("", "All", total + (own ? 1 : 0)), filter("busy", "Busy"), filter("running", "Running", counts.running),
    filter("paused", "Paused", counts.paused), filter("stopped", "Stopped", counts.stopped),
  ]);
}

/** @returns {(Node | string)[]} */
function whyEmpty() {
  if (!["q", "status", "page"].some(param)) return ["There are no sandboxes yet."];
  return [`No ${param("status")} sandbox ${param("q") ? `matches "${param("q")}"` : "is on this page"}. `, h("a", { href: "#sandboxes" }, "Show all")];
}

const drawTable = () => drawRows(body, rows.map(row), ...whyEmpty());

export async function refreshSandboxes() {
  const query = new URLSearchParams(Object.entries({ q: param("q"), status: param("status"), cursor: param("page"), limit: String(pageSize) }).filter(([, value]) => value));
  try {
    /** @type {Listing | null} */
    const listing = await latest(get(`${server}v1/console/fleet?${query}`));
    if (!listing || isMenuOpen()) return; // or another row could move under the menu
    rows = [...(listing.default ? [listing.default] : []), ...listing.sandboxes];
    drawFilters(listing);
    drawUnreachable(byId("sandboxes-unreachable"), listing.unreachable, "sandboxes");
    drawTable();
    drawPager(byId("sandboxes-pager"), { ...listing, shown: listing.sandboxes.length });
    byId("sandboxes-note").hidden = listing.total > 0 || listing.unreachable.length > 0 || !rows.length;
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 422)) throw error;
    byId("sandboxes-pager").hidden = true;
    drawRows(body, [], `This address is not valid: ${error.message}. `, h("a", { href: "#sandboxes" }, "Show all"));
  }
}

bindSearch(typed("sandbox-search", HTMLInputElement), "sandboxes");
handleButtons(body, (id) => rows.find((box) => box.id === id));
onAction(body, "fold", (id) => {
  if (!unfolded.delete(id)) unfolded.add(id);
  drawTable();
});
byId("new-sandbox").addEventListener("click", () => createSandbox());
