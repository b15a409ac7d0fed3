// A menu that opens below a button.

import { h } from "./dom.js";

/** @typedef {{text: string, danger?: boolean, choose: () => void}} Choice */

export const isMenuOpen = () => document.querySelector(".menu:popover-open") !== null;

/** @type {(button: HTMLElement, choices: Choice[]) => void} */
export function openMenu(button, choices) {
  const items = choices.map(({ text, danger, choose }) => {
    const item = h("button", { role: "menuitem", class: danger ? "danger" : "" }, text);
    item.onclick = () => {
      menu.hidePopover();
      choose();
    };
    return item;
  });
  const menu = h("div", { class: "menu", role: "menu", popover: "auto", "aria-label": button.ariaLabel ?? "" }, ...items);
  menu.addEventListener("toggle", () => menu.matches(":popover-open") || menu.remove());
  menu.onkeydown = (event) => {
    const at = items.findIndex((item) => item === document.activeElement);
    const to = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: -1 }[event.key];
    if (event.key === "Tab") menu.hidePopover();
    if (to === undefined) return;
    event.preventDefault();
    items.at(to % items.length)?.focus();
  };
  document.body.append(menu);
  menu.showPopover();
  const { top, bottom, right } = button.getBoundingClientRect();
  menu.style.left = `${Math.max(4, right - menu.offsetWidth)}px`;
  menu.style.top = `${bottom + menu.offsetHeight + 8 < innerHeight ? bottom + 4 : top - menu.offsetHeight - 4}px`;
  items[0].focus();
}
