// Extra headers, routes and blocked URLs, and the log of requests.
"use strict";

const { EventEmitter } = require("node:events");
const { validateHeaderName, validateHeaderValue } = require("node:http");
const { Failure, invalid } = require("./failure.cjs");
const { saveJSON } = require("./files.cjs");
const { toHAR } = require("./har.cjs");
const { Recent, clip } = require("./recent.cjs");
const { blockedBy } = require("./urllists.cjs");

/** @typedef {Record<string, string>} Headers */
/** @typedef {{status?: number, headers?: Headers, body?: string, content_type?: string}} Mock */
/** @typedef {{url_pattern: string, response?: Mock, abort?: boolean}} Route */

/**
 * @typedef {object} Exchange
 * @property {string} url
 * @property {string} method
 * @property {string} resource_type
 * @property {number} timestamp In seconds.
 * @property {Headers} headers
 * @property {string} [post_data]
 * @property {number | null} status Null until a response has come.
 * @property {string} [status_text]
 * @property {Headers} [response_headers]
 * @property {number} [duration] In milliseconds, once it has ended.
 * @property {string} [failure]
 */

const MAX_EXCHANGES = 1000;
const MAX_TEXT = 4000;
const MAX_HEADERS = 100;
const MAX_ROUTES = 200;
const MAX_ORIGINS = 200;

/** @param {Headers} headers */
const clipHeaders = (headers) => Object.fromEntries(Object.entries(headers).slice(0, MAX_HEADERS).map(([name, value]) => [clip(name, MAX_TEXT), clip(value, MAX_TEXT)]));

/** Emits "request" and "response", each with its exchange. */
class Network extends EventEmitter {
  /** @type {Recent<Exchange>} */
  log = new Recent(MAX_EXCHANGES);
  /** @type {Headers} */
  headers = {};
  /** @type {Map<string, Headers>} */
  headersByOrigin = new Map();
  /** @type {Map<string, Route>} */
  routes = new Map();

  /**
   * @param {import("./hub.cjs").Session} session With the browser.
   * @param {import("./chromium.cjs").Options} options
   */
  constructor(session, options) {
    super();
    this.setMaxListeners(0);
    this.session = session;
    this.hasBlocklist = Boolean(options.url_blocklist?.length);
    this.isBlocked = blockedBy(options.url_blocklist ?? [], options.url_allowlist ?? []);
    session.on("Fetch.requestPaused", (paused) => void this.#decide(paused).catch(() => {})); // the page has given the request up
  }

  /**
   * Has the browser ask about each request, if there is anything to decide. Playwright's routes would not do:
   * they are not asked again after a redirect, and carry their headers on to the next origin.
   */
  intercept() {
    return this.session.call(this.hasBlocklist || this.headersByOrigin.size > 0 ? "Fetch.enable" : "Fetch.disable");
  }

  /** @param {{requestId: string, request: {url: string, headers: Headers}}} paused */
  #decide({ requestId, request }) {
    if (this.isBlocked(request.url)) return this.session.call("Fetch.failRequest", { requestId, errorReason: "BlockedByClient" });
    const extra = this.headersByOrigin.get(new URL(request.url).origin);
    const merged = new Map([...Object.entries(request.headers), ...Object.entries(extra ?? {})].map(([name, value]) => [name.toLowerCase(), { name, value }]));
    return this.session.call("Fetch.continueRequest", { requestId, headers: extra && [...merged.values()] });
  }

  /**
   * Logs the requests of Playwright's connection, and gives it the headers and routes.
   * @param {import("playwright-core").BrowserContext} context
   */
  async follow(context) {
    /** @type {WeakMap<import("playwright-core").Request, Exchange>} */
    const exchanges = new WeakMap();
    context.on("request", (request) => {
      const body = request.postData();
      /** @type {Exchange} */
      const exchange = {
        url: clip(request.url(), MAX_TEXT), method: request.method(), resource_type: request.resourceType(), timestamp: Date.now() / 1000,
        headers: clipHeaders(request.headers()), post_data: body === null ? undefined : clip(body, MAX_TEXT), status: null,
      };
      exchanges.set(request, exchange);
      this.log.add(exchange);
      this.emit("request", exchange);
    });
    context.on("response", (response) => {
      const exchange = exchanges.get(response.request());
      if (!exchange) return;
      Object.assign(exchange, { status: response.status(), status_text: response.statusText(), response_headers: clipHeaders(response.headers()) });
      this.emit("response", exchange);
    });
    const end = (/** @type {import("playwright-core").Request} */ request) => {
      const exchange = exchanges.get(request);
      if (exchange) Object.assign(exchange, { duration: Math.round(Date.now() - exchange.timestamp * 1000), failure: request.failure()?.errorText });
    };
    context.on("requestfinished", end).on("requestfailed", end);
    await context.setExtraHTTPHeaders(this.headers);
    for (const route of this.routes.values()) await addRoute(context, route);
  }
}

/**
 * @param {import("playwright-core").BrowserContext} context
 * @param {Route} route
 */
