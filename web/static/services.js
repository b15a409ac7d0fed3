// The services pane.

import { call, get } from "./api.js";
import { badge, byId, h, onAction, patch, setText } from "./dom.js";
import { messageOf } from "./format.js";

/** @typedef {{name: string, port: number, state: string, restarts: number, error?: string, url?: string, no_url?: string}} Service */

/** @param {Service} service */
function row({ name, port, state, restarts, error, url, no_url: noURL }) {
  const active = state === "running" || state === "starting";
  return h("tr", { "data-key": name },
    h("th", { scope: "row" }, h("strong", {}, name), error ? h("pre", { class: "crash alarm" }, error) : ""),
    h("td", {}, badge(state, state === "running" ? "good" : state === "failed" ? "bad" : "")),
    h("td", { class: "number" }, String(port)),
    h("td", { class: "number" }, String(restarts)),
    h("td", {},
      url ? h("a", { class: "button", href: url, target: "_blank", rel: "noopener noreferrer" }, "Open") : h("span", { class: "muted" }, noURL ?? ""), " ",
      h("button", { name: "service", value: `${name}/${active ? "stop" : "start"}` }, active ? "Stop" : "Start")));
}

export async function refreshServices() {
  /** @type {{services: Service[]}} */
  const { services } = await get("v1/console/services");
  const none = h("tr", {}, h("td", { colspan: "5", class: "empty" }, "This sandbox has no services."));
  patch(byId("service-rows"), services.length ? services.map(row) : [none]);
}

onAction(byId("service-rows"), "service", (action) => {
  setText(byId("services-error"), "");
  call("POST", `v1/services/${action}`).then(refreshServices).catch((error) => setText(byId("services-error"), messageOf(error)));
});
