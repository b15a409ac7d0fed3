// Requests to the server. Paths are relative, so a proxy may add a prefix.

import { byId, typed } from "./dom.js";
import { messageOf } from "./format.js";

const base = new URL(".", location.href).pathname;
const named = /^(.*\/)sandboxes\/([\w.-]+)\/$/.exec(base);

/** The address below which the routes about the whole server are. */
export const server = `${location.origin}${named?.[1] ?? base}`;

/** The id or name of the sandbox that this page is about. */
export const sandbox = named?.[2] ?? "default";

// Servers behind one proxy share an origin, but not a token. A server's token is good for its sandboxes too.
const tokenKey = `sandhost-token ${location.origin}${base}`;
const currentToken = () => sessionStorage.getItem(tokenKey) ?? sessionStorage.getItem(`sandhost-token ${server}`);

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
 * Returns a successful response. On a 401 it asks for the token and tries again.
 * @param {string} path
 * @param {RequestInit} init
 * @param {number} [patience] milliseconds that each try may take
 */
export async function request(path, init = {}, patience) {
  for (;;) {
    const token = currentToken();
    const response = await fetch(path, {
      cache: "no-store",
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      signal: patience ? AbortSignal.timeout(patience) : null,
      ...init,
    }).catch((error) => {
      throw new ApiError(0, `Cannot reach the server: ${messageOf(error)}`);
    });
    if (response.ok) return response;
    const reply = await response.json().catch(() => null);
    const message = String(reply?.message ?? `The server answered ${response.status} ${response.statusText}`);
    // Behind a proxy that rewrites Host, a request with no valid token gets a 403 that says so.
    if (response.status !== 401 && !(response.status === 403 && message.includes("needs a token"))) throw new ApiError(response.status, message);
    if (token === currentToken()) {
      await askForToken(token || response.status === 403 ? `Refused: ${message.split("; send")[0]}` : "");
    }
  }
}

/**
 * Returns the reply's envelope, or throws its message.
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<{data: any, hint: string | null}>}
 */
export async function call(method, path, body) {
  const init = { method, body: body instanceof FormData ? body : JSON.stringify(body) };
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
