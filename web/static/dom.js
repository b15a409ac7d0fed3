// Building and updating elements. Strings only ever become text nodes here,
// which is what keeps a sandbox's output from becoming markup.

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 */
export function typed(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
  return found;
}

/** @param {string} id */
export const byId = (id) => typed(id, HTMLElement);

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Record<string, string>} attributes
 * @param {(Node | string)[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/**
 * Leaves equal text alone, so that it stays selected and is not announced again.
 * @param {Node} node
 * @param {string} text
 */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/**
 * Makes parent's children like fresh, keeping the nodes that are there, and
 * with them focus and scroll. Children are matched by data-key, or else by
 * position. Kept nodes keep their listeners, so lists use {@link onAction}.
 * @param {Element} parent
 * @param {Node[]} fresh
 */
export function patch(parent, fresh) {
  const focused = document.activeElement;
  /** @type {(node: Node, index: number) => string} */
  const keyOf = (node, index) => `${node.nodeName} ${(node instanceof HTMLElement && node.dataset.key) || index}`;
  const old = new Map([...parent.childNodes].map((node, i) => [keyOf(node, i), node]));
  const wanted = new Set(fresh.map(keyOf));
  for (const [key, node] of old) if (!wanted.has(key)) node.remove();
  fresh.forEach((node, i) => {
    const kept = old.get(keyOf(node, i));
    if (kept && !kept.isEqualNode(node)) update(kept, node);
    if (parent.childNodes[i] !== (kept ?? node)) parent.insertBefore(kept ?? node, parent.childNodes[i] ?? null);
  });
  // Moving a node blurs it.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** @type {(kept: Node, fresh: Node) => void} */
function update(kept, fresh) {
  if (!(kept instanceof Element && fresh instanceof Element)) {
    kept.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of kept.getAttributeNames()) if (!fresh.hasAttribute(name)) kept.removeAttribute(name);
  for (const { name, value } of fresh.attributes) kept.setAttribute(name, value);
  patch(kept, [...fresh.childNodes]);
}

/**
 * Handles clicks on the buttons in a list that have a name, with their value.
 * @param {HTMLElement} list
 * @param {string} name
 * @param {(value: string, button: HTMLButtonElement) => unknown} act
 */
export function onAction(list, name, act) {
  list.addEventListener("click", ({ target }) => {
    const button = target instanceof Element && target.closest("button");
    if (button && button.name === name) act(button.value, button);
  });
}

/** @type {(text: string, tone?: string) => HTMLElement} */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);
