// The code pane: runs a cell through /v1/code, and shows its outputs as they come.

import { ApiError, call, get, isNotFound, request, sandbox, server, storageKey, whoAmI } from "./api.js";
import { attempt } from "./dialogs.js";
import { badge, byId, h, patch, typed } from "./dom.js";
import { indentWithTab } from "./editor.js";
import { duration, messageOf } from "./format.js";
import { Outputs } from "./outputs.js";

/** @typedef {{language: string, runtime_version: string | null, details: {available?: boolean, problem?: string, sessions?: string}}} Language */
/** @typedef {{path: string, id: string}} Session */

const form = typed("code-form", HTMLFormElement);
const language = typed("language", HTMLSelectElement);
const source = typed("source", HTMLTextAreaElement);
const sessionField = typed("code-session", HTMLInputElement);
const timeout = typed("code-timeout", HTMLInputElement);
const button = byId("run");
const state = byId("run-state");

/** @type {Language[]} */
let languages = [];
/**
 * The cell that this page has sent. It has started once the server begins its reply.
 * @type {{code: string, session?: Session, connection: AbortController, behindAnother: boolean, started?: boolean, stopped?: boolean} | undefined}
 */
let running;
/** The session runs a cell that this page has not sent, as after a reload. */
let runsAnother = false;

/** @type {(text: string, tone?: string) => void} */
const showState = (text, tone) => patch(state, [badge(text, tone)]);

const draftKey = storageKey(`code ${sandbox}`);
/** @type {{language?: string, source?: string, session?: string, timeout?: string}} */
const draft = JSON.parse(sessionStorage.getItem(draftKey) ?? "{}");
source.value = draft.source ?? "";
sessionField.value = draft.session ?? "";
timeout.value = draft.timeout ?? timeout.value;

function saveDraft() {
  Object.assign(draft, { language: language.value || draft.language, source: source.value, session: sessionField.value, timeout: timeout.value });
  try {
    sessionStorage.setItem(draftKey, JSON.stringify(draft));
  } catch {
    showState("too long to be kept through a reload", "bad");
  }
}

const sessionsPath = () => languages.find((each) => each.language === language.value)?.details.sessions?.slice(1);

/** Unless the user names one, each language that can keep variables has a session of its own. */
const sessionId = () => sessionField.value.trim() || (sessionsPath() ? `console-${language.value}` : "");

/** Returns the session that the form names, if it can be interrupted. */
function chosenSession() {
  const path = sessionsPath();
  return path ? { path, id: sessionId() } : undefined;
}

function describeSession() {
  sessionField.placeholder = sessionsPath() ? `console-${language.value}` : "Session (optional)";
}

/** @param {string} id of a session */
async function isBusy(id) {
  /** @type {{entries: import("./activity.js").Entry[]}} */
  const { entries } = await get("v1/console/activity");
  return entries.some((entry) => entry.session?.name === id && entry.busy && !entry.running?.background);
}

/** @param {string} code only an operator can know whether it is held */
async function isHeld(code) {
  if (whoAmI().kind !== "operator") return false;
  /** @type {{holds: import("./holds.js").Hold[]}} */
  const { holds } = await get(`${server}v1/holds`);
  return holds.some(({ texts }) => texts?.some(({ text }) => text === code));
}

/** Shows what a cell waits for, or that the session runs one from before. */
async function followSession() {
  const [mine, id] = [running, sessionId()];
  if (mine?.started) return;
  const [busy, held] = await Promise.all([id !== "" && isBusy(id), mine && isHeld(mine.code)]);
  if (running !== mine || running?.started) return;
  if (held) showState("waiting for approval");
  else if (mine) showState(mine.behindAnother && busy ? "waiting for an earlier cell" : busy || !id ? "running" : "waiting to start");
  else if (busy !== runsAnother) showState(busy ? "an earlier cell is running" : "the earlier cell has ended");
  runsAnother = busy && !mine;
}

/** @type {(server: unknown, opened: boolean) => Promise<void>} */
export async function refreshCode(_, opened) {
  if (opened || !languages.length) await listLanguages();
  await followSession();
}

