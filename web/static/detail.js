// The selected session or command: what runs in it, its output, and ending them.

import { drawOutput, isHeld } from "./activity-output.js";
import { linkWith, param, setParams } from "./address.js";
import { call, get, isNotFound } from "./api.js";
import { attempt, confirmed } from "./dialogs.js";
import { badge, byId, h, onAction, patch, setText, typed } from "./dom.js";
import { ago, elapsed } from "./format.js";
import { refreshNow } from "./poll.js";

/**
 * @typedef {{id: number, command: string, foreground: boolean, elapsed_ms?: number}} Job
 * @typedef {{id: string, command: string, kind: string, interruptible: boolean, interrupt_path?: string, started_at: number}} Work
 * @typedef {object} Process
 * @property {string} id
 * @property {string} command
 * @property {boolean} running
 * @property {boolean} terminal
 * @property {boolean} resident
 * @property {number | null} exit_code
 * @property {boolean} killed
 * @property {boolean} timed_out
 * @property {number} started_at
 * @property {Job[]} [jobs]
 * @typedef {import("./activity.js").Entry & {activities: Work[], processes: Process[], now: number}} Detail
 */

/**
 * One line of the list, for a piece of work, a job or a process.
 * @typedef {object} Item
 * @property {string} key
 * @property {string} source whose output it shows, or empty for the whole entry's
 * @property {string} title
 * @property {[string, string]} state the badge's text and tone
 * @property {(string | false | undefined)[]} facts
 * @property {{verb: string, path: string, consequence: string, whileExists?: string}} [stop] it posts to path, unless a GET of whileExists finds nothing
 */

const list = byId("processes");
const stdout = byId("stdout");
const stderr = byId("stderr");

/** @type {Detail | undefined} */
let shown;
/** @type {Item[]} */
let items = [];
/** Whose output is on the page. */
let drawn = "";
/** Counts refreshes, so that a slow reply cannot overwrite a later one. */
let latest = 0;

/** @type {(work: Work, now: number) => Item} */
function workItem({ id, command, kind, interruptible, interrupt_path: pluginPath, started_at: started }, now) {
  const path = interruptible ? `v1/console/activity/${id}/interrupt` : pluginPath?.slice(1);
  // A plugin's route interrupts whatever the session runs, which may be a later cell by the time the user has agreed.
  const whileExists = pluginPath && `v1/console/output/${id}`;
  return {
    key: id, source: id, title: command, state: ["running", "good"], facts: [kind, `for ${elapsed(now - started)}`],
    stop: path ? { verb: "Interrupt", path, whileExists, consequence: "It is stopped as by Ctrl-C. Its session and variables stay." } : undefined,
  };
}

/** @type {(process: Process, job: Job) => Item} */
const jobItem = (process, { id, command, foreground, elapsed_ms: ran }) => ({
  key: `${process.id} ${id}`, source: "", title: command || "A job", state: ["running", "good"],
  facts: [foreground ? "process in the foreground" : process.running && !process.terminal ? "child process" : "in the background", ran !== undefined && `for ${elapsed(ran)}`],
  stop: { verb: "Kill", path: `v1/console/processes/${process.id}/jobs/${id}/kill`, consequence: "It ends, with all that it has started. Its session stays." },
});

/** @type {(process: Process, now: number) => Item[]} */
function processItems(process, now) {
  const { id, running, resident, exit_code: code, jobs = [] } = process;
  const title = process.command || (process.terminal ? "Shell" : resident ? "Interpreter" : "Process");
  const ending = process.timed_out ? "timed out" : process.killed ? "killed" : `exit ${code}`;
  const item = { key: id, source: id, title };
  const consequence = resident ? "It ends, with all that it has started. Its variables are lost." : "It ends, with all that it has started.";
  const stop = { verb: "Kill", path: `v1/console/processes/${id}/kill`, consequence };
  const jobItems = jobs.toSorted((a, b) => Number(b.foreground) - Number(a.foreground)).map((job) => jobItem(process, job));
  const age = elapsed(now - process.started_at);
  if (running && resident) return [...jobItems, { ...item, state: ["alive", ""], facts: [process.terminal ? "shell" : "interpreter", `started ${age} ago`], stop }];
  if (running) return [...jobItems, { ...item, state: ["running", "good"], facts: [`for ${age}`], stop }];
  if (!jobs.length) return [{ ...item, state: [ending, code === 0 ? "" : "bad"], facts: [] }];
  const left = jobs.length === 1 && jobs[0].command;
  return [{ ...item, state: ["running", "good"], facts: ["in the background", `for ${age}`, left && `as ${left}`], stop }, ...(jobs.length > 1 ? jobItems : [])];
}

