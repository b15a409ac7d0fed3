// The console page: shows the pane that the address names, and keeps it current.

import { paneName } from "./address.js";
import { ApiError, get, identify, isNotFound, isSignedIn, sandbox, server, signOut } from "./api.js";
import { attempt, confirmed } from "./dialogs.js";
import { badge, byId, h, onAction, patch, setText, typed } from "./dom.js";
import { messageOf, sentence } from "./format.js";
import { describeSandbox, drawHeading, isDefaultMissing } from "./heading.js";
import { countHolds } from "./holds.js";
import { buttonsFor, nameOf, statusOf } from "./lifecycle.js";
import { sandboxPanes, serverPanes } from "./panes.js";
import { keepRefreshing, refreshNow } from "./poll.js";
import { drawSecrets, hasSecrets } from "./secrets.js";

/** @typedef {{version: string, isolation: string, workspace: string, scope: "server" | "sandbox", plugins: import("./plugins.js").Plugin[]}} Server */
/** @typedef {(typeof sandboxPanes | typeof serverPanes)[number]} Pane */

const atRoot = new URL(".", location.href).href === server;

/** @type {import("./api.js").Caller | undefined} */
let caller;
/** @type {Pane | undefined} the pane that has been refreshed since it came into view */
let open;
/** @type {Pane | undefined} the pane whose link has been scrolled into view */
let revealed;

const allowedServerPanes = () => serverPanes.filter((pane) => caller?.kind === "operator" || (caller?.kind === "team" && !pane.forOperator));

/** @param {Pane} [shown] hides all the others */
function showOnly(shown) {
  for (const pane of [...serverPanes, ...sandboxPanes]) byId(`${pane.name}-pane`).hidden = pane !== shown;
  if (shown) byId("unavailable").hidden = true;
  if (open === shown) return;
  open?.leave?.();
  open = undefined;
}

/** @param {(Node | string)[]} why is shown in place of the pane */
function showUnavailable(...why) {
  showOnly();
  patch(byId("unavailable"), why.map((part) => (typeof part === "string" ? h("p", {}, part) : part)));
  byId("unavailable").hidden = false;
}

