// The selected session or command: its processes, its output, and ending them.

import { call, get, isNotFound } from "./api.js";
import { badge, byId, h, onAction, patch, setText, typed } from "./dom.js";
import { ago, bytes, messageOf } from "./format.js";

/**
 * @typedef {object} Process
 * @property {string} id
 * @property {string} command
 * @property {boolean} running
 * @property {boolean} terminal
 * @property {boolean} resident
 * @property {number | null} exit_code
 * @property {boolean} killed
 * @property {boolean} timed_out
 * @typedef {import("./activity.js").Entry & {processes: Process[]}} Detail
 * @typedef {{text: string, omitted: number}} Tail
 */

const processes = byId("processes");
const stdout = byId("stdout");
const stderr = byId("stderr");

let selected = "";
/** The process whose output is shown, or empty for the whole session's. */
let source = "";
/** Whose output is on the page. */
let drawn = "";
let name = "";
/** Counts refreshes, so that a slow reply cannot overwrite a later one. */
let latest = 0;

export const selectedId = () => selected;

/** @param {string} id */
export function select(id) {
  selected = id;
  source = "";
  void act(async () => {});
}

/** @param {Process} process */
const titleOf = (process) => process.command || (process.terminal ? "Shell" : process.resident ? "Interpreter" : "Process");

/** @param {Process} process */
function row(process) {
  const { id, running, exit_code: code } = process;
  const ending = process.timed_out ? "timed out" : process.killed ? "killed" : `exit ${code}`;
  return h("li", { "data-key": id },
    h("button", { class: "row", name: "show", value: id, "aria-current": String(id === source), title: process.command },
      running ? badge(process.resident ? "alive" : "running", "good") : badge(ending, code === 0 ? "" : "bad"),
      h("code", { class: "clip" }, titleOf(process))),
    running ? h("button", { class: "danger", name: "kill", value: id, "aria-label": `Kill ${titleOf(process)}` }, "Kill") : "");
}

/**
 * Text that someone is reading or selecting must not move.
 * @param {HTMLElement} view
 */
function isHeld(view) {
  const selection = getSelection();
  return view.scrollHeight - view.scrollTop - view.clientHeight > 24 || (selection?.isCollapsed === false && view.contains(selection.anchorNode));
}

/** @type {(view: HTMLElement, tail: Tail) => void} */
function draw(view, { text, omitted }) {
  setText(view, (omitted ? `[${bytes(omitted)} of earlier output is not shown]\n` : "") + text);
}

/** @type {(id: string, output: {stdout: Tail, stderr: Tail} | null) => void} */
function showOutput(id, output) {
  setText(byId("following"), output ? "Following" : "Paused while you scroll or select");
  if (!output) return;
  drawn = id;
  stderr.hidden = !output.stderr.text;
  draw(stdout, output.stdout);
  draw(stderr, output.stderr);
  for (const view of [stdout, stderr]) view.scrollTop = view.scrollHeight;
}

/** @param {Detail} detail */
function showDetail(detail) {
  const { session, plugin } = detail;
  name = session?.name ?? "No session";
  byId("detail").hidden = false;
  byId("detail-note").hidden = true;
  setText(byId("detail-name"), name);
  setText(byId("detail-about"), session ? `${plugin} · started ${ago(session.created_at)}` : plugin);
  byId("close-session").hidden = !session;
  const link = typed("open-terminal", HTMLAnchorElement);
  link.hidden = plugin !== "shell" || session?.kind !== "";
  link.href = `terminal?${new URLSearchParams({ session_id: name })}`;
  const process = detail.processes.find(({ id }) => id === source);
  setText(byId("output-title"), process ? `Output of ${titleOf(process)}` : "All output");
  patch(processes, detail.processes.map(row));
}

export async function refreshDetail() {
  if (!selected) return;
  const mine = ++latest;
  try {
    /** @type {Detail} */
    const detail = await get(`v1/console/activity/${selected}`);
    if (mine !== latest) return;
    if (!detail.processes.some(({ id }) => id === source)) source = "";
    const id = source || selected;
    const output = await get(`v1/console/output/${id}`);
    if (mine !== latest) return;
    const held = id === drawn && [stdout, stderr].some(isHeld);
    showDetail(detail);
    showOutput(id, held ? null : output);
  } catch (error) {
    if (!isNotFound(error)) throw error;
    if (mine === latest) showGone();
  }
}

/** The last output stays, as the server no longer has it. */
function showGone() {
  if (drawn !== (source || selected)) {
    byId("detail").hidden = true;
    byId("detail-note").hidden = false;
  }
  selected = "";
  setText(byId("detail-about"), "has ended");
  setText(byId("following"), "");
  byId("close-session").hidden = byId("open-terminal").hidden = true;
  patch(processes, []);
}

/** @param {() => Promise<unknown>} action */
async function act(action) {
  setText(byId("detail-error"), "");
  try {
    await action();
    await refreshDetail();
  } catch (error) {
    setText(byId("detail-error"), messageOf(error));
  }
}

onAction(processes, "show", (id) => act(async () => (source = source === id ? "" : id)));
onAction(processes, "kill", (id) => act(() => call("POST", `v1/console/processes/${id}/kill`)));
byId("close-session").addEventListener("click", () => {
  if (confirm(`Close session "${name}" and kill its processes?`)) void act(() => call("DELETE", `v1/console/sessions/${selected}`));
});
