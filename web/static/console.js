// The console page: switches between panes, and keeps the open one current.

import { refreshActivity } from "./activity.js";
import { get } from "./api.js";
import { refreshCode } from "./code.js";
import { byId, setText } from "./dom.js";
import { refreshFiles } from "./files.js";
import { messageOf } from "./format.js";
import { refreshPlugins } from "./plugins.js";

/** @typedef {{version: string, isolation: string, workspace: string, plugins: import("./plugins.js").Plugin[]}} Server */

const pollInterval = 1000;

/**
 * Each pane's refresh is told whether the pane has just been opened.
 * @type {Record<string, (server: Server, opened: boolean) => void | Promise<void>>}
 */
const panes = { activity: refreshActivity, plugins: refreshPlugins, code: refreshCode, files: refreshFiles };

let pane = "activity";
let opened = true;
let wake = () => {};

function showPane() {
  const name = location.hash.slice(1);
  pane = Object.hasOwn(panes, name) ? name : "activity";
  for (const each of Object.keys(panes)) byId(`${each}-pane`).hidden = each !== pane;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.getAttribute("href") === `#${pane}` ? "page" : null;
  opened = true;
  wake();
}

async function refresh() {
  /** @type {Server} */
  const server = await get("v1/console/server");
  /** @param {string} name */
  const has = (name) => server.plugins.some((plugin) => plugin.name === name);
  setText(byId("about"), `${server.version} · isolation: ${server.isolation}`);
  byId("new-terminal").hidden = !has("shell");
  for (const name of ["code", "files"]) {
    byId(`${name}-on`).hidden = !has(name);
    byId(`${name}-off`).hidden = has(name);
  }
  if (document.getElementById(`${pane}-on`)?.hidden) return;
  const first = opened;
  opened = false;
  await panes[pane](server, first);
}

addEventListener("hashchange", showPane);
document.addEventListener("visibilitychange", () => wake());
showPane();
for (;;) {
  const before = pane;
  if (!document.hidden) {
    try {
      await refresh();
      setText(byId("offline"), "");
    } catch (error) {
      setText(byId("offline"), `${messageOf(error)}. Trying again.`);
      opened = true;
    }
  }
  if (pane !== before) continue;
  await new Promise((resolve) => {
    wake = () => resolve(undefined);
    if (!document.hidden) setTimeout(resolve, pollInterval);
  });
}
