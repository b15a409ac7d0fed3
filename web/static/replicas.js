// The choice of a replica, for the panes about what each replica has by itself.

import { linkWith, param } from "./address.js";
import { call, server, whoAmI } from "./api.js";
import { h, patch } from "./dom.js";

const chosen = () => param("replica") || "0";

/** @returns {Record<string, string>} without it, a load balancer would pick another replica each time */
export const replicaHeader = () => (whoAmI().replicas ? { "Sandhost-Replica": chosen() } : {});

/** @type {(pane: string, params: Record<string, string>) => string} */
export const replicaLink = (pane, params) => `#${pane}?${new URLSearchParams({ ...params, ...(param("replica") && { replica: chosen() }) })}`;

/** @param {HTMLElement} filters */
export function drawReplicas(filters) {
  patch(filters, Array.from({ length: whoAmI().replicas ?? 0 }, (_, n) =>
    h("a", { href: linkWith({ replica: n, page: "", build: "" }), "aria-current": String(String(n) === chosen()) }, `Replica ${n}`)));
}

/**
 * @param {string} path
 * @param {HTMLElement} view is emptied if it shows another replica's things, as this one may not answer
 */
export async function getFromReplica(path, view) {
  if (view.dataset.replica !== chosen()) view.replaceChildren();
  view.dataset.replica = chosen();
  return (await call("GET", `${server}${path}`, undefined, replicaHeader())).data;
}
