// The browser pane: a live picture of the sandbox's active tab, which a person can take over.
// A page reaches this origin only as a JPEG, and its title, address and dialogs only as text.

import { call, get, ticketed } from "./api.js";
import { forwardInput } from "./browserinput.js";
import { attempt, confirmed } from "./dialogs.js";
import { byId, h, onAction, patch, setText, typed } from "./dom.js";
import { refreshNow } from "./poll.js";

/** @typedef {{id: string, url: string, title: string, is_active: boolean}} Tab */
/** @typedef {{tabs: Tab[], dialog?: {type: string, message: string, default: string}}} State */

const picture = typed("browser-picture", HTMLImageElement);
const keys = typed("browser-keys", HTMLTextAreaElement);
const address = typed("browser-address", HTMLInputElement);
const answer = typed("browser-answer", HTMLInputElement);
const pageSize = { width: 0, height: 0 };

/** @type {WebSocket | undefined} */
let socket;
/** Counts the times that the pane has been left, so that a refresh which was under way connects nothing. */
let departures = 0;
let activeURL = "";

/** @param {object} message */
function send(message) {
  if (socket?.readyState === WebSocket.OPEN) socket.send(JSON.stringify(message));
}

/** @param {object} message */
function command(message) {
  setText(byId("browser-error"), "");
  send(message);
}

/** @param {Tab} tab */
function tabButtons({ id, url, title, is_active: isActive }) {
  const name = url === "about:blank" ? "New tab" : title || url;
  return h("span", { "data-key": id },
    h("button", { name: "select_tab", value: id, class: "clip", title: name, "aria-current": String(isActive) }, name),
    h("button", { name: "close_tab", value: id, "aria-label": `Close ${name}` }, "×"));
}

/** @param {State} state */
function showState({ tabs, dialog }) {
  patch(byId("browser-tabs"), tabs.map(tabButtons));
  activeURL = tabs.find((tab) => tab.is_active)?.url.replace(/^about:blank$/, "") ?? "";
  if (document.activeElement !== address) address.value = activeURL;
  const form = byId("browser-dialog");
  if (dialog && form.hidden) answer.value = dialog.default;
  form.hidden = !dialog;
  answer.hidden = dialog?.type !== "prompt";
  setText(byId("browser-question"), dialog?.type === "beforeunload" ? "Leave this page? It may have unsaved changes." : `The page says: ${dialog?.message ?? ""}`);
}

/** @param {MessageEvent<string>} event */
function receive({ data }) {
  const message = JSON.parse(data);
  if (message.type === "state") showState(message);
  if (message.type === "error") setText(byId("browser-error"), String(message.message));
  if (message.type !== "frame") return;
  Object.assign(pageSize, { width: message.width, height: message.height });
  picture.src = `data:image/jpeg;base64,${message.data}`;
  send({ type: "ack" });
}

export function leaveBrowser() {
  departures++;
  socket?.close();
  socket = undefined;
}

/** Watching starts no browser, and a socket that has closed is opened again here. */
export async function refreshBrowser() {
  if (socket && socket.readyState <= WebSocket.OPEN) return;
  leaveBrowser();
  const mine = departures;
  const { running } = await get("v1/browser/status");
  const url = running && (await ticketed("v1/browser/watch", {}));
  if (mine !== departures) return;
  byId("browser-off").hidden = running;
  byId("browser-on").hidden = !running;
  if (!url) return picture.removeAttribute("src");
  url.protocol = url.protocol.replace("http", "ws");
  socket = new WebSocket(url);
  socket.onmessage = receive;
  socket.onopen = () => setText(byId("browser-error"), "");
  socket.onerror = () => setText(byId("browser-error"), "The live picture is cut off. Trying again…");
}

// A tab that nobody looks at must not keep the sandbox awake.
document.addEventListener("visibilitychange", () => document.hidden && leaveBrowser());

forwardInput(picture, keys, pageSize, send);
onAction(byId("browser-bar"), "travel", (type) => command({ type }));
for (const type of ["select_tab", "close_tab"]) onAction(byId("browser-tabs"), type, (id) => command({ type, id }));

byId("browser-new").onclick = () => {
  command({ type: "new_tab" });
  address.value = "";
  address.focus();
};
address.onfocus = () => address.select();
address.onblur = () => document.hasFocus() && (address.value = activeURL);
byId("browser-bar").onsubmit = (event) => {
  event.preventDefault();
  if (address.value.trim()) command({ type: "navigate", url: address.value });
  keys.focus({ preventScroll: true });
};
byId("browser-dialog").onsubmit = (event) => {
  event.preventDefault();
  command({ type: "dialog", accept: true, text: answer.value });
};
byId("browser-dismiss").onclick = () => command({ type: "dialog", accept: false });

byId("browser-start").onclick = () => attempt("start the browser", async () => {
  const button = byId("browser-start");
  button.ariaDisabled = "true";
  await call("POST", "v1/browser/restart", { mode: "soft" }).finally(() => (button.ariaDisabled = null));
  await refreshNow();
});
byId("browser-close").onclick = async () => {
  if (await confirmed("Close this sandbox's browser?", "Its tabs close, also those that an agent is using.", "Close")) await attempt("close the browser", () => call("POST", "v1/browser/close"));
};