/** @param {Pane} current */
function showNavigation(current) {
  /** @type {(pane: Pane, page: string) => HTMLElement} */
  const link = (pane, page) => h("a", { href: `${page}#${pane.name}`, ...(pane === current && { "aria-current": "page" }) },
    pane.title, pane.count?.() ? badge(String(pane.count()), "warn") : "");
  patch(byId("server-nav"), allowedServerPanes().map((pane) => link(pane, atRoot ? "" : server)));
  patch(byId("sandbox-links"), sandboxPanes.map((pane) => link(pane, "")));
  byId("sandbox-nav").hidden = false;
  // On a phone each list of links is one row that scrolls.
  if (current !== revealed) document.querySelector("#side [aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  revealed = current;
  byId(`${current.name}-pane`).ariaLabel = current.title;
}

/** @returns {Promise<Server | null>} null while the sandbox does not run, which looking does not change */
async function describe() {
  try {
    return await get("v1/console/server");
  } catch (error) {
    if (error instanceof ApiError && error.status === 409) return null;
    throw error;
  }
}

/** @type {<Subject>(pane: import("./panes.js").Pane<Subject> & Pane, subject: Subject) => Promise<void>} */
async function refreshPane(pane, subject) {
  showOnly(pane);
  const opened = open !== pane;
  open = pane;
  try {
    await pane.refresh(subject, opened);
  } catch (error) {
    if (opened && open === pane) open = undefined;
    throw error;
  }
}

/** @param {import("./lifecycle.js").Sandbox} box */
function showAsleep(box) {
  if (statusOf(box) !== box.status || box.status === "running") return showUnavailable(`This sandbox is ${box.status === statusOf(box) ? "starting" : statusOf(box)}.`);
  const [start] = buttonsFor(box);
  start.className = "primary";
  start.ariaLabel = null;
  start.append(" it");
  const kept = box.status === "paused" ? "Its processes stand still" : "Its files are kept";
  return showUnavailable(`This sandbox is ${box.status}. ${kept}, and its next request wakes it.`, start);
}

/** @type {(pane: (typeof sandboxPanes)[number], isCurrent: () => boolean) => Promise<void>} */
async function refreshSandboxPane(pane, isCurrent) {
  if (await isDefaultMissing()) {
    if (!isCurrent()) return;
    byId("heading").hidden = true;
    showUnavailable("Your team has no default sandbox yet. Its first request that names no sandbox makes one.", h("button", { class: "primary", name: "make-default" }, "Make it now"));
    return;
  }
  const box = await describeSandbox().catch((error) => {
    if (!isNotFound(error)) throw error;
    return messageOf(error);
  });
  if (!isCurrent()) return;
  byId("heading").hidden = typeof box === "string";
  if (typeof box === "string") {
    showUnavailable(sentence(box), h("a", { class: "button", href: `${server}#sandboxes` }, "Show all sandboxes"));
    return;
  }
  drawHeading(box);
  document.title = `${nameOf(box)} · ${pane.title} · Sandhost`;
  const running = box.status === "running" ? await describe() : null;
  if (!isCurrent()) return;
  if (running) {
    /** @param {string} name */
    const has = (name) => running.plugins.some((plugin) => plugin.name === name);
    byId("new-terminal").hidden = !has("shell");
    if (pane.plugin && !has(pane.plugin)) showUnavailable(`The ${pane.plugin} plugin is disabled. Enable it under [plugins.${pane.plugin}] in sandbox.toml.`);
    else await refreshPane(pane, running);
  } else if (pane.refreshStopped) {
    showOnly(pane);
    await pane.refreshStopped();
  } else {
    showAsleep(box);
  }
}

async function signIn() {
  const who = await identify();
  setText(byId("about"), `${who.kind === "team" ? `team ${who.team}` : who.kind} · ${who.version}`);
  byId("sign-out").hidden = !isSignedIn();
  if (who.kind !== "sandbox") typed("home", HTMLAnchorElement).href = `${server}#sandboxes`;
  drawSecrets();
  return who;
}

/** @param {() => boolean} isCurrent */
async function refresh(isCurrent) {
  caller ??= await signIn();
  if (!isCurrent()) return;
  if (caller.kind === "operator" && paneName() !== "holds") countHolds();
  const ofServer = allowedServerPanes().find(({ name }) => name === paneName());
  const ofSandbox = sandboxPanes.find(({ name }) => name === paneName());
  if (ofSandbox) {
    showNavigation(ofSandbox);
    await refreshSandboxPane(ofSandbox, isCurrent);
  } else if (ofServer && atRoot) {
    showNavigation(ofServer);
    byId("heading").hidden = true;
    document.title = `${ofServer.title} · Sandhost`;
    await refreshPane(ofServer, caller);
  } else if (ofServer) {
    location.replace(server + location.hash);
  } else {
    location.replace(`#${(atRoot && allowedServerPanes()[0]?.name) || sandboxPanes[0].name}`);
  }
}

addEventListener("hashchange", () => {
  if (open?.name !== paneName()) {
    showOnly();
    byId("unavailable").hidden = true;
  }
  void refreshNow();
});
onAction(byId("unavailable"), "make-default", () => attempt("make the default sandbox", () => get(`${server}v1/sandboxes/default`).then(refreshNow)));
byId("skip").addEventListener("click", () => byId("main").focus());
byId("sign-out").addEventListener("click", async () => {
  if (!hasSecrets() || (await confirmed("Sign out?", "A new token or key is still shown on this page, and cannot be shown again.", "Sign out"))) signOut();
});
setText(byId("selected"), sandbox);
keepRefreshing(async (isCurrent) => {
  const problem = await refresh(isCurrent).then(() => "", (error) => `${sentence(messageOf(error))} Trying again.`);
  if (isCurrent()) setText(byId("offline"), problem);
});
