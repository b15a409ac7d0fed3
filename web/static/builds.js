// The builds pane: the latest builds of images, and the log of one.

import { isHeld } from "./activity-output.js";
import { linkWith, param } from "./address.js";
import { isNotFound } from "./api.js";
import { badge, byId, h, patch, setText } from "./dom.js";
import { ago, bytes, elapsed, messageOf, plainText } from "./format.js";
import { latestOnly } from "./lists.js";
import { drawReplicas, getFromReplica } from "./replicas.js";

/** @typedef {{id: string, name?: string, team?: string, started_at: string, ended_at?: string, image?: string, error?: string}} Build */

const list = byId("build-rows");
const log = byId("build-log");
const latest = latestOnly();

/** The build whose log is on the page, and whether that is complete. */
let drawn = { id: "", ended: false };

/** @param {Build} build */
function outcome(build) {
  if (!build.ended_at) return badge("building", "warn");
  return build.error ? badge("failed", "bad") : badge("built", "good");
}

/** @type {(build: Build, selected: string) => HTMLElement} */
function row(build, selected) {
  const began = Date.parse(build.started_at);
  const facts = [ago(began), elapsed((build.ended_at ? Date.parse(build.ended_at) : Date.now()) - began), build.team && `team ${build.team}`];
  return h("li", { "data-key": build.id },
    h("a", { class: "row", href: linkWith({ build: build.id }), "aria-current": String(build.id === selected) },
      h("span", { class: "lines grow" }, h("strong", { class: "clip" }, build.name || "No name"), h("span", { class: "muted clip" }, facts.filter(Boolean).join(" · "))),
      outcome(build)));
}

/** @param {Build & {log: string, omitted_bytes: number}} build */
function drawLog(build) {
  const held = build.id === drawn.id && isHeld(log);
  patch(byId("build-title"), [h("h2", {}, build.name || build.id), outcome(build)]);
  setText(byId("build-error"), build.error ?? "");
  if (held && !build.ended_at) return;
  setText(log, (build.omitted_bytes ? `[${bytes(build.omitted_bytes)} of earlier output is not kept]\n` : "") + plainText(build.log));
  if (!held) log.scrollTop = log.scrollHeight;
  drawn = { id: build.id, ended: Boolean(build.ended_at) };
}

/** @type {(caller: unknown, opened: boolean) => Promise<void>} */
export async function refreshBuilds(_, opened) {
  if (opened) drawn = { id: "", ended: false };
  drawReplicas(byId("build-replicas"));
  byId("build-detail").hidden ||= Boolean(param("replica")) && list.dataset.replica !== param("replica");
  /** @type {{builds: Build[]} | null} */
  const reply = await latest(getFromReplica("v1/builds", list));
  if (!reply) return;
  // A new build does not take the place of the one that is being read.
  const selected = param("build") || (reply.builds.find(({ id }) => id === drawn.id) ?? reply.builds[0])?.id;
  const none = h("li", {}, h("p", { class: "empty" }, "There are no builds. Start one with ", h("code", {}, "sandhost image build"), "."));
  patch(list, reply.builds.length ? reply.builds.map((build) => row(build, selected)) : [none]);
  byId("build-detail").hidden = !selected;
  if (!selected || (selected === drawn.id && drawn.ended)) return;
  try {
    const build = await latest(getFromReplica(`v1/builds/${encodeURIComponent(selected)}`, list));
    if (build) drawLog(build);
  } catch (error) {
    if (!isNotFound(error)) throw error;
    drawLog({ id: selected, started_at: "", ended_at: "unknown", error: messageOf(error), log: "", omitted_bytes: 0 });
    patch(byId("build-title"), [h("h2", {}, selected)]);
  }
}
