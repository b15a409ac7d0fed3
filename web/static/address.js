// The view's address, as in #sandboxes?q=dev&page=2. It is a fragment, so a proxy with a path prefix needs no setting.

/** @typedef {Record<string, string | number>} Changes an empty value removes its parameter */

/** Returns the name of the pane in the address, which may be empty. */
export const paneName = () => location.hash.slice(1).split("?")[0];

/** @param {string} name */
export const param = (name) => params().get(name) ?? "";

const params = () => new URLSearchParams(location.hash.slice(1 + paneName().length));

/**
 * Returns the address of the open pane with some parameters changed.
 * @param {Changes} changes
 */
export function linkWith(changes) {
  const query = params();
  for (const [name, value] of Object.entries(changes)) {
    if (value === "") query.delete(name);
    else query.set(name, String(value));
  }
  return `#${paneName()}${query.size ? `?${query}` : ""}`;
}

/**
 * Changes parameters, after which the pane is refreshed. Back undoes that, except with replace, which is for typing.
 * @param {Changes} changes
 * @param {{replace?: boolean}} [options]
 */
export function setParams(changes, { replace = false } = {}) {
  if (replace) location.replace(linkWith(changes));
  else location.assign(linkWith(changes));
}
