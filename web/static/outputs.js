// Renders a cell's outputs. Images and SVG go into <img>, and HTML into a frame
// with no scripts and no origin, so none of it can reach the token.

import { h } from "./dom.js";

/** Characters of one text or HTML output that are shown. */
const maxText = 200_000;
const maxOutputs = 200;

/**
 * @typedef {object} Output
 * @property {string} output_type
 * @property {string} [name]
 * @property {string} [text]
 * @property {Record<string, unknown>} [data]
 * @property {string} [ename]
 * @property {string} [evalue]
 * @property {string[]} [traceback]
 */

/** @type {(text: string, style?: string) => HTMLElement} */
function block(text, style = "") {
  const cut = text.length - maxText;
  if (cut > 0) text = `${text.slice(0, maxText / 2)}\n[${cut.toLocaleString()} characters are not shown]\n${text.slice(-maxText / 2)}`;
  // eslint-disable-next-line no-control-regex -- kernels colour their tracebacks
  return h("pre", { class: style }, text.replace(/\x1b\[[0-?]*[@-~]/g, ""));
}

/** @param {Record<string, unknown>} data */
function rich(data) {
  /** @param {string} type */
  const as = (type) => [data[type] ?? ""].flat().join("");
  const alt = as("text/plain").slice(0, 200) || "Image";
  const image = ["image/png", "image/jpeg", "image/gif", "image/webp"].find(as);
  if (image) return h("img", { alt, src: `data:${image};base64,${as(image)}` });
  if (as("image/svg+xml")) return h("img", { alt, src: `data:image/svg+xml,${encodeURIComponent(as("image/svg+xml"))}` });
  if (as("text/html") && as("text/html").length <= maxText) {
    const style = "<style>body{font:13px system-ui,sans-serif}table{border-collapse:collapse}td,th{padding:3px 10px}</style>";
    return h("iframe", { sandbox: "", title: "HTML output", srcdoc: style + as("text/html") });
  }
  return block(as("text/plain") || JSON.stringify(data, null, 2));
}

/** @param {Output} output */
function render(output) {
  if (output.output_type === "stream") return block(output.text ?? "", output.name === "stderr" ? "alarm" : "");
  if (output.output_type === "error") return block(output.traceback?.join("\n") || `${output.ename}: ${output.evalue}`, "traceback");
  return rich(output.data ?? {});
}

/** @param {{outputs: Output[], late_outputs?: Output[], stdout?: string, stderr?: string}} result */
export function renderResult({ outputs, late_outputs: late = [], stdout, stderr }) {
  // Node prints its traceback as well as reporting it.
  const traceback = outputs.find((output) => output.traceback)?.traceback?.join("\n").trim();
  const all = [...late, ...outputs].filter(({ name, text }) => name !== "stderr" || text?.trim() !== traceback);
  // The end is kept, as that is where an error is.
  const shown = all.slice(-maxOutputs).map(render);
  if (all.length > maxOutputs) shown.unshift(h("p", { class: "notice" }, `The first ${all.length - maxOutputs} outputs are not shown.`));
  if (!outputs.length && stdout) shown.push(block(stdout));
  if (!outputs.length && stderr) shown.push(block(stderr, "alarm"));
  return shown.length ? shown : [h("p", { class: "empty" }, "No output.")];
}
