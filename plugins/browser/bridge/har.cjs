// Writes the log of requests as an HTTP Archive, version 1.2. The log has no bodies of responses.
"use strict";

/** @param {Iterable<[string, string]>} entries */
const pairs = (entries) => [...entries].map(([name, value]) => ({ name, value }));

/** @param {import("./network.cjs").Exchange} exchange */
function toEntry({ url, method, timestamp, headers, post_data: body, status, status_text: statusText = "", response_headers: replied = {}, duration = 0, failure }) {
  const common = { httpVersion: "", cookies: [], headersSize: -1, bodySize: -1 };
  return {
    startedDateTime: new Date(timestamp * 1000).toISOString(),
    time: duration,
    request: {
      ...common, method, url, headers: pairs(Object.entries(headers)), queryString: URL.canParse(url) ? pairs(new URL(url).searchParams) : [],
      postData: body === undefined ? undefined : { mimeType: headers["content-type"] ?? "", text: body },
    },
    response: {
      ...common, status: status ?? 0, statusText, headers: pairs(Object.entries(replied)), redirectURL: replied.location ?? "",
      content: { size: Number(replied["content-length"]) || 0, mimeType: replied["content-type"] ?? "" }, _failureText: failure,
    },
    cache: {},
    timings: { send: 0, wait: duration, receive: 0 },
  };
}

/** @param {import("./network.cjs").Exchange[]} exchanges */
const toHAR = (exchanges) => ({ log: { version: "1.2", creator: { name: "Sandhost", version: "1" }, entries: exchanges.map(toEntry) } });

module.exports = { toHAR };
