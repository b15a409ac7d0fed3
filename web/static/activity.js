// The activity pane's totals, and its list of every plugin's sessions and commands.

import { param, setParams } from "./address.js";
import { get } from "./api.js";
import { refreshDetail } from "./detail.js";
import { badge, byId, h, onAction, patch, setText, typed } from "./dom.js";
import { ago, elapsed } from "./format.js";

/**
 * @typedef {object} Entry
 * @property {string} id
 * @property {string} plugin
 * @property {{name: string, kind: string, created_at: number, used_at: number} | null} session
 * @property {boolean} busy
 * @property {string} command
 * @property {{background: boolean, elapsed_ms?: number, quiet_ms?: number}} [running]
 */

/** Silence that is worth a mention. */
const longQuiet = 30_000;

const list = byId("entries");
const filter = typed("filter", HTMLInputElement);

/** @type {{entries: Entry[], total: number, busy: number, sessions: number, requests: number, failures: number}} */
let activity = { entries: [], total: 0, busy: 0, sessions: 0, requests: 0, failures: 0 };

/** @param {Entry} entry */
function row({ id, plugin, session, busy, command, running }) {
  const { background, elapsed_ms: ran, quiet_ms: quiet = 0 } = running ?? {};
  const facts = [
    plugin + (session?.kind ? " (internal)" : ""),
    background && "in the background",
    ran !== undefined && `for ${elapsed(ran)}`,
    quiet >= longQuiet && `no output for ${elapsed(quiet)}`,
    !busy && session && `used ${ago(session.used_at)}`,
  ];
  return h("li", { "data-key": id },
    h("button", { class: "row", name: "select", value: id, "aria-current": String(id === param("entry")) },
      h("span", { class: "lines grow" },
        h("strong", { class: "clip" }, session?.name ?? "No session"),
        command ? h("code", { class: "work-text brief" }, command) : "",
        h("span", { class: "muted work-about" }, facts.filter(Boolean).join(" · "))),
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

export async function refreshActivity() {
  activity = await get("v1/console/activity");
  /** @type {(name: string, count: number, bad?: boolean) => HTMLElement} */
  const total = (name, count, bad) => h("div", {}, h("dt", {}, name), h("dd", { class: bad && count ? "alarm" : "" }, count.toLocaleString()));
  patch(byId("totals"), [
    total("Running", activity.busy), total("Sessions", activity.sessions), total("Requests", activity.requests), total("5xx", activity.failures, true),
  ]);
  render();
  // With nothing chosen, the first running entry is what the operator has come to see.
  const [first] = activity.entries;
  if (!param("entry") && first?.busy && !byId("activity-pane").hidden) return setParams({ entry: first.id }, { replace: true });
  await refreshDetail();
}

filter.addEventListener("input", render);
onAction(list, "select", (id) => {
  setParams({ entry: id, output: "" });
  render();
  byId("detail-card").scrollIntoView({ block: "nearest" }); // on a phone it is below the list
});
