// The pane with a sandbox's settings, and what it uses of its limits.

import { baseOf, get, server, whoAmI } from "./api.js";
import { badge, byId, h, patch } from "./dom.js";
import { bytes, cores, until } from "./format.js";
import { describeSandbox } from "./heading.js";
import { gauge, when } from "./lists.js";

/** @typedef {[name: string, ...value: (Node | string | undefined)[]]} Fact is left out if it has no value */

/** @type {(id: string, facts: Fact[]) => void} */
const drawFacts = (id, facts) => patch(byId(id), facts.filter(([, value]) => value).map(([name, ...value]) =>
  h("div", { "data-key": name }, h("dt", {}, name), h("dd", {}, ...value.map((part) => part ?? "")))));

/** @param {string | undefined} text */
const code = (text) => text && h("code", {}, text);

export async function refreshOverview() {
  const box = await describeSandbox();
  const listing = await get(`${server}v1/console/fleet?id=${box.id}`);
  /** @type {Record<string, number | undefined>} */
  const usage = (listing.sandboxes[0] ?? listing.default)?.usage ?? {};
  /** @type {(title: string, name: string, format: (amount: number) => string) => Fact} */
  const limit = (title, name, format) => [title,
    usage[name] === undefined ? "" : gauge(usage[name], box.limits[name] || null, format),
    !box.limits[name] ? h("span", { class: "muted" }, " no limit") : "",
    box.limits[name] && usage[name] === undefined ? `at most ${format(box.limits[name])}` : "",
    name in box.unenforced ? h("p", {}, badge("not enforced", "bad"), ` ${box.unenforced[name]}`) : ""];
  drawFacts("overview-about", [
    ["Id", code(box.id)], ["URL", code(baseOf(box.id).slice(0, -1))], ["Team", box.team], ["Replica", box.replica?.toString()],
    ["Template", box.template], ["Isolation", box.isolation], ["Image", code(box.image)], ["Workspace", code(box.workspace)], ["User", box.user],
    ["Created", when(box.created_at)], ["Started", box.started_at && when(box.started_at)], ["Last used", box.last_used_at && when(box.last_used_at)],
    ["Expires", box.expires_at ? `${until(Date.parse(box.expires_at))}, then ${box.on_expiry ?? "delete"}` : "never"],
    ["Snapshots", whoAmI().kind === "sandbox" ? "" : h("a", { href: `${server}#snapshots?q=${box.id}` }, "Show its snapshots")],
    ["Note", box.hint], ["Lacks", ...(box.lacks ?? []).map((lack) => h("p", {}, lack))],
  ]);
  drawFacts("overview-limits", [
    ...[limit("CPU", "cpu", cores), limit("Memory", "memory", bytes), limit("Disk", "disk", bytes), limit("Processes", "processes", String)]
      .map(([name, ...parts]) => /** @type {Fact} */ ([name, ...parts.filter(Boolean)])),
    ["Network", box.network.mode], ["Allowed", code(box.network.allow?.join(", "))], ["Denied", code(box.network.deny?.join(", "))],
    ["Labels", ...Object.entries(box.labels).map(([name, value]) => h("p", {}, h("code", {}, `${name}=${value}`)))],
  ]);
}
