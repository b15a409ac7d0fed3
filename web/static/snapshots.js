// The snapshots pane, and the dialog that takes one.

import { param } from "./address.js";
import { call, get, server } from "./api.js";
import { createSandbox } from "./create.js";
import { ask, attempt, confirmed, field, showDone, textInput } from "./dialogs.js";
import { badge, byId, h, onAction, typed } from "./dom.js";
import { bytes, until } from "./format.js";
import { actionButton, bindSearch, drawRows, drawUnreachable, latestOnly, noMatch, pageOf, sandboxLink, subline, when } from "./lists.js";
import { refreshNow } from "./poll.js";

/**
 * @typedef {object} Snapshot
 * @property {string} id
 * @property {string} [name]
 * @property {string} [team]
 * @property {number} [replica]
 * @property {string} [sandbox]
 * @property {string} [sandbox_name]
 * @property {boolean} [sandbox_deleted]
 * @property {string} [image]
 * @property {number} bytes
 * @property {boolean} memory
 * @property {number} [memory_bytes]
 * @property {Record<string, string>} labels
 * @property {string} created_at
 * @property {string} [expires_at]
 */

const body = byId("snapshot-rows");
const latest = latestOnly();

/** @type {Snapshot[]} */
let shown = [];

/** @param {Snapshot} snapshot */
const nameOf = (snapshot) => snapshot.name || snapshot.id;

/** @param {Snapshot} snapshot */
const labelsOf = (snapshot) => Object.entries(snapshot.labels ?? {}).map(([name, value]) => `${name}=${value}`);

/** @param {Snapshot} snapshot each replica has a default sandbox of its own */
const sandboxOf = ({ sandbox, replica }) => (sandbox === "default" && replica !== undefined ? `sb-${replica}-default` : sandbox);

/** @param {Snapshot} snapshot */
function row(snapshot) {
  const { id, team, replica, expires_at: expiry, sandbox_deleted: deleted } = snapshot;
  const sandbox = deleted ? "" : sandboxOf(snapshot);
  const name = nameOf(snapshot);
  return h("tr", { "data-key": id },
    h("th", { scope: "row" }, h("strong", {}, name), " ", snapshot.memory ? badge("with memory") : "",
      subline(snapshot.name && id, team && `team ${team}`, snapshot.image, replica !== undefined && `replica ${replica}`, ...labelsOf(snapshot).slice(0, 2))),
    h("td", {}, sandbox ? sandboxLink(sandbox, snapshot.sandbox_name || snapshot.sandbox) : h("span", { class: "muted" }, deleted ? "deleted" : "imported")),
    h("td", { class: "number" }, bytes(snapshot.bytes + (snapshot.memory_bytes ?? 0))),
    h("td", { class: "time" }, when(snapshot.created_at)),
    h("td", { class: "time" }, expiry ? until(Date.parse(expiry)) : h("span", { class: "muted" }, "never")),
    h("td", { class: "actions" },
      sandbox && snapshot.sandbox !== "default" ? actionButton("rollback", id, "Roll back", `to ${name}`) : "",
      actionButton("create", id, "New sandbox", `from ${name}`), actionButton("delete", id, "Delete", name, "danger")));
}

export async function refreshSnapshots() {
  /** @type {{snapshots: Snapshot[], unreachable?: import("./lists.js").Unreachable[]} | null} */
  const reply = await latest(get(`${server}v1/snapshots`));
  if (!reply) return;
  shown = pageOf(byId("snapshots-pager"), reply.snapshots.toReversed(), (each) => [each.id, each.name, each.team, sandboxOf(each), each.sandbox_name, each.image, ...labelsOf(each)]);
  drawUnreachable(byId("snapshots-unreachable"), reply.unreachable, "snapshots");
  drawRows(body, shown.map(row), param("q") ? noMatch() : "There are no snapshots. Take one from a sandbox's ⋯ menu.");
}

/** @type {(id: string, name: string) => Promise<boolean>} */
export const createSnapshot = (id, name) => ask({
  title: `Take a snapshot of ${name}`,
  body: [field("Name", textInput("name", "Optional")), field("Lifetime", textInput("lifetime", "Until it is deleted"), "Such as 24h.")],
  action: "Take it",
  submit: async (given) => {
    const { data } = await call("POST", `${server}v1/sandboxes/${id}/snapshot`, given);
    showDone("Took the snapshot ", h("a", { href: `${server}#snapshots?q=${data.id}` }, nameOf(data)), ` of ${name}.`);
  },
});

/** @param {Snapshot} snapshot */
const rollBack = (snapshot) => attempt(`roll back to ${nameOf(snapshot)}`, async () => {
  const box = await get(`${server}v1/sandboxes/${snapshot.sandbox}`);
  const name = box.name || box.id;
  if (!(await confirmed(`Roll the sandbox ${name}${box.team ? ` of the team ${box.team}` : ""} back to ${nameOf(snapshot)}?`, "Its processes end, and all that it has written since the snapshot is lost.", "Roll back"))) return;
  await call("POST", `${server}v1/sandboxes/${box.id}/rollback`, { snapshot: snapshot.id });
  showDone("Rolled ", sandboxLink(box.id, name), ` back to ${nameOf(snapshot)}.`);
});

/** @param {Snapshot} snapshot */
async function remove(snapshot) {
  if (!(await confirmed(`Delete the snapshot ${nameOf(snapshot)}?`, "It cannot be brought back. The sandboxes that were made from it keep their files.", "Delete"))) return;
  await attempt(`delete the snapshot ${nameOf(snapshot)}`, () => call("DELETE", `${server}v1/snapshots/${snapshot.id}`).then(refreshNow));
}

/** @type {(name: string, act: (snapshot: Snapshot) => unknown) => void} */
const on = (name, act) => onAction(body, name, (id) => shown.filter((each) => each.id === id).forEach(act));

bindSearch(typed("snapshot-search", HTMLInputElement), "snapshots");
on("create", (snapshot) => createSandbox({ snapshot: snapshot.id, name: nameOf(snapshot), team: snapshot.team }));
on("rollback", rollBack);
on("delete", remove);