function addRoute(context, { url_pattern: pattern, response, abort }) {
  return context.route(pattern, (route) => {
    if (abort) return route.abort();
    if (!response) return route.continue();
    const typed = Object.keys(response.headers ?? {}).some((name) => name.toLowerCase() === "content-type");
    return route.fulfill({ status: response.status ?? 200, headers: response.headers, body: response.body ?? "", contentType: typed ? undefined : (response.content_type ?? "text/plain") });
  });
}

/** @param {Headers} headers */
function checkHeaders(headers) {
  for (const [name, value] of Object.entries(headers)) {
    validateHeaderName(name);
    validateHeaderValue(name, value);
    // With one of these, Chromium would refuse every request.
    if (/^(host|content-length|connection|keep-alive|te|trailer|transfer-encoding|upgrade|proxy-.*)$/i.test(name)) throw invalid("headers", `${name} is for the browser alone to set`);
  }
}

/** Describes the proxy that Chromium has taken from the sandbox's environment. */
function proxyScript() {
  const variable = (/** @type {string} */ name) => process.env[name] || process.env[name.toUpperCase()] || "";
  const proxy = (/** @type {string} */ scheme) => {
    const address = variable("all_proxy") || variable(`${scheme}_proxy`);
    if (!address) return "DIRECT";
    const { protocol, host } = new URL(address.includes("://") ? address : `http://${address}`);
    return `${protocol === "http:" ? "PROXY" : protocol.replace(/h?:$/, "").toUpperCase()} ${host}`;
  };
  const direct = new Set(["localhost", "127.0.0.1", ...variable("no_proxy").split(",").map((name) => name.trim().replace(/^\*?\./, "")).filter(Boolean)]);
  return `function FindProxyForURL(url, host) {
  var direct = ${JSON.stringify([...direct])};
  for (var i = 0; i < direct.length; i++) {
    if (shExpMatch(host, direct[i]) || dnsDomainIs(host, "." + direct[i])) return "DIRECT";
  }
  return /^(https|wss):/.test(url) ? ${JSON.stringify(proxy("https"))} : ${JSON.stringify(proxy("http"))};
}
`;
}

/** @type {import("./main.cjs").Operations} */
const operations = {
  async headers({ network, context }, /** @type {{headers: Headers}} */ { headers }) {
    checkHeaders(headers);
    await context.setExtraHTTPHeaders(headers);
    network.headers = headers;
  },

  async scoped_headers({ network }, /** @type {{origin: string, headers: Headers}} */ { origin, headers }) {
    checkHeaders(headers);
    const origins = (origin.includes("://") ? [origin] : [`https://${origin}`, `http://${origin}`]).map((text) => (URL.canParse(text) ? new URL(text).origin : "null"));
    if (origins.some((text) => text === "null" || text.includes("*"))) throw invalid("origin", "must be like https://example.com or example.com:8443");
    if (origins.some((text) => !network.headersByOrigin.has(text)) && network.headersByOrigin.size >= MAX_ORIGINS) throw new Failure(429, `${MAX_ORIGINS} origins have headers, which is the limit`);
    for (const text of origins) {
      if (Object.keys(headers).length > 0) network.headersByOrigin.set(text, headers);
      else network.headersByOrigin.delete(text);
    }
    await network.intercept();
  },

  async add_route({ network, context }, /** @type {Route} */ route) {
    if (!network.routes.has(route.url_pattern) && network.routes.size >= MAX_ROUTES) throw new Failure(429, `there are ${MAX_ROUTES} routes, which is the limit; remove one`);
    for (const [name, value] of Object.entries(route.response?.headers ?? {})) {
      validateHeaderName(name);
      validateHeaderValue(name, value);
    }
    if (network.routes.delete(route.url_pattern)) await context.unroute(route.url_pattern);
    await addRoute(context, route);
    network.routes.set(route.url_pattern, route);
  },

  async remove_route({ network, context, notes }, /** @type {{url_pattern: string}} */ { url_pattern: pattern }) {
    if (network.routes.delete(pattern)) await context.unroute(pattern);
    else notes.add("No route has that pattern.");
  },

  async requests({ network }, /** @type {{filter?: string, limit: number}} */ { filter = "", limit }) {
    const found = network.log.entries.filter(({ url }) => url.includes(filter));
    return found.slice(Math.max(found.length - limit, 0));
  },

  async export_har({ network }, /** @type {{save_path: string}} */ { save_path: path }) {
    return { path: await saveJSON(path, toHAR(network.log.entries)), count: network.log.entries.length };
  },

  async check_lists(_, /** @type {{url_blocklist?: string[], url_allowlist?: string[]}} */ lists) {
    blockedBy(lists.url_blocklist ?? [], lists.url_allowlist ?? []);
  },

  async proxy_pac(_browser, _input, { file }) {
    await require("node:fs/promises").writeFile(file, proxyScript());
    return { "Content-Type": "application/x-ns-proxy-autoconfig" };
  },
};

module.exports = { Network, operations };
