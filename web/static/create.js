// The dialogs that make a sandbox: anew, from an image or a snapshot, or as a fork.

import { baseOf, call, get, server, whoAmI } from "./api.js";
import { ask, attempt, field, textInput } from "./dialogs.js";
import { h } from "./dom.js";
import { refreshNow } from "./poll.js";
import { showSecret } from "./secrets.js";

/** @type {(name: string, options: [value: string, text: string][]) => HTMLSelectElement} */
const select = (name, options) => h("select", { name }, ...options.map(([value, text]) => h("option", { value }, text)));

const nameField = () => field("Name", textInput("name", "Optional"));

/** @param {string} usual */
const lifetimeField = (usual) => field("Lifetime", textInput("lifetime", usual), "Such as 30m or 2h. The sandbox is deleted when that has passed.");

/** @type {(path: string, request: object) => Promise<void>} */
async function make(path, request) {
  // The server cannot know the prefix that a proxy has put before its paths.
  await showSecret(call("POST", `${server}${path}`, request).then(({ data }) =>
    ({ title: `Created the sandbox ${data.name || data.id}`, kind: "Token", value: data.token, url: baseOf(data.id).slice(0, -1) })));
  void refreshNow();
}

/** @returns {Promise<string[]>} the teams for which the user can create one */
async function otherTeams() {
  if (whoAmI().kind !== "operator") return [];
  /** @type {{teams: {name: string, removed?: boolean}[]}} */
  const { teams } = await get(`${server}v1/teams`);
  return teams.filter(({ removed }) => !removed).map(({ name }) => name);
}

/** @param {{image?: string, snapshot?: string, name: string, team?: string}} [source] */
export const createSandbox = (source) => attempt("create a sandbox", async () => {
  /** @type {[{templates: {name: string}[]}, string[]]} */
  const [{ templates }, teams] = await Promise.all([get(`${server}v1/templates`), source ? [] : otherTeams()]);
  await ask({
    title: source ? `New sandbox from ${source.name}` : "New sandbox",
    body: [
      nameField(),
      teams.length ? field("Team", select("team", [["", "None: the operator's own"], ...teams.map(asOption)])) : "",
      field("Template", select("template", [["", source?.snapshot ? "The snapshot's" : "The usual one"], ...(templates ?? []).map(({ name }) => asOption(name))])),
      source ? "" : field("Image", textInput("image", "The template's")),
      field("Network", select("network", [["", "The template's"], ["none", "None"], ["public", "The public internet"]])),
      lifetimeField("The template's"),
    ],
    action: "Create",
    submit: ({ network, ...given }) =>
      make("v1/sandboxes", { team: source?.team, image: source?.image, snapshot: source?.snapshot, ...given, network: network && { mode: network } }),
  });
});

/** @type {(name: string) => [string, string]} */
const asOption = (name) => [name, name];

/** @type {(id: string, name: string) => Promise<boolean>} */
export const forkSandbox = (id, name) => ask({
  title: `Fork the sandbox ${name}`,
  body: ["The fork gets a copy of its files and settings, and a token of its own.", nameField(), lifetimeField(`As for ${name}`)],
  action: "Fork",
  submit: (given) => make(`v1/sandboxes/${id}/fork`, given),
});
