// The images pane. Each replica of a cluster has images of its own.

import { param } from "./address.js";
import { call, server, whoAmI } from "./api.js";
import { createSandbox } from "./create.js";
import { ask, attempt, confirmed, field, textInput } from "./dialogs.js";
import { byId, h, onAction, setText, typed } from "./dom.js";
import { bytes } from "./format.js";
import { actionButton, bindSearch, drawRows, latestOnly, noMatch, pageOf, subline, when } from "./lists.js";
import { refreshNow } from "./poll.js";
import { drawReplicas, getFromReplica, replicaHeader, replicaLink } from "./replicas.js";

/** @typedef {{id: string, names: string[], team?: string, bytes: number, layers: string[], created_at: string}} Image */

const body = byId("image-rows");
const latest = latestOnly();

/** @type {Image[]} */
let shown = [];
/** @type {Set<string>} */
const pulling = new Set();

/** @param {Image} image */
const shortID = (image) => image.id.replace("sha256:", "").slice(0, 12);

/** @param {Image} image */
const nameOf = (image) => image.names.join(", ") || shortID(image);

/** @param {Image} image two teams can have the same one */
const keyOf = (image) => `${image.team ?? ""} ${image.id}`;

/** @type {(image: Image, builds: import("./builds.js").Build[]) => HTMLElement} */
function row(image, builds) {
  const build = builds.find((each) => each.image === image.id && each.team === image.team);
  return h("tr", { "data-key": keyOf(image) },
    h("th", { scope: "row" }, h("strong", {}, nameOf(image)), subline(shortID(image), image.team && `team ${image.team}`)),
    h("td", { class: "number" }, bytes(image.bytes)),
    h("td", { class: "number" }, String(image.layers.length)),
    h("td", { class: "time" }, when(image.created_at)),
    h("td", { class: "actions" },
      build ? h("a", { class: "button", href: replicaLink("builds", { build: build.id }), "aria-label": `Build log of ${nameOf(image)}` }, "Build log") : "",
      actionButton("create", keyOf(image), "New sandbox", `from ${nameOf(image)}`), actionButton("delete", keyOf(image), "Delete", nameOf(image), "danger")));
}

export async function refreshImages() {
  drawReplicas(byId("image-replicas"));
  setText(byId("images-pulling"), pulling.size ? `Pulling ${[...pulling].join(", ")}…` : "");
  /** @type {[{images: Image[]}, {builds: import("./builds.js").Build[]}] | null} */
  const replies = await latest(Promise.all([getFromReplica("v1/images", body), getFromReplica("v1/builds", body)]));
  if (!replies) return;
  const [{ images }, { builds }] = replies;
  shown = pageOf(byId("images-pager"), images.toReversed(), (image) => [image.id, image.team, ...image.names]);
  drawRows(body, shown.map((image) => row(image, builds)), ...(param("q") ? [noMatch()] : ["There are no images. Pull one, or build one with ", h("code", {}, "sandhost image build"), "."]));
}

/** @param {Image} image */
async function remove(image) {
  const headers = { ...replicaHeader(), ...(image.team && whoAmI().kind === "operator" && { "Sandhost-Team": image.team }) };
  const name = `${nameOf(image)}${image.team ? ` of the team ${image.team}` : ""}`;
  if (!(await confirmed(`Delete the image ${name}?`, "It has to be pulled or built again before a new sandbox can have it. Its sandboxes and snapshots keep their files.", "Delete"))) return;
  await attempt(`delete the image ${name}`, () => call("DELETE", `${server}v1/images/${encodeURIComponent(image.id)}`, undefined, headers).then(refreshNow));
}

/** @type {(name: string, act: (image: Image) => unknown) => void} */
const on = (name, act) => onAction(body, name, (key) => shown.filter((image) => keyOf(image) === key).forEach(act));

bindSearch(typed("image-search", HTMLInputElement), "images");
on("create", (image) => createSandbox({ image: image.names[0] ?? image.id, name: nameOf(image), team: image.team }));
on("delete", remove);
byId("pull-image").addEventListener("click", () => ask({
  title: "Pull an image",
  body: [field("Image", textInput("image", "Such as python:3.12", { required: "" }), "The pull goes on while this page is open.")],
  action: "Pull",
  submit: async ({ image }) => {
    pulling.add(image);
    try {
      await call("POST", `${server}v1/images/pull`, { image }, replicaHeader());
    } finally {
      pulling.delete(image);
      void refreshNow();
    }
  },
}));
