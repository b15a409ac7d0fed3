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

/**
 * Takes the place of sandbox.domain(port), which can only name Vercel's own domain.
 * @param {{name: string}} sandbox
 * @param {number} port
 * @returns {Promise<string>} a URL that ends in a slash
 */
export async function portURL(sandbox, port) {
  const response = await fetch(`${base}/sandboxes/${encodeURIComponent(sandbox.name)}/v1/ports/${port}`, {
    headers: { Authorization: `Bearer ${sandhost.token}` },
  });
  const { message, data } = /** @type {{message: string, data: {url: string}}} */ (await response.json());
  if (!response.ok) throw new Error(message);
  return data.url;
}
