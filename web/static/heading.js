// The line above a sandbox's panes: its name, its status and its buttons.

import { get, sandbox, server, whoAmI } from "./api.js";
import { byId, h, patch, setText } from "./dom.js";
import { until } from "./format.js";
import { heldIn } from "./holds.js";
import { buttonsFor, handleButtons, nameOf, statusBadge } from "./lifecycle.js";
import { subline } from "./lists.js";

/** @type {import("./lifecycle.js").Sandbox | undefined} */
let shown;

/** A team's default sandbox is made by the first request that names it, even one that only looks. So this asks the list. */
export async function isDefaultMissing() {
  if (sandbox !== "default" || whoAmI().kind !== "team") return false;
  return !(await get(`${server}v1/console/fleet?id=none`)).default_status; // which comes even when no row matches
}

/** @returns {Promise<import("./lifecycle.js").Sandbox>} the page's sandbox, which this does not wake */
export async function describeSandbox() {
  const box = await get(`${server}v1/sandboxes/${sandbox}`);
  // Each replica has a sandbox with the id "default". Only the id in its base URL tells them apart.
  return { ...box, id: box.base_url.split("/").at(-1), name: nameOf(box), is_default: nameOf(box) === "default" };
}

/** @param {import("./lifecycle.js").Sandbox} box */
export function drawHeading(box) {
  shown = box;
  const buttons = buttonsFor(box);
  // A pane may have a Stop of its own, for something smaller.
  if (buttons[0]?.getAttribute("name") === "stop") Object.assign(buttons[0], { textContent: "Stop sandbox", ariaLabel: null });
  const held = heldIn(box.id);
  setText(byId("selected"), nameOf(box));
  patch(byId("heading"), [
    h("h1", {}, nameOf(box)), statusBadge(box),
    held ? h("a", { class: "badge warn", href: `${server}#holds?q=${box.id}` }, `${held} waiting for approval`) : h("span", { hidden: "" }),
    subline(box.team && whoAmI().kind === "operator" && `team ${box.team}`, box.image, `isolation: ${box.isolation}`, box.replica !== undefined && `replica ${box.replica}`,
      box.expires_at && `expires ${until(Date.parse(box.expires_at))}`),
    h("div", { class: "buttons" }, ...buttons),
  ]);
}

for (const id of ["heading", "unavailable"]) handleButtons(byId(id), () => shown, () => location.assign(`${server}#sandboxes`));
