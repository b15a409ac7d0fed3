// The code pane: runs a cell through /v1/code, and shows its outputs as they come.

import { ApiError, call, get, isNotFound, request, sandbox, storageKey } from "./api.js";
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
/** @type {{session?: Session, connection: AbortController} | undefined} */
let running;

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
    state.replaceChildren(badge("too long to be kept through a reload", "bad"));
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
  sessionField.placeholder = sessionsPath() ? `Session: console-${language.value}` : "Session (optional)";
}

/** @type {(server: unknown, opened: boolean) => Promise<void>} */
export async function refreshCode(_, opened) {
  if (!opened && languages.length) return;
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

/** @type {(outputs: Outputs, signal: AbortSignal) => Promise<{data: any, hint: string | null}>} */
async function execute(outputs, signal) {
  const body = JSON.stringify({ language: language.value || "python", code: source.value, session_id: sessionId() || null, timeout: timeout.valueAsNumber });
  const response = await request("v1/code/execute", { method: "POST", body, signal, headers: { Accept: "text/event-stream" } });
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
  const { signal } = (running = { session: chosenSession(), connection: new AbortController() }).connection;
  state.replaceChildren(badge("running"));
  try {
    const { data, hint } = await execute(outputs, signal);
    outputs.finish(data, hint);
    state.replaceChildren(badge(`${data.status} · ${duration(performance.now() - began)}`, data.status === "ok" ? "good" : "bad"));
  } catch (error) {
    outputs.fail(signal.aborted ? "Stopped." : messageOf(error));
    state.replaceChildren(badge(signal.aborted ? "stopped" : "failed", "bad"));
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

/** Interrupts the session, which keeps its variables. That works after a reload too. */
async function stop() {
  const mine = running;
  const session = mine ? mine.session : chosenSession();
  // Code that has no session is killed when its client leaves.
  if (!session) mine?.connection.abort();
  else if (!mine) state.replaceChildren(badge((await interrupt(session)) ? "stopped" : "nothing is running"));
  // A kernel that is still starting has nothing to interrupt yet.
  else while (running === mine && !(await interrupt(session))) await new Promise((resolve) => setTimeout(resolve, 250));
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
  if (!languages.length) await attempt("list the languages", () => refreshCode(null, true));
  await run();
  button.ariaDisabled = null;
});
form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey || event.shiftKey && event.target === source)) return;
  event.preventDefault();
  form.requestSubmit();
});
byId("stop-code").addEventListener("click", () => attempt("stop the code", stop));