/** @type {(item: Item, source: string) => HTMLElement} */
function row({ key, source, title, state, facts, stop }, chosen) {
  const current = source !== "" && source === chosen;
  const about = facts.filter(Boolean).join(" · ");
  return h("li", { "data-key": key },
    h("button", { class: "row", name: "show", value: current ? "" : source, "aria-current": String(current) },
      badge(...state),
      h("span", { class: "lines grow" }, h("code", { class: state[1] === "good" || current ? "work-text" : "work-text brief" }, title), about ? h("span", { class: "muted work-about" }, about) : "")),
    stop ? h("button", { class: "danger", name: "stop", value: key, "aria-label": `${stop.verb} ${firstLine(title)}` }, stop.verb) : "");
}

/** @param {string} text */
function firstLine(text) {
  const line = text.trim().split("\n", 1)[0].slice(0, 60);
  return line === text.trim() ? line : `${line}…`;
}

/** @type {(detail: Detail, source: string) => void} */
function showDetail(detail, source) {
  const { session, plugin } = detail;
  shown = detail;
  byId("detail").hidden = false;
  byId("detail-note").hidden = true;
  setText(byId("detail-name"), session?.name ?? "No session");
  setText(byId("detail-about"), session ? `${plugin} · started ${ago(session.created_at)}` : plugin);
  byId("close-session").hidden = !session;
  const link = typed("open-terminal", HTMLAnchorElement);
  link.hidden = plugin !== "shell" || session?.kind !== "";
  link.href = `terminal?${new URLSearchParams({ session_id: session?.name ?? "" })}`;
  const chosen = source && items.find((item) => item.source === source);
  patch(byId("output-title"), chosen ? [h("span", {}, "Output of the selected line · "), h("a", { href: linkWith({ output: "" }) }, "Show all")] : [h("span", {}, "All output")]);
  patch(list, items.map((item) => row(item, source)));
}

export async function refreshDetail() {
  const mine = ++latest;
  const entry = param("entry");
  if (!entry) return showNote("Select a session to follow its output.");
  try {
    /** @type {Detail} */
    const detail = await get(`v1/console/activity/${encodeURIComponent(entry)}`);
    const fresh = [...detail.activities.map((work) => workItem(work, detail.now)), ...detail.processes.flatMap((process) => processItems(process, detail.now))];
    const source = fresh.some((item) => item.source === param("output")) ? param("output") : "";
    const id = source || entry;
    /** @type {import("./activity-output.js").Output | undefined} */
    const output = await get(`v1/console/output/${id}`).catch((error) => {
      if (!source || !isNotFound(error)) throw error; // or else that line has just ended
    });
    if (mine !== latest) return;
    const held = id === drawn && [stdout, stderr].some(isHeld);
    items = fresh;
    showDetail(detail, source);
    setText(byId("following"), held ? "Paused while you scroll or select" : "Following");
    if (held || !output) return;
    drawn = id;
    drawOutput(stdout, stderr, output);
  } catch (error) {
    if (!isNotFound(error)) throw error;
    if (mine === latest) showGone(entry);
  }
}

/** @param {string} text */
function showNote(text) {
  shown = undefined;
  setText(byId("detail-note"), text);
  byId("detail").hidden = true;
  byId("detail-note").hidden = false;
}

/**
 * Output that is on the page stays there.
 * @param {string} entry
 */
function showGone(entry) {
  if (shown?.id !== entry) return showNote("That session or command has ended. Its results are in the timeline.");
  setText(byId("detail-about"), "has ended; its results are in the timeline");
  setText(byId("following"), "");
  byId("close-session").hidden = byId("open-terminal").hidden = true;
  patch(list, []);
}

/**
 * Ends something. That it has just ended by itself is no failure.
 * @type {(what: string, request: () => Promise<unknown>) => Promise<void>}
 */
async function end(what, request) {
  await attempt(what, () => request().catch((error) => {
    if (!isNotFound(error)) throw error;
  }));
  await refreshNow();
}

onAction(list, "show", (source) => setParams({ output: source }, { replace: true }));
onAction(list, "stop", async (key) => {
  const { title = "", stop } = items.find((item) => item.key === key) ?? {};
  if (!stop) return;
  const name = `“${firstLine(title)}”`;
  if (!(await confirmed(`${stop.verb} ${name}?`, stop.consequence, stop.verb))) return;
  await end(`${stop.verb.toLowerCase()} ${name}`, async () => {
    if (stop.whileExists) await get(stop.whileExists);
    await call("POST", stop.path);
  });
});
byId("close-session").addEventListener("click", async () => {
  if (!shown?.session) return;
  const { id, session: { name } } = shown;
  if (await confirmed(`Close the session "${name}"?`, "Its processes are killed, and its variables are lost.", "Close")) await end(`close the session "${name}"`, () => call("DELETE", `v1/console/sessions/${id}`));
});
