// The options that point @vercel/sandbox at Sandhost. Spread them into each
// static call: Sandbox.create, Sandbox.get, Sandbox.list, Snapshot.get and so on.
const base = process.env.SANDBOX_BASE_URL ?? "http://127.0.0.1:8080";

export const sandhost = {
  token: process.env.AUTH_TOKEN || "none",
  teamId: "local",
  projectId: "local",
  /** @type {typeof fetch} */
  fetch: (url, init) => {
    const { pathname, search } = new URL(String(url));
    return fetch(base + pathname + search, init);
  },
};
