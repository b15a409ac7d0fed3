// The plugins pane.

import { badge, byId, h, setText } from "./dom.js";
import { ago, duration } from "./format.js";
import { drawRows } from "./lists.js";

/**
 * @typedef {object} Plugin
 * @property {string} name
 * @property {string} version
 * @property {string} description
 * @property {boolean} bundled
 * @property {Record<string, string[]>} grants
 * @property {number} requests
 * @property {number} failures
 * @property {number} median_ms
 * @property {number} p95_ms
 * @property {number} sessions
 * @property {number} instances
 * @property {number} crashes
 * @property {string} [last_crash]
 * @property {number} [last_crash_at]
 */

/** @type {(plugin: Plugin, ofServer: boolean) => HTMLElement} */
function row(plugin, ofServer) {
  /** @type {(value: number, bad?: boolean) => HTMLElement} */
  const count = (value, bad) => h("td", { class: bad && value ? "number alarm" : "number" }, value.toLocaleString());
  /** @param {number} ms */
  const latency = (ms) => h("td", { class: "number" }, plugin.requests ? duration(ms) : "–");
  const grants = Object.entries(plugin.grants).map(([kind, names]) =>
    h("div", { class: "grant" }, h("span", { class: "muted" }, kind), h("code", {}, names.join(", "))));
  return h("tr", { "data-key": plugin.name },
    h("th", { scope: "row" },
      h("strong", {}, plugin.name), " ", h("span", { class: "muted" }, plugin.version + (plugin.bundled ? "" : " · add-on")), " ",
      plugin.instances ? badge("loaded", "good") : "",
      h("p", { class: "muted" }, plugin.description),
      h("div", {}, ...grants),
      plugin.last_crash_at ? h("pre", { class: "crash alarm" }, `Crashed ${ago(plugin.last_crash_at)}: ${plugin.last_crash}`) : ""),
    count(plugin.sessions), count(plugin.requests), count(plugin.failures, true),
    latency(plugin.median_ms), latency(plugin.p95_ms), ...(ofServer ? [count(plugin.crashes, true)] : []));
}

/** @param {import("./console.js").Server} server */
export function refreshPlugins({ plugins, scope }) {
  const ofServer = scope !== "sandbox";
  byId("plugin-crashes").hidden = !ofServer;
  setText(byId("plugins-scope"), `The figures are ${ofServer ? "the whole server's" : "this sandbox's"}. Latency covers the latest requests.`);
  drawRows(byId("plugin-rows"), plugins.map((plugin) => row(plugin, ofServer)), "No plugin is enabled.");
}
