// Requests to the server. Paths are relative, so a proxy may add a prefix.

import { byId, typed } from "./dom.js";
import { messageOf } from "./format.js";

const base = new URL(".", location.href).pathname;
const named = /^(.*\/)sandboxes\/([\w.-]+)\/$/.exec(base);

/** The address below which the routes about the whole server are. */
export const server = `${location.origin}${named?.[1] ?? base}`;

/** The id or name of the sandbox that this page is about. */
export const sandbox = named?.[2] ?? "default";

/**
 * Returns the base URL of a sandbox, as this browser reaches it.
 * @param {string} id
 */
export const baseOf = (id) => (id === "default" ? server : `${server}sandboxes/${encodeURIComponent(id)}/`);

/**
 * Returns the key under which this tab keeps something until it signs out. Servers behind one proxy share an origin, but no key.
 * @param {string} name
 */
export const storageKey = (name) => `sandhost ${server} ${name}`;

const tokenKey = storageKey("token");
const currentToken = () => sessionStorage.getItem(tokenKey);

export const isSignedIn = () => currentToken() !== null;

// A terminal that the console has opened has a copy of its token.
const signOuts = new BroadcastChannel(storageKey("sign-out"));
signOuts.onmessage = forgetAll;

function forgetAll() {
  for (const key of Object.keys(sessionStorage)) if (key.startsWith(storageKey(""))) sessionStorage.removeItem(key);
  location.reload();
}

/** Signs out every tab that shows this server. */
export function signOut() {
  signOuts.postMessage(null);
  forgetAll();
}

// Back must not bring up a page as it was before signing out.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export const isNotFound = (error) => error instanceof ApiError && error.status === 404;

/** @type {Promise<void> | undefined} */
let asking;
/** @type {Caller | undefined} */
let identified;

/**
 * Asks for the token once, however many requests wait for it.
 * @param {string} complaint
 */
function askForToken(complaint) {
  asking ??= new Promise((resolve) => {
    const dialog = typed("login", HTMLDialogElement);
    const field = typed("token", HTMLInputElement);
    byId("login-error").textContent = complaint;
    // Nothing works without a token, so Escape does not dismiss the dialog.
    dialog.onclose = () => asking && !dialog.open && dialog.showModal();
    byId("login-form").onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem(tokenKey, field.value.trim());
      // The new token may be another caller's, with other views.
      if (identified) return location.reload();
      field.value = "";
      asking = undefined;
      dialog.close();
      resolve();
    };
    dialog.showModal();
  });
  return asking;
}

/**
 * A browser tells a page no more of a failed connection than a TypeError such as "Failed to fetch".
 * @param {unknown} error
 */
function whyUnreachable(error) {
  if (error instanceof DOMException && error.name === "TimeoutError") return "it did not answer in time";
  if (error instanceof TypeError) return navigator.onLine ? "the connection was refused or lost" : "this browser is offline";
  return messageOf(error);
}

/**
 * Returns a successful response. On a 401 it asks for the token and tries again.
 * @param {string} path
 * @param {RequestInit & {headers?: Record<string, string>}} init
 * @param {number} [patience] milliseconds that each try may take
 */
export async function request(path, init = {}, patience) {
  for (;;) {
    const token = currentToken();
    const response = await fetch(path, {
      cache: "no-store",
      signal: patience ? AbortSignal.timeout(patience) : null,
      ...init,
      headers: { ...(token && { Authorization: `Bearer ${token}` }), ...init.headers },
    }).catch((error) => {
      throw new ApiError(0, `Cannot reach the server: ${whyUnreachable(error)}`);
    });
    if (response.ok) return response;
    const reply = await response.json().catch(() => null);
    const message = String(reply?.message ?? `The server answered ${response.status} ${response.statusText}`);
    // Behind a proxy that rewrites Host, a request with no valid token gets a 403 that says so.
    if (response.status !== 401 && !(response.status === 403 && message.includes("needs a token"))) throw new ApiError(response.status, message);
    if (token === currentToken()) await askForToken(token || response.status === 403 ? `Refused: ${message.split("; send")[0]}` : "");
  }
}

/**
 * Returns the reply's envelope, or throws its message.
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @param {Record<string, string>} [headers]
 * @returns {Promise<{data: any, hint: string | null}>}
 */
export async function call(method, path, body, headers) {
  const init = { method, headers, body: body instanceof FormData ? body : JSON.stringify(body) };
  // A poll that hangs would freeze the view and say nothing.
  const response = await request(path, init, method === "GET" ? 30_000 : undefined);
  const reply = await response.json();
  // A failed cell has outputs to show; a failed file operation has only its message.
  if (reply.success === false && !reply.data?.outputs) throw new ApiError(response.status, reply.data?.message ?? reply.message);
  return reply;
}

/** @param {string} path */
export const get = async (path) => (await call("GET", path)).data;

/**
 * Returns an address that works once without a header, for a WebSocket or a download.
 * @param {string} path
 * @param {Record<string, string>} query
 */
export async function ticketed(path, query) {
  const { ticket } = await (await request("tickets", { method: "POST" }, 30_000)).json();
  return new URL(`${path}?${new URLSearchParams({ ...query, ticket })}`, location.href);
}

/**
 * @typedef {object} Caller
 * @property {"operator" | "team" | "sandbox"} kind
 * @property {string} [team]
 * @property {string} [sandbox] the id of the one sandbox that its token is good for
 * @property {string} version the server's
 * @property {number} [replicas] how many a cluster has
 */

/**
 * Signs in if that is needed, and returns who the user is. A sandbox's token leads from the server's page to that sandbox's.
 * @returns {Promise<Caller>}
 */
export async function identify() {
  for (;;) {
    /** @type {Caller} */
    const caller = await get(`${server}v1/console/caller`);
    const ownPage = caller.sandbox && caller.sandbox !== sandbox ? baseOf(caller.sandbox) : "";
    if (ownPage && !named) {
      location.replace(ownPage + location.href.slice(server.length));
      await new Promise(() => {});
    }
    if (!ownPage || (await mayUse(sandbox))) {
      identified = caller;
      return caller;
    }
    typed("login-own", HTMLAnchorElement).href = ownPage;
    byId("login-own").hidden = false;
    await askForToken(`That token is good only for the sandbox ${caller.sandbox}, and not for ${sandbox}.`);
    byId("login-own").hidden = true;
  }
}

/** Returns what {@link identify} has found. */
export function whoAmI() {
  if (!identified) throw new Error("nobody has signed in yet");
  return identified;
}

/** @param {string} name */
async function mayUse(name) {
  try {
    return Boolean(await get(`${server}v1/sandboxes/${name}`));
  } catch (error) {
    if (error instanceof ApiError && error.status === 403) return false;
    throw error;
  }
}
