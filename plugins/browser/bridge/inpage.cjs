// Functions that run in a page. Playwright sends each as text, so none can use anything else of this file.
"use strict";

/**
 * Returns the visible elements that a user can act on, also inside open shadow roots.
 * @param {number} limit
 */
function interactiveElements(limit) {
  const roles = "button link checkbox radio switch tab menuitem menuitemcheckbox menuitemradio option combobox textbox searchbox slider treeitem";
  const selector = `a[href], button, input, select, textarea, summary, [onclick], [contenteditable]:not([contenteditable=false]), [tabindex]:not([tabindex^="-"]),
    ${roles.split(" ").map((role) => `[role=${role}]`)}`;
  /** @type {Element[]} */
  const found = [];
  /** @param {ParentNode} root */
  const search = (root) => {
    for (const element of root.querySelectorAll("*")) {
      if (found.length >= limit) return;
      if (element.matches(selector) && element.getClientRects().length > 0 && getComputedStyle(element).visibility === "visible") found.push(element);
      if (element.shadowRoot) search(element.shadowRoot);
    }
  };
  search(document);
  return found;
}

/**
 * @param {Element[]} elements
 * @param {{x: number, y: number}} frame Where their frame is in the tab.
 */
function describeElements(elements, frame) {
  const short = (/** @type {string} */ text) => text.replace(/\s+/g, " ").trim().slice(0, 200);
  return elements.map((element) => {
    const field = /** @type {HTMLInputElement} */ (element);
    const attribute = (/** @type {string} */ name) => element.getAttribute(name)?.slice(0, 2000);
    const box = element.getBoundingClientRect();
    const isField = element.matches("input, select, textarea");
    return {
      tag: element.localName,
      text: short((isField ? field.labels?.[0]?.innerText : field.innerText) || attribute("aria-label") || attribute("title") || element.querySelector("img")?.alt || ""),
      selector: attribute("id") ? `#${CSS.escape(attribute("id") ?? "")}` : undefined,
      type: attribute("type"), role: attribute("role"), name: attribute("name"), placeholder: attribute("placeholder"), href: attribute("href"),
      value: isField && field.type !== "password" ? short(field.value) : undefined,
      checked: element.matches("[type=checkbox], [type=radio]") ? field.checked : undefined,
      disabled: element.matches(":disabled") || undefined,
      x: Math.round(frame.x + box.x + box.width / 2), y: Math.round(frame.y + box.y + box.height / 2),
    };
  });
}

/**
 * Finds text in any letter case, also where it spans inline elements.
 * @param {{keyword: string, limit: number}} query
 */
function findText({ keyword, limit }) {
  const around = 60;
  const pattern = new RegExp(keyword.trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+"), "giu");
  /** @type {{node: Text, start: number}[]} */
  const pieces = [];
  let text = "";
  const walker = document.createTreeWalker(document.body ?? document, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = /** @type {Text} */ (walker.currentNode);
    if (!node.parentElement?.checkVisibility({ checkVisibilityCSS: true })) continue;
    pieces.push({ node, start: text.length });
    text += node.data;
  }
  const found = [];
  for (const match of text.matchAll(pattern)) {
    const first = pieces.findLast(({ start }) => start <= match.index);
    if (!first || found.length === limit) break;
    const range = new Range();
    range.setStart(first.node, match.index - first.start);
    range.setEnd(first.node, Math.min(match.index - first.start + match[0].length, first.node.length));
    const box = range.getBoundingClientRect();
    const context = text.slice(Math.max(match.index - around, 0), match.index + match[0].length + around).replace(/\s+/g, " ").trim();
    found.push({ text: match[0], context, tag: first.node.parentElement?.localName, x: Math.round(box.x + box.width / 2), y: Math.round(box.y + box.height / 2) });
  }
  return found;
}

/**
 * Returns the page as Markdown: its article if it is one, or else all of it.
 * @param {{Readability: any, isProbablyReaderable: any, TurndownService: any, turndownPluginGfm: any}} libraries
 */
function toMarkdown({ Readability, isProbablyReaderable, TurndownService, turndownPluginGfm }) {
  const copy = /** @type {Document} */ (document.cloneNode(true));
  for (const link of copy.querySelectorAll("a")) if (link.href) link.setAttribute("href", String(link.href));
  for (const image of copy.querySelectorAll("img")) image.setAttribute("src", image.src.startsWith("data:") ? "" : image.src);
  for (const unseen of copy.querySelectorAll("script, style, noscript, template, [hidden]")) unseen.remove();
  const article = isProbablyReaderable(document) ? new Readability(copy.cloneNode(true), { serializer: (/** @type {Node} */ node) => node, keepClasses: true }).parse() : null;
  const converter = new TurndownService({ headingStyle: "atx", codeBlockStyle: "fenced", bulletListMarker: "-" }).use(turndownPluginGfm.gfm);
  // The plugin would keep a table without a heading as HTML.
  converter.addRule("layout", { filter: (/** @type {HTMLTableElement} */ node) => node.nodeName === "TABLE" && !node.rows[0]?.querySelector("th"), replacement: (/** @type {string} */ rows) => `\n\n${rows}\n\n` });
  return { title: document.title, url: location.href, markdown: converter.turndown(article?.content ?? copy.body ?? copy.documentElement) };
}

module.exports = { describeElements, findText, interactiveElements, toMarkdown };
