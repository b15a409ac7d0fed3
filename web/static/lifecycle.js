// A sandbox's status and the buttons that change it, for the list and for the sandbox's own heading.

import { baseOf, call, get, server, whoAmI } from "./api.js";
import { createSnapshot } from "./snapshots.js";
import { forkSandbox } from "./create.js";
import { ask, attempt, confirmed, field, textInput } from "./dialogs.js";
import { badge, h, onAction } from "./dom.js";
import { actionButton } from "./lists.js";
import { openMenu } from "./menu.js";
import { refreshNow } from "./poll.js";

/**
 * @typedef {object} Sandbox
 * @property {string} id
 * @property {string} [name]
 * @property {string} [team]
 * @property {boolean} [is_default]
 * @property {number} [replica]
 * @property {"running" | "paused" | "stopped"} status
 * @property {boolean} [stopping]
 * @property {string} [hint]
 * @property {string} [template]
 * @property {string} isolation
 * @property {string} [image]
 * @property {string} [snapshot]
 * @property {string} workspace
 * @property {string} [user]
 * @property {string[]} [lacks]
 * @property {Record<string, number>} limits
 * @property {Record<string, string>} unenforced
 * @property {{mode: string, allow?: string[], deny?: string[]}} network
 * @property {Record<string, string>} labels
 * @property {string} created_at
 * @property {string} [started_at]
 * @property {string} [last_used_at]
 * @property {string} [expires_at]
 * @property {string} [on_expiry]
 */

/** @param {Sandbox} box */
export const nameOf = (box) => box.name || box.id;

/** @param {Sandbox} box names repeat among teams, and "default" also among replicas */
function fullName(box) {
  const team = box.team && whoAmI().kind === "operator" ? ` of the team ${box.team}` : "";
  return `${nameOf(box)}${team}${box.is_default && box.replica !== undefined ? ` on replica ${box.replica}` : ""}`;
}

/** @type {Map<string, string>} what this page has asked of a sandbox and still waits for, by id */
const changing = new Map();

/** @param {Sandbox} box */
export const statusOf = (box) => changing.get(box.id) ?? (box.stopping ? "stopping" : box.status);

/** @param {Sandbox} box */
export function statusBadge(box) {
  const status = statusOf(box);
  return badge(status, { running: "good", stopped: "" }[status] ?? "warn");
}

/** @type {(box: Sandbox, verb: string, status: string, request: () => Promise<unknown>) => Promise<boolean>} */
const change = (box, verb, status, request) => attempt(`${verb} the sandbox ${fullName(box)}`, async () => {
  changing.set(box.id, status);
  void refreshNow();
  try {
    await request();
  } finally {
    changing.delete(box.id);
    void refreshNow();
  }
});

/** @param {Sandbox} box */
const routeOf = (box) => `${server}v1/sandboxes/${box.id}`;

/** @param {Sandbox} box any request but the console's own wakes a sandbox */
export const start = (box) => change(box, box.status === "paused" ? "resume" : "start", "starting", () => get(`${baseOf(box.id)}v1/sandbox`));

/** @param {Sandbox} box */
async function stop(box) {
  if (!(await confirmed(`Stop the sandbox ${fullName(box)}?`, "Its processes end after its hooks, and what they have in memory is lost. Its files stay.", "Stop"))) return;
  await change(box, "stop", "stopping", () => call("POST", `${routeOf(box)}/stop`));
}

/** @param {Sandbox} box */
async function pause(box) {
  if (!(await confirmed(`Pause the sandbox ${fullName(box)}?`, "Its processes stand still, with their memory, until its next request.", "Pause"))) return;
  await change(box, "pause", "pausing", () => call("POST", `${routeOf(box)}/pause`));
}

/** @type {(box: Sandbox, deleted: () => void) => Promise<void>} */
async function remove(box, deleted) {
  if (!(await confirmed(`Delete the sandbox ${fullName(box)}?`, "Its processes end, and all its files are lost for good. Its snapshots stay.", "Delete"))) return;
  if (await change(box, "delete", "deleting", () => call("DELETE", routeOf(box)))) deleted();
}

/** @param {Sandbox} box */
const extend = (box) => ask({
  title: `Extend the lifetime of ${fullName(box)}`,
  body: [field("Time to add", textInput("lifetime", "Such as 30m or 2h", { required: "" }))],
  action: "Extend",
  submit: (given) => call("POST", `${routeOf(box)}/extend`, given).then(() => void refreshNow()),
});

/**
 * Returns the buttons for a sandbox. They work in a container that has been given to {@link handleButtons}.
 * @param {Sandbox} box
 */
export function buttonsFor(box) {
  const manages = whoAmI().kind !== "sandbox";
  const status = statusOf(box);
  const stops = box.status === "running" || status === "stopping";
  const main = stops ? actionButton("stop", box.id, "Stop", nameOf(box)) : actionButton("start", box.id, box.status === "paused" ? "Resume" : "Start", nameOf(box));
  const more = h("button", { name: "more", value: box.id, "aria-label": `More actions for ${nameOf(box)}`, "aria-haspopup": "menu" }, "⋯");
  if (status !== box.status) main.ariaDisabled = more.ariaDisabled = "true";
  if (manages) return [main, more];
  return stops ? [] : [main];
}

/**
 * @param {HTMLElement} container
 * @param {(id: string) => Sandbox | undefined} find
 * @param {() => void} deleted
 */
export function handleButtons(container, find, deleted = () => {}) {
  /** @type {(name: string, act: (box: Sandbox, button: HTMLElement) => unknown) => void} */
  const on = (name, act) => onAction(container, name, (id, button) => {
    const box = find(id);
    if (box) act(box, button);
  });
  on("start", start);
  on("stop", stop);
  on("more", (box, button) => openMenu(button, [
    ...(box.status === "running" ? [{ text: "Pause", choose: () => pause(box) }] : []),
    ...(box.status === "paused" ? [{ text: "Stop", choose: () => stop(box) }] : []),
    { text: "Fork", choose: () => forkSandbox(box.id, fullName(box)) },
    { text: "Take a snapshot", choose: () => createSnapshot(box.id, fullName(box)) },
    ...(box.expires_at && !box.is_default ? [{ text: "Extend its lifetime", choose: () => extend(box) }] : []),
    ...(box.is_default && !box.team ? [] : [{ text: "Delete", danger: true, choose: () => remove(box, deleted) }]),
  ]));
}
