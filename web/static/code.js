// The code pane: runs a cell through /v1/code.

import { call, get } from "./api.js";
import { badge, byId, h, patch, typed } from "./dom.js";
import { duration, messageOf } from "./format.js";
import { renderResult } from "./outputs.js";

/** @typedef {{language: string, runtime_version: string | null, details: {available?: boolean, problem?: string}}} Language */

const form = typed("code-form", HTMLFormElement);
const language = typed("language", HTMLSelectElement);
const button = byId("run");

/** @type {(server: unknown, opened: boolean) => Promise<void>} */
export async function refreshCode(_, opened) {
  if (!opened) return;
  /** @type {{languages: Language[]}} */
  const { languages } = await get("v1/code/info");
  const chosen = language.value || "python";
  patch(language, languages.map(({ language: name, runtime_version: version, details }) =>
    h("option", { value: name, "data-key": name, title: details.problem ?? "" }, `${name} ${details.available === false ? "(unavailable)" : version ?? ""}`)));
  if (languages.some((each) => each.language === chosen)) language.value = chosen;
}

async function run() {
  const state = byId("run-state");
  const began = performance.now();
  state.replaceChildren(badge("running"));
  try {
    const { data, hint } = await call("POST", "v1/code/execute", {
      language: language.value,
      code: typed("source", HTMLTextAreaElement).value,
      session_id: typed("code-session", HTMLInputElement).value.trim() || null,
      timeout: typed("code-timeout", HTMLInputElement).valueAsNumber,
    });
    byId("result").replaceChildren(hint ? h("p", { class: "notice" }, hint) : "", ...renderResult(data));
    state.replaceChildren(badge(`${data.status} · ${duration(performance.now() - began)}`, data.status === "ok" ? "good" : "bad"));
  } catch (error) {
    byId("result").replaceChildren(h("p", { class: "notice bad" }, messageOf(error)));
    state.replaceChildren(badge("failed", "bad"));
  }
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  // A disabled button would lose the focus.
  if (button.ariaDisabled) return;
  button.ariaDisabled = "true";
  await run();
  button.ariaDisabled = null;
});
form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  form.requestSubmit();
});
