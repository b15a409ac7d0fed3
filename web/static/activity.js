// The activity pane's totals, and its list of every plugin's sessions and commands.

import { get } from "./api.js";
import { refreshDetail, select, selectedId } from "./detail.js";
import { badge, byId, h, onAction, patch, setText, typed } from "./dom.js";
import { ago } from "./format.js";

/**
 * @typedef {object} Entry
 * @property {string} id
 * @property {string} plugin
 * @property {{name: string, kind: string, created_at: number, used_at: number} | null} session
 * @property {boolean} busy
 * @property {string} command
 */

const list = byId("entries");
const filter = typed("filter", HTMLInputElement);

/** @type {{entries: Entry[], total: number, busy: number}} */
let activity = { entries: [], total: 0, busy: 0 };

/** @param {Entry} entry */
function row({ id, plugin, session, busy, command }) {
  const about = command || (session ? `used ${ago(session.used_at)}` : "");
  return h("li", { "data-key": id },
    h("button", { class: "row", name: "select", value: id, "aria-current": String(id === selectedId()) },
      h("span", { class: "lines grow" },
        h("strong", { class: "clip" }, session?.name ?? "No session"),
        h("span", { class: "muted clip" }, `${plugin}${session?.kind ? " (internal)" : ""}${about && " · "}`, h(command ? "code" : "span", {}, about))),
      busy ? badge("running", "good") : badge("idle")));
}

function render() {
  const needle = filter.value.toLowerCase();
  const { entries, total } = activity;
  const shown = entries.filter((entry) => `${entry.plugin} ${entry.session?.name ?? ""} ${entry.command}`.toLowerCase().includes(needle));
  const none = h("li", {}, h("p", { class: "empty" }, total ? "Nothing matches the filter." : "Nothing is running. Sessions and commands appear here as agents start them."));
  patch(list, shown.length ? shown.map(row) : [none]);
  setText(byId("entries-note"), total > entries.length ? `Only the first ${entries.length} of ${total} are listed.` : "");
}

/** @param {import("./console.js").Server} server */
export async function refreshActivity({ plugins }) {
  activity = await get("v1/console/activity");
  /** @param {"sessions" | "requests" | "failures" | "crashes"} field */
  const sum = (field) => plugins.reduce((total, plugin) => total + plugin[field], 0);
  /** @type {(name: string, count: number, bad?: boolean) => HTMLElement} */
  const total = (name, count, bad) => h("div", {}, h("dt", {}, name), h("dd", { class: bad && count ? "alarm" : "" }, count.toLocaleString()));
  patch(byId("totals"), [
    total("Running", activity.busy), total("Sessions", sum("sessions")), total("Requests", sum("requests")),
    total("5xx", sum("failures"), true), total("Crashes", sum("crashes"), true),
  ]);
  render();
  await refreshDetail();
}

filter.addEventListener("input", render);
onAction(list, "select", (id) => {
  select(id);
  render();
});
