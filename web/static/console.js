// The console page: switches between panes, and keeps the open one current.

import { refreshActivity } from "./activity.js";
import { ApiError, get } from "./api.js";
import { refreshCode } from "./code.js";
import { byId, setText } from "./dom.js";
import { refreshFiles } from "./files.js";
import { messageOf } from "./format.js";
import { refreshPlugins } from "./plugins.js";
import { refreshSandboxes, showSelected } from "./sandboxes.js";
import { refreshServices } from "./services.js";

/** @typedef {{version: string, isolation: string, workspace: string, plugins: import("./plugins.js").Plugin[]}} Server */

const pollInterval = 1000;

/**
 * Each pane's refresh is told whether the pane has just been opened.
 * @type {Record<string, (server: Server, opened: boolean) => void | Promise<void>>}
 */
const panes = { activity: refreshActivity, sandboxes: refreshSandboxes, services: refreshServices, plugins: refreshPlugins, code: refreshCode, files: refreshFiles };

let pane = "activity";
let opened = true;
let wake = () => {};

function showPane() {
  const name = location.hash.slice(1);
  pane = Object.hasOwn(panes, name) ? name : "activity";
  for (const each of Object.keys(panes)) byId(`${each}-pane`).hidden = each !== pane;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.getAttribute("href") === `#${pane}` ? "page" : null;
  byId("stopped").hidden = true;
  setText(byId("start-error"), "");
  opened = true;
  wake();
}

/** @returns {Promise<Server | null>} null while the sandbox is stopped, which looking does not change */
async function describe() {
  try {
    return await get("v1/console/server");
  } catch (error) {
    // The way to another sandbox stays open when this one is gone.
    if (error instanceof ApiError && (error.status === 409 || (error.status === 404 && pane === "sandboxes"))) return null;
    throw error;
  }
}

async function refresh() {
  const server = await describe();
  const stopped = !server && pane !== "sandboxes";
  byId("stopped").hidden = !stopped;
  byId(`${pane}-pane`).hidden = stopped;
  if (!server) {
    opened = true;
    if (!stopped) await refreshSandboxes();
    return;
  }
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
// Any request but the console's own wakes a sandbox.
byId("start").addEventListener("click", () => get("v1/sandbox").then(() => wake(), (error) => setText(byId("start-error"), messageOf(error))));
void showSelected();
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
