// Renders a cell's outputs. Images and SVG go into <img>, and HTML that is more than
// plain text markup into a frame with no scripts and no origin, so none of it can reach the token.

import { coloured, overwritten } from "./ansi.js";
import { h } from "./dom.js";
import { markdown, plainHTML } from "./markdown.js";

/** Characters of one text or HTML output that are shown. */
const maxText = 200_000;
const maxOutputs = 200;

/**
 * @typedef {object} Output
 * @property {string} output_type
 * @property {string} [name]
 * @property {string} [text]
 * @property {Record<string, unknown>} [data]
 * @property {string} [display_id]
 * @property {boolean} [wait] has clear_output wait for the next output
 * @property {string} [ename]
 * @property {string} [evalue]
 * @property {string[]} [traceback]
 */

/** @type {(text: string, style?: string) => HTMLElement} */
function block(text, style = "") {
  text = overwritten(text).replace(/\r.*$/, "");
  const cut = text.length - maxText;
  if (cut > 0) text = `${text.slice(0, maxText / 2)}\n[${cut.toLocaleString()} characters are not shown]\n${text.slice(-maxText / 2)}`;
  return h("pre", { class: style }, ...coloured(text));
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
    return plainHTML(as("text/html")) ?? h("iframe", { sandbox: "", title: "HTML output", srcdoc: style + as("text/html") });
  }
  if (as("text/markdown")) return markdown(as("text/markdown"), block(as("text/markdown")));
  if ("application/json" in data) return block(JSON.stringify(data["application/json"], null, 2));
  return block(as("text/latex") || as("text/plain") || JSON.stringify(data, null, 2));
}

/** @param {Output} output */
function render(output) {
  if (output.output_type === "stream") return block(output.text ?? "", output.name === "stderr" ? "alarm" : "");
  if (output.output_type === "error") return block(output.traceback?.join("\n") || `${output.ename}: ${output.evalue}`, "traceback");
  return rich(output.data ?? {});
}

/** @type {(text: string, tone?: string) => HTMLElement} */
const notice = (text, tone = "") => h("p", { class: `notice ${tone}` }, text);

/** The outputs of one cell, first as they come and then as its result has them. */
export class Outputs {
  /** @type {Output[]} */
  #list = [];
  /** @type {WeakMap<Output, HTMLElement>} */
  #rendered = new WeakMap();
  #clearPending = false;
  #frame = 0;

  /** @param {HTMLElement} view */
  constructor(view) {
    this.view = view;
    view.replaceChildren();
  }

  /**
   * Takes an event of a running cell. Only the end of what has come is held.
   * @param {Output} output
   */
  add(output) {
    const clears = output.output_type === "clear_output";
    if (clears ? !output.wait : this.#clearPending) this.#list = [];
    this.#clearPending = clears && Boolean(output.wait);
    const last = this.#list.at(-1);
    if (output.output_type === "update_display_data") {
      this.#list = this.#list.map((each) => (each.display_id === output.display_id ? output : each));
    } else if (output.output_type === "stream" && last?.output_type === "stream" && last.name === output.name) {
      const text = `${last.text}${output.text}`;
      this.#list.splice(-1, 1, { ...last, text: text.length > maxText ? overwritten(text).slice(-maxText / 2) : text });
    } else if (!clears) {
      this.#list = [...this.#list.slice(1 - maxOutputs), output];
    }
    this.#frame ||= requestAnimationFrame(() => this.#show([], []));
  }

  /**
   * @param {{outputs: Output[], late_outputs?: Output[], stdout?: string, stderr?: string}} result
   * @param {string | null} hint
   */
  finish({ outputs, late_outputs: late = [], stdout, stderr }, hint) {
    // Node prints its traceback as well as reporting it.
    const traceback = outputs.find((output) => output.traceback)?.traceback?.join("\n").trim();
    const all = [...late, ...outputs].filter(({ name, text }) => name !== "stderr" || text?.trim() !== traceback);
    // The end is kept, as that is where an error is.
    this.#list = all.slice(-maxOutputs);
    if (!outputs.length && stdout) this.#list.push({ output_type: "stream", text: stdout });
    if (!outputs.length && stderr) this.#list.push({ output_type: "stream", name: "stderr", text: stderr });
    const before = hint ? [notice(hint)] : [];
    if (all.length > maxOutputs) before.push(notice(`The first ${all.length - maxOutputs} outputs are not shown.`));
    this.#show(before, this.#list.length ? [] : [h("p", { class: "empty" }, "No output.")]);
  }

  /**
   * Keeps what has come, and says why no more will.
   * @param {string} reason
   */
  fail(reason) {
    this.#show([], [notice(reason, "bad")]);
  }

  /** @type {(before: HTMLElement[], after: HTMLElement[]) => void} */
  #show(before, after) {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    const { view } = this;
    const following = view.scrollHeight - view.scrollTop - view.clientHeight < 8;
    for (const output of this.#list) if (!this.#rendered.has(output)) this.#rendered.set(output, render(output));
    const wanted = [...before, ...this.#list.flatMap((output) => this.#rendered.get(output) ?? []), ...after];
    // An element that stays is not moved, since that would reload a frame.
    for (const child of [...view.children]) if (!wanted.some((each) => each === child)) child.remove();
    wanted.forEach((element, i) => view.children[i] === element || view.insertBefore(element, view.children[i] ?? null));
    if (following) view.scrollTop = view.scrollHeight;
  }
}
