// The console's panes, in the order of the side bar. A pane NAME has its markup in
// pages/panes/NAME.html, and may have styles in static/NAME.css.

import { refreshActivity } from "./activity.js";
import { refreshCode } from "./code.js";
import { refreshFiles } from "./files.js";
import { refreshPlugins } from "./plugins.js";
import { refreshSandboxes } from "./sandboxes.js";
import { refreshServices } from "./services.js";

/**
 * A pane is refreshed each second while it shows, and at once when the address changes. What that throws is shown above it.
 * @template Subject
 * @typedef {object} Pane
 * @property {string} name
 * @property {string} title
 * @property {(subject: Subject, opened: boolean) => void | Promise<void>} refresh opened says that it has just come into view
 * @property {() => void} [leave] is called when it goes out of view, and when its sandbox stops
 * @property {string} [plugin] without which it cannot work
 * @property {boolean} [forOperator] hides it from teams
 * @property {() => Promise<void>} [refreshStopped] stands in for refresh while the sandbox does not run. Without it the pane is hidden then
 */

/** @type {Pane<import("./api.js").Caller>[]} */
export const serverPanes = [
  { name: "sandboxes", title: "Sandboxes", refresh: refreshSandboxes },
];

/** @type {Pane<import("./console.js").Server>[]} */
export const sandboxPanes = [
  { name: "activity", title: "Activity", refresh: refreshActivity },
  { name: "code", title: "Code", plugin: "code", refresh: refreshCode },
  { name: "files", title: "Files", plugin: "files", refresh: refreshFiles },
  { name: "services", title: "Services", refresh: refreshServices },
  { name: "plugins", title: "Plugins", refresh: refreshPlugins },
];
