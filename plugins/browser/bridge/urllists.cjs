// The lists of blocked and allowed URLs, in the format of Chromium's URLBlocklist policy: [scheme://][.]host[:port][/path][?query]
"use strict";

const { domainToASCII } = require("node:url");

const FILTER = /^(?:([a-z][a-z0-9+.-]*):(?:\/\/|(?=\*$)))?(\.?)(\[[^\]]*\]|[^/:?]*)(?::(\d+|\*))?(\/[^?]*)?(?:\?(.*))?$/i;
/** @type {Record<string, string>} */
const DEFAULT_PORTS = { "http:": "80", "https:": "443", "ws:": "80", "wss:": "443" };

/**
 * @param {string} text
 * @param {boolean} allows
 */
function parseFilter(text, allows) {
  const [, scheme = "", exact, name, port = "*", path = "", query = ""] = FILTER.exec(text.trim()) ?? [];
  const host = name === "*" || (name === "" && scheme) ? "" : domainToASCII(name?.replace(/\.$/, "") ?? "") || undefined;
  if (host === undefined || host.includes("*")) throw new Error(`${JSON.stringify(text)} is not like example.com, .example.com, https://example.com:8443/path or *`);
  const prefix = path.replace(/\*$/, "");
  const terms = query.split("&").filter(Boolean);
  /** @param {URL} url */
  const matches = (url) => {
    const hostname = url.hostname.replace(/\.$/, "");
    const given = url.search.slice(1).split("&");
    return (!scheme || url.protocol === `${scheme.toLowerCase()}:`) &&
      (!host || hostname === host || (!exact && hostname.endsWith(`.${host}`))) &&
      (port === "*" || port === (url.port || DEFAULT_PORTS[url.protocol])) &&
      url.pathname.startsWith(prefix) &&
      terms.every((term) => given.some((pair) => (term.endsWith("*") ? pair.startsWith(term.slice(0, -1)) : pair === term)));
  };
  return { allows, matches, rank: [host.length, exact.length, prefix.length, terms.length, Number(allows)] };
}

/**
 * Returns the test that a URL is blocked. The filter with the longest host decides, then that with the longest path, and then one that allows.
 * @param {string[]} blocklist
 * @param {string[]} allowlist
 * @returns {(url: string) => boolean}
 */
function blockedBy(blocklist, allowlist) {
  const filters = [...blocklist.map((text) => parseFilter(text, false)), ...allowlist.map((text) => parseFilter(text, true))];
  filters.sort((a, b) => b.rank.map((value, i) => value - a.rank[i]).find(Boolean) ?? 0);
  return (address) => {
    const url = new URL(address);
    return url.protocol !== "about:" && filters.find(({ matches }) => matches(url))?.allows === false;
  };
}

module.exports = { blockedBy };
