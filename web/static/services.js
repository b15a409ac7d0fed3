// The services pane.

import { call, get } from "./api.js";
import { attempt, confirmed } from "./dialogs.js";
import { badge, byId, h, onAction } from "./dom.js";
import { actionButton, drawRows } from "./lists.js";

/** @typedef {{name: string, port: number, state: string, restarts: number, error?: string, url?: string, no_url?: string}} Service */

/** @param {Service} service */
function row({ name, port, state, restarts, error, url, no_url: noURL }) {
  const active = state === "running" || state === "starting";
  return h("tr", { "data-key": name },
    h("th", { scope: "row" }, h("strong", {}, name), url ? "" : h("p", { class: "muted" }, noURL ?? ""), error ? h("pre", { class: "crash alarm" }, error) : ""),
    h("td", {}, badge(state, state === "running" ? "good" : state === "failed" ? "bad" : "")),
    h("td", { class: "number" }, String(port)),
    h("td", { class: "number" }, String(restarts)),
    h("td", { class: "actions" },
      url ? h("a", { class: "button", href: url, target: "_blank", rel: "noopener noreferrer", "aria-label": `Open ${name}` }, "Open") : "",
      active ? actionButton("stop", name, "Stop", name) : actionButton("start", name, "Start", name)));
}

export async function refreshServices() {
  /** @type {{services: Service[]}} */
  const { services } = await get("v1/console/services");
  drawRows(byId("service-rows"), services.map(row), "This sandbox has no services.");
}

/** @type {(verb: string, name: string) => Promise<boolean>} */
const change = (verb, name) => attempt(`${verb} the service ${name}`, () => call("POST", `v1/services/${name}/${verb}`).then(refreshServices));

onAction(byId("service-rows"), "start", (name) => change("start", name));
onAction(byId("service-rows"), "stop", async (name) => {
  if (await confirmed(`Stop the service ${name}?`, "Its processes end, with whatever they have not saved.", "Stop")) await change("stop", name);
});
