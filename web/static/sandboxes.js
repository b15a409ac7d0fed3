// The sandboxes pane: lists, creates, stops and deletes them. Selecting one opens the console under its base URL.

import { ApiError, call, get, sandbox, server } from "./api.js";
import { badge, byId, h, onAction, patch, setText, typed } from "./dom.js";
import { bytes, messageOf, until } from "./format.js";

/**
 * @typedef {object} Sandbox
 * @property {string} id
 * @property {string} [name]
 * @property {string} status
 * @property {string} [template]
 * @property {string} isolation
 * @property {Record<string, number>} limits
 * @property {Record<string, string>} unenforced
 * @property {{mode: string, allow?: string[]}} network
 * @property {Record<string, string>} labels
 * @property {string} [expires_at]
 * @property {string} [on_expiry]
 */

const maxRows = 500;
const maxLabels = 8;
const collection = `${server}v1/sandboxes`;

const rows = byId("sandbox-rows");
const form = typed("sandbox-form", HTMLFormElement);

/** @type {Sandbox[]} */
let sandboxes = [];
/** Counts listings, so that a slow reply cannot overwrite a later one. */
let latest = 0;

/** @param {Sandbox} box */
const nameOf = (box) => box.name || box.id;

/** @param {Sandbox} box */
const isSelected = (box) => box.id === sandbox || box.name === sandbox;

/** @param {Sandbox} box */
function limits(box) {
  const set = Object.entries(box.limits).filter(([, value]) => value > 0);
  if (!set.length) return [h("span", { class: "muted" }, "none")];
  return set.map(([name, value]) =>
    h("div", { class: "limit" },
      h("span", { class: "muted" }, name),
      h("span", {}, name === "memory" || name === "disk" ? bytes(value) : value.toLocaleString(), " ",
        name in box.unenforced ? h("span", { class: "badge bad", title: box.unenforced[name] }, "not enforced") : "")));
}

/** @type {(box: Sandbox, manages: boolean) => HTMLElement} */
function row(box, manages) {
  const isDefault = box.id === "default";
  const labels = Object.entries(box.labels).map(([name, value]) => h("code", { class: "label muted clip" }, `${name}=${value}`));
  if (labels.length > maxLabels) labels.splice(maxLabels, Infinity, h("span", { class: "muted" }, `and ${labels.length - maxLabels} more labels`));
  /** @type {(name: string, text: string) => HTMLElement} */
  const action = (name, text) => h("button", { class: name === "delete" ? "danger" : "", name, value: box.id, "aria-label": `${text} ${nameOf(box)}` }, text);
  return h("tr", { "data-key": box.id },
    h("th", { scope: "row" },
      h("a", { href: `${server}${isDefault ? "" : `sandboxes/${box.id}/`}#activity`, "aria-current": String(isSelected(box)) }, nameOf(box)),
      box.name ? h("code", { class: "label muted" }, box.id) : "", ...labels),
    h("td", {}, badge(box.status, box.status === "running" ? "good" : "")),
    h("td", {}, box.template || "–", h("p", { class: "muted" }, box.isolation)),
    h("td", {}, ...limits(box)),
    h("td", {}, box.network.mode, h("p", { class: "muted" }, box.network.allow?.join(", ") ?? "")),
    h("td", { title: box.expires_at ?? "" }, box.expires_at ? until(Date.parse(box.expires_at)) : "never",
      h("p", { class: "muted" }, box.expires_at ? `then ${box.on_expiry ?? "delete"}` : "")),
    h("td", { class: "actions" }, ...(manages && !isDefault ? [box.status !== "stopped" ? action("stop", "Stop") : "", action("delete", "Delete")] : [])));
}

/** Returns every sandbox, or null if the token is one sandbox's own. */
async function listAll() {
  try {
    const [named, usual] = await Promise.all([get(collection), get(`${collection}/default`)]);
    return [usual, ...named.sandboxes];
  } catch (error) {
    if (error instanceof ApiError && error.status === 403) return null;
    throw error;
  }
}

/** @returns {Promise<Sandbox>} */
const getSelected = () => get(`${collection}/${sandbox}`);

export async function refreshSandboxes() {
  const mine = ++latest;
  const all = await listAll();
  const found = all ?? [await getSelected()];
  if (mine !== latest) return;
  sandboxes = found;
  form.hidden = !all;
  patch(rows, sandboxes.slice(0, maxRows).map((box) => row(box, Boolean(all))));
  const cut = sandboxes.length > maxRows ? `Only the first ${maxRows} of ${sandboxes.length} sandboxes are listed.` : "";
  setText(byId("sandboxes-note"), all ? cut : "This token is good for this sandbox alone.");
}

/** @param {() => Promise<unknown>} action */
async function act(action) {
  setText(byId("sandboxes-error"), "");
  try {
    await action();
    await refreshSandboxes();
  } catch (error) {
    setText(byId("sandboxes-error"), messageOf(error));
  }
}

async function create() {
  const { network, ...given } = Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
  const { data } = await call("POST", collection, { ...given, network: network && { mode: network } });
  form.reset();
  patch(byId("created"), [
    h("span", {}, `Created ${nameOf(data)} at `), h("code", {}, data.base_url),
    h("span", {}, ". Its token is shown only now: "), h("code", { id: "created-token" }, data.token),
  ]);
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const button = byId("create-sandbox");
  if (button.ariaDisabled) return;
  button.ariaDisabled = "true";
  await act(create);
  button.ariaDisabled = null;
});
onAction(rows, "stop", (id) => act(() => call("POST", `${collection}/${id}/stop`)));
onAction(rows, "delete", (id) => {
  const box = sandboxes.find((each) => each.id === id);
  if (!box || !confirm(`Delete sandbox "${nameOf(box)}" and all its files?`)) return;
  void act(async () => {
    await call("DELETE", `${collection}/${id}`);
    patch(byId("created"), []);
    if (isSelected(box)) location.assign(`${server}#sandboxes`);
  });
});
