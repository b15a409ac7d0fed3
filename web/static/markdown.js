// Shows Markdown from a sandbox. The server turns it into HTML, of which only plain elements are copied into the page.

import { call } from "./api.js";
import { h } from "./dom.js";

const plainTags = new Set("h1 h2 h3 h4 h5 h6 p br hr b i sub sup em strong del code pre blockquote ul ol li table thead tbody tr th td".split(" "));

/** @type {(node: Node) => (Node | string)[]} */
function copy(node) {
  if (node instanceof Text) return [node.data];
  if (!(node instanceof Element)) return [];
  const children = [...node.childNodes].flatMap(copy);
  /** @param {string} name */
  const attribute = (name) => node.getAttribute(name) ?? "";
  if (node.localName === "a" && /^https?:\/\//i.test(attribute("href"))) return [h("a", { href: attribute("href"), target: "_blank", rel: "noopener noreferrer" }, ...children)];
  if (node.localName === "img") return [attribute("src").startsWith("data:image/") ? h("img", { src: attribute("src"), alt: attribute("alt") }) : attribute("alt")];
  if (!plainTags.has(node.localName)) return children;
  return [h(/** @type {"p"} */ (node.localName), attribute("start") ? { start: attribute("start") } : {}, ...children)];
}

/** @param {string} html which is parsed apart from the page, and so runs and loads nothing */
const parse = (html) => new DOMParser().parseFromString(html, "text/html");

/**
 * Returns an element with a copy of the HTML, if that has only plain elements without attributes.
 * @param {string} html
 */
export function plainHTML(html) {
  const { head, body } = parse(html);
  const isPlain = !head.firstChild && [...body.querySelectorAll("*")].every((each) => plainTags.has(each.localName) && !each.hasAttributes());
  return isPlain ? h("div", { class: "markdown" }, ...copy(body)) : undefined;
}

/**
 * Returns an element that shows the source until it is rendered, or if it cannot be.
 * @param {string} text
 * @param {HTMLElement} asSource
 */
export function markdown(text, asSource) {
  const view = h("div", { class: "markdown" }, asSource);
  call("POST", "v1/console/markdown", { text }).then(
    ({ data }) => view.replaceChildren(...copy(parse(data.html).body)),
    () => {});
  return view;
}
