// The requests that filters hold for the operator's approval.

import { param } from "./address.js";
import { call, get, server } from "./api.js";
import { ask, attempt, field, textInput } from "./dialogs.js";
import { badge, byId, h, onAction, patch, typed } from "./dom.js";
import { elapsed, until } from "./format.js";
import { actionButton, bindSearch, drawUnreachable, latestOnly, noMatch, pageOf, sandboxLink, subline } from "./lists.js";
import { refreshNow } from "./poll.js";

/**
 * @typedef {object} Hold
 * @property {string} id
 * @property {string} sandbox
 * @property {string} [sandbox_name]
 * @property {string} [team]
 * @property {string} filter
 * @property {string} reason
 * @property {string} via
 * @property {{subject?: string}} caller
 * @property {string} [name] its route or tool
 * @property {Record<string, unknown>} [input]
 * @property {{field?: string, text: string}[]} [texts]
 * @property {string} held_at
 * @property {string} expires_at
 */

/** Outside their pane, the holds are only counted, and so often. */
const countInterval = 5000;
const maxSettled = 200;

const list = byId("hold-list");
const latest = latestOnly();

/** @type {Hold[]} */
let holds = [];
let askedAt = -Infinity;
/** @type {Map<string, Hold>} While the pane shows, a hold keeps its place, so that no other's Approve moves under the pointer. */
const listed = new Map();
/** @type {Map<string, string>} what the user has decided here, by id */
const decided = new Map();

export const heldCount = () => holds.length;

/** @param {Hold} hold */
const sandboxOf = (hold) => hold.id.split(".")[0];

/** @param {string} id of a sandbox */
export const heldIn = (id) => holds.filter((hold) => sandboxOf(hold) === id).length;

async function load() {
  askedAt = performance.now();
  /** @type {{holds: Hold[], unreachable?: import("./lists.js").Unreachable[]} | null} */
  const reply = await latest(get(`${server}v1/holds`));
  holds = reply?.holds ?? holds;
  return reply;
}

/** Keeps the counts current on the other panes, which report a server that does not answer. */
export function countHolds() {
  if (performance.now() - askedAt > countInterval) load().catch(() => {});
}

/**
 * Spells out the characters that could hide a part of a command, or show it in another order.
 * @param {string} text
 */
const visible = (text) => text.replace(/(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (char) => `\\u{${char.codePointAt(0)?.toString(16)}}`);

/** @param {Hold} hold */
const nameOf = (hold) => hold.sandbox_name || hold.sandbox;

/** @param {Hold} hold */
const textsOf = (hold) => (hold.texts ?? []).map(({ text }) => h("pre", { class: "held", tabindex: "0" }, visible(text)));

/** @param {Hold} hold the rest of its input, such as env, also decides what a command does */
function otherInput({ input, texts = [] }) {
  if (!input || typeof input !== "object") return "";
  const rest = Object.entries(input).filter(([name, value]) => value !== null && value !== false && !texts.some((text) => text.field === name));
  return rest.length ? h("pre", { class: "held muted", tabindex: "0" }, visible(rest.map(([name, value]) => `${name}: ${JSON.stringify(value)}`).join("  "))) : "";
}

/** @type {(hold: Hold, waits: boolean) => HTMLElement} */
function card(hold, waits) {
  const outcome = decided.get(hold.id) ?? (waits ? "" : "no longer held");
  const lines = (hold.texts ?? []).reduce((count, { text }) => count + text.trimEnd().split("\n").length, 0);
  const object = `the request in ${nameOf(hold)}`;
  return h("li", { "data-key": hold.id, tabindex: "-1", class: outcome ? "hold settled" : "hold" },
    h("div", { class: "hold-head" },
      h("div", { class: "grow" }, sandboxLink(sandboxOf(hold), nameOf(hold)), h("span", { class: "muted" }, hold.team ? ` team ${hold.team}` : "")),
      h("div", { class: "decision" }, ...(outcome ? [badge(outcome, { approved: "good", denied: "bad" }[outcome])] : [
        actionButton("deny", hold.id, "Deny", object, "danger"), actionButton("approve", hold.id, "Approve", object, "primary")]))),
    ...textsOf(hold), otherInput(hold),
    subline(hold.name || hold.via, hold.caller.subject && `asked by ${hold.caller.subject}`, `${hold.filter}: ${hold.reason}`, lines > 1 && `${lines} lines`),
    h("p", { class: "muted clip" }, outcome ? "Its client no longer waits" : `Waiting for ${elapsed(Date.now() - Date.parse(hold.held_at))} · times out ${until(Date.parse(hold.expires_at))}`));
}

/** @type {(caller: unknown, opened: boolean) => Promise<void>} */
export async function refreshHolds(_, opened) {
  if (opened || listed.size > holds.length + maxSettled) {
    listed.clear();
    decided.clear();
  }
  const reply = await load();
  if (!reply) return;
  for (const hold of holds) listed.set(hold.id, hold);
  const waiting = new Set(holds.map(({ id }) => id));
  const shown = pageOf(byId("holds-pager"), [...listed.values()], (hold) => [hold.id, hold.sandbox_name, hold.team, ...(hold.texts ?? []).map(({ text }) => text)]);
  const none = param("q") ? noMatch() : "Nothing waits for approval. A command that matches a rule in hold, under [plugins.policy.config] in sandbox.toml, waits here.";
  drawUnreachable(byId("holds-unreachable"), reply.unreachable, "held requests");
  patch(list, shown.length ? shown.map((hold) => card(hold, waiting.has(hold.id))) : [h("li", { class: "empty" }, none)]);
}

/** @type {(hold: Hold, verb: string, outcome: string, given: object) => Promise<void>} */
async function decide(hold, verb, outcome, given) {
  await call("POST", `${server}v1/holds/${hold.id}/${verb}`, given);
  decided.set(hold.id, outcome);
  await refreshNow();
}

bindSearch(typed("hold-search", HTMLInputElement), "holds");
onAction(list, "approve", (id, button) => {
  button.closest("li")?.focus({ preventScroll: true }); // the button is about to go
  const hold = listed.get(id);
  if (hold) void attempt(`approve the request in ${nameOf(hold)} (${id})`, () => decide(hold, "approve", "approved", {}));
});
onAction(list, "deny", (id) => {
  const hold = listed.get(id);
  if (!hold) return;
  void ask({
    title: `Deny the request in ${nameOf(hold)}?`,
    body: [...textsOf(hold), field("Reason", textInput("reason", "Optional", { maxlength: "1024" }), "The agent is told it.")],
    action: "Deny", danger: true,
    submit: (given) => decide(hold, "reject", "denied", given),
  });
});
