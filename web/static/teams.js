// The teams pane: what each team uses of its quotas and, for the operator, its keys.

import { param } from "./address.js";
import { call, get, server, whoAmI } from "./api.js";
import { ask, attempt, confirmed, field, textInput } from "./dialogs.js";
import { badge, byId, h, onAction, typed } from "./dom.js";
import { bytes } from "./format.js";
import { actionButton, bindSearch, drawRows, gauge, latestOnly, noMatch, pageOf, sandboxLink, subline, when } from "./lists.js";
import { refreshNow } from "./poll.js";
import { showSecret } from "./secrets.js";

/**
 * @typedef {{used: number, max: number | null}} Quota
 * @typedef {{name: string, removed?: boolean, templates: string[], default_sandbox?: string} & Record<"sandboxes" | "running" | "snapshots" | "memory" | "disk", Quota>} Team
 * @typedef {{id: string, team: string, name?: string, created_at: string}} Key
 */

const latest = latestOnly();

/** @type {Key[]} */
let keys = [];

/** @param {Team} team */
function teamRow(team) {
  /** @type {(quota: Quota, format?: (amount: number) => string) => HTMLElement} */
  const cell = ({ used, max }, format = (count) => count.toLocaleString()) => h("td", { class: "number" }, gauge(used, max, format));
  const about = subline(team.templates.length > 0 && `templates: ${team.templates.join(", ")}`);
  if (team.default_sandbox) about.append(about.textContent ? " · " : "", sandboxLink(team.default_sandbox, "default sandbox"));
  return h("tr", { "data-key": team.name },
    h("th", { scope: "row" }, h("a", { href: `#sandboxes?${new URLSearchParams({ q: team.name })}` }, team.name), " ", team.removed ? badge("removed from sandbox.toml", "warn") : "", about),
    cell(team.sandboxes), cell(team.running), cell(team.snapshots), cell(team.memory, bytes), cell(team.disk, bytes),
    h("td", { class: "actions" }, whoAmI().kind === "operator" && !team.removed ? actionButton("key", team.name, "New key", `for ${team.name}`) : ""));
}

/** @param {Key} key */
const keyRow = (key) => h("tr", { "data-key": key.id },
  h("th", { scope: "row" }, h("strong", {}, key.name || key.id), subline(key.name && key.id)),
  h("td", {}, key.team),
  h("td", { class: "time" }, when(key.created_at)),
  h("td", { class: "actions" }, actionButton("revoke", key.id, "Revoke", key.name || key.id, "danger")));

export async function refreshTeams() {
  /** @type {{teams: Team[]} | null} */
  const reply = await latest(get(`${server}v1/teams`));
  if (!reply) return;
  drawRows(byId("team-rows"), reply.teams.map(teamRow), "There are no teams. Each is a ", h("code", {}, "[teams.NAME]"), " table in sandbox.toml.");
  byId("keys").hidden = whoAmI().kind !== "operator" || !reply.teams.length;
  if (byId("keys").hidden) return;
  /** @type {{keys: Key[] | null} | null} */
  const listed = await latest(get(`${server}v1/keys`));
  if (!listed) return;
  keys = pageOf(byId("keys-pager"), (listed.keys ?? []).toReversed(), (key) => [key.id, key.team, key.name]);
  drawRows(byId("key-rows"), keys.map(keyRow), param("q") ? noMatch() : "There are no keys. A team needs one to reach the server.");
}

bindSearch(typed("key-search", HTMLInputElement), "teams");
onAction(byId("team-rows"), "key", (team) => ask({
  title: `New key for the team ${team}`,
  body: [field("Name", textInput("name", "Optional", { maxlength: "64" }), "What the key is for.")],
  action: "Create",
  submit: async (given) => {
    await showSecret(call("POST", `${server}v1/keys`, { team, ...given }).then(({ data }) =>
      ({ title: `Created ${data.name || data.id} for the team ${team}`, kind: "Key", value: data.key })));
    void refreshNow();
  },
}));
onAction(byId("key-rows"), "revoke", async (id) => {
  const key = keys.find((each) => each.id === id);
  if (!key) return;
  const name = `${key.name ? `${key.name} (${id})` : id} of the team ${key.team}`;
  if (!(await confirmed(`Revoke the key ${name}?`, "Whoever uses it is cut off at once, and for good. The team's sandboxes go on.", "Revoke"))) return;
  await attempt(`revoke the key ${name}`, () => call("DELETE", `${server}v1/keys/${id}`).then(refreshNow));
});
