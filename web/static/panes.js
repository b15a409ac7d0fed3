// The console's panes, in the order of the side bar. A pane NAME has its markup in
// pages/panes/NAME.html, and may have styles in static/NAME.css.

import { refreshActivity } from "./activity.js";
import { refreshBuilds } from "./builds.js";
import { leaveBrowser, refreshBrowser } from "./browser.js";
import { refreshCode } from "./code.js";
import { refreshFiles } from "./files.js";
import { heldCount, refreshHolds } from "./holds.js";
import { refreshImages } from "./images.js";
import { refreshOverview } from "./overview.js";
import { refreshPlugins } from "./plugins.js";
import { refreshSandboxes } from "./sandboxes.js";
import { refreshServices } from "./services.js";
import { refreshSnapshots } from "./snapshots.js";
import { refreshTeams } from "./teams.js";
import { refreshTimeline } from "./timeline.js";

/**
 * A pane is refreshed each second while it shows, and at once when the address changes. What that throws is shown above it.
 * @template Subject
 * @typedef {object} Pane
 * @property {string} name
 * @property {string} title
 * @property {(subject: Subject, opened: boolean) => void | Promise<void>} refresh opened says that it has just come into view
 * @property {() => void} [leave] is called when it goes out of view, and when its sandbox stops
 * @property {string} [plugin] without which it cannot work
 * @property {() => number} [count] of the things in it that wait for the user
 * @property {boolean} [forOperator] hides it from teams
 * @property {() => Promise<void>} [refreshStopped] stands in for refresh while the sandbox does not run. Without it the pane is hidden then
 */

/** @type {Pane<import("./api.js").Caller>[]} */
export const serverPanes = [
  { name: "sandboxes", title: "Sandboxes", refresh: refreshSandboxes },
  { name: "holds", title: "Approvals", forOperator: true, refresh: refreshHolds, count: heldCount },
  { name: "snapshots", title: "Snapshots", refresh: refreshSnapshots },
  { name: "images", title: "Images", refresh: refreshImages },
  { name: "builds", title: "Builds", refresh: refreshBuilds },
  { name: "teams", title: "Teams", refresh: refreshTeams },
];

/** @type {Pane<import("./console.js").Server>[]} */
export const sandboxPanes = [
  { name: "activity", title: "Activity", refresh: refreshActivity },
  { name: "timeline", title: "Timeline", refresh: refreshTimeline, refreshStopped: refreshTimeline },
  { name: "code", title: "Code", plugin: "code", refresh: refreshCode },
  { name: "files", title: "Files", plugin: "files", refresh: refreshFiles },
  { name: "browser", title: "Browser", plugin: "browser", refresh: refreshBrowser, leave: leaveBrowser },
  { name: "services", title: "Services", refresh: refreshServices },
  { name: "plugins", title: "Plugins", refresh: refreshPlugins },
  { name: "overview", title: "Details", refresh: refreshOverview, refreshStopped: refreshOverview },
];
