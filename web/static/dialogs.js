// Questions to the user, and the reports of actions that fail.

import { byId, h, setText } from "./dom.js";
import { messageOf } from "./format.js";

const maxProblems = 4;

// The second click of a double click would repeat an action, or land on whatever has taken the button's place.
addEventListener("click", (event) => {
  const button = event.target instanceof Element && event.target.closest("button");
  if (!button || (button.ariaDisabled !== "true" && (event.detail < 2 || "repeats" in button.dataset))) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

// So would a key that is held down.
addEventListener("keydown", (event) => {
  const presses = event.target instanceof HTMLButtonElement || event.target instanceof HTMLInputElement;
  if (event.repeat && event.key === "Enter" && presses) event.preventDefault();
}, { capture: true });

/**
 * @typedef {object} Question
 * @property {string} title names the object, as in "Delete the sandbox dev?"
 * @property {(Node | string)[]} body a string is a paragraph
 * @property {string} action the text of the button that agrees
 * @property {boolean} [danger] the action destroys something, so the focus starts on Cancel
 * @property {(values: Record<string, string>) => Promise<unknown>} [submit] gets the fields that are not empty. The dialog stays until it succeeds
 */

/**
 * Opens a dialog, and returns whether the user has agreed.
 * @param {Question} question
 * @returns {Promise<boolean>}
 */
export function ask({ title, body, action, danger = false, submit }) {
  const error = h("p", { class: "notice bad", role: "alert" });
  const cancel = h("button", { type: "button" }, "Cancel");
  const agree = h("button", { class: danger ? "danger" : "primary" }, action);
  const form = h("form", {}, h("h2", {}, title), ...body.filter(Boolean).map((part) => (typeof part === "string" ? h("p", {}, part) : part)), error, h("div", { class: "buttons" }, cancel, agree));
  const dialog = h("dialog", { class: "question", "aria-label": title }, form);
  (form.querySelector("input, select") ?? (danger ? cancel : agree)).setAttribute("autofocus", "");
  cancel.onclick = () => dialog.close();
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (agree.ariaDisabled || !dialog.open) return;
    agree.ariaDisabled = "true";
    cancel.textContent = "Hide"; // a request that has been sent cannot be taken back
    setText(error, "");
    try {
      await submit?.(Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value).trim()]).filter(([, value]) => value)));
      dialog.close("agreed");
    } catch (cause) {
      if (dialog.open) setText(error, messageOf(cause));
      else showProblem(`${title.replace(/\?$/, "")} failed: ${messageOf(cause)}`);
      agree.ariaDisabled = null;
      cancel.textContent = "Cancel";
    }
  };
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "agreed");
    };
  });
}

/**
 * Asks before something is destroyed or stopped.
 * @param {string} title names the object
 * @param {Node | string} consequence
 * @param {string} action the text of the button that agrees
 */
export const confirmed = (title, consequence, action) => ask({ title, body: [consequence], action, danger: true });

/** @type {(label: string, control: HTMLElement, help?: string) => HTMLElement} */
export function field(label, control, help) {
  control.id ||= `field-${control.getAttribute("name")}`;
  if (help) control.setAttribute("aria-describedby", `${control.id}-help`);
  return h("div", { class: "field" }, h("label", { for: control.id }, label), control, help ? h("p", { id: `${control.id}-help`, class: "muted" }, help) : "");
}

/** @type {(name: string, placeholder: string, attributes?: Record<string, string>) => HTMLInputElement} */
export const textInput = (name, placeholder, attributes = {}) => h("input", { name, placeholder, spellcheck: "false", autocomplete: "off", autocapitalize: "off", ...attributes });

/** @type {(tone: string, parts: (Node | string)[]) => HTMLElement} */
function showNotice(tone, parts) {
  const list = byId("problems");
  const dismiss = h("button", {}, "Dismiss");
  const notice = h("div", { class: `notice ${tone}` }, h("p", { class: "grow" }, ...parts), dismiss);
  dismiss.onclick = () => notice.remove();
  const others = [...list.children].filter((each) => each.textContent !== notice.textContent);
  list.replaceChildren(...others.slice(1 - maxProblems), notice);
  return notice;
}

/**
 * Shows an error until it is dismissed, and returns its element.
 * @param {string} text
 */
export const showProblem = (text) => showNotice("bad", [text]);

/**
 * Says that something has been done whose result the view does not show, for 15 s or until the user moves on.
 * @param {(Node | string)[]} parts
 */
export function showDone(...parts) {
  const notice = showNotice("done", parts);
  addEventListener("hashchange", () => notice.remove(), { once: true });
  setTimeout(() => notice.matches(":hover, :focus-within") || notice.remove(), 15_000);
}

/** @type {Set<string>} */
const underWay = new Set();

/**
 * Does something that the user has asked for, unless the same is under way. A failure is shown as "Could not WHAT: CAUSE".
 * @param {string} what such as "stop the service web"
 * @param {() => Promise<unknown>} work
 * @returns {Promise<boolean>} whether it was done
 */
export async function attempt(what, work) {
  if (underWay.has(what)) return false;
  underWay.add(what);
  try {
    await work();
    return true;
  } catch (error) {
    showProblem(`Could not ${what}: ${messageOf(error)}`);
    return false;
  } finally {
    underWay.delete(what);
  }
}