async function listLanguages() {
  ({ languages } = await get("v1/code/info"));
  const chosen = language.value || draft.language || "python";
  patch(language, languages.map(({ language: name, runtime_version: version, details }) =>
    h("option", { value: name, "data-key": name, title: details.problem ?? "" }, `${name} ${details.available === false ? "(unavailable)" : version ?? ""}`)));
  if (languages.some((each) => each.language === chosen)) language.value = chosen;
  describeSession();
}

/**
 * Yields the server-sent events of a response. Sandhost gives each one line of data.
 * @param {Response} response
 * @returns {AsyncGenerator<[string, any]>}
 */
async function* eventsOf(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let [name, unfinished] = ["", ""];
  for (let read; (read = await reader?.read()) && !read.done;) {
    const lines = read.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("event: ")) name = line.slice("event: ".length);
      else if (line.startsWith("data: ")) yield [name, JSON.parse(line.slice("data: ".length))];
    }
  }
}

/** @type {(outputs: Outputs, signal: AbortSignal, onStart: () => void) => Promise<{data: any, hint: string | null}>} */
async function execute(outputs, signal, onStart) {
  const body = JSON.stringify({ language: language.value || "python", code: source.value, session_id: sessionId() || null, timeout: timeout.valueAsNumber });
  const response = await request("v1/code/execute", { method: "POST", body, signal, headers: { Accept: "text/event-stream" } });
  onStart();
  for await (const [name, data] of eventsOf(response)) {
    if (name === "output") outputs.add(data);
    else if (name === "result") return data;
    else if (name === "error") throw new ApiError(500, data.message);
  }
  throw new Error("The connection was lost before the code ended.");
}

async function run() {
  const began = performance.now();
  const outputs = new Outputs(byId("result"));
  running = { code: source.value, session: chosenSession(), connection: new AbortController(), behindAnother: runsAnother };
  const mine = running;
  const { signal } = mine.connection;
  showState(runsAnother ? "waiting for an earlier cell" : "running");
  runsAnother = false;
  try {
    const { data, hint } = await execute(outputs, signal, () => {
      mine.started = true;
      showState("running");
    });
    outputs.finish(data, hint);
    const status = mine.stopped && data.status !== "ok" ? "stopped" : data.status;
    showState(`${status} · ${duration(performance.now() - began)}`, status === "ok" ? "good" : "bad");
  } catch (error) {
    outputs.fail(signal.aborted ? "Stopped." : messageOf(error));
    showState(signal.aborted ? "stopped" : "failed", "bad");
  }
  running = undefined;
}

/**
 * Returns whether the session was running code.
 * @param {Session} session
 */
const interrupt = ({ path, id }) => call("POST", `${path}/${encodeURIComponent(id)}/interrupt`).then(
  ({ data }) => data?.interrupted !== false,
  (error) => (isNotFound(error) ? false : Promise.reject(error)));

/** Interrupts a cell that this page has not sent, as after a reload. */
async function stopAnother() {
  const session = chosenSession();
  const stopped = session && (await isBusy(session.id)) && (await interrupt(session));
  runsAnother = false;
  showState(stopped ? "stopped" : "nothing is running");
}

/** Interrupts the session, which keeps its variables. */
async function stop() {
  const mine = running;
  if (!mine) return stopAnother();
  const { session, connection } = mine;
  mine.stopped = mine.started || !mine.behindAnother;
  while (running === mine) {
    // Leaving kills code that has no session, and withdraws a request that is held.
    if (!session || (!mine.started && !(await isBusy(session.id)) && !mine.started)) return connection.abort();
    if (running !== mine || (await interrupt(session))) return;
    await new Promise((resolve) => setTimeout(resolve, 250)); // a kernel that is still starting has nothing to interrupt yet
  }
}

indentWithTab(source);
form.addEventListener("input", () => {
  saveDraft();
  describeSession();
});
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  // A disabled button would lose the focus.
  if (button.ariaDisabled) return;
  button.ariaDisabled = "true";
  if (!languages.length) await attempt("list the languages", listLanguages);
  await run();
  button.ariaDisabled = null;
});
form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey || event.shiftKey && event.target === source)) return;
  event.preventDefault();
  form.requestSubmit();
});
byId("stop-code").addEventListener("click", () => attempt("stop the code", stop));
