// The timeline pane: a sandbox's commands, cells and refused connections, each with its result.

import { drawOutput, isHeld } from "./activity-output.js";
import { linkWith, param, setParams } from "./address.js";
import { get, isNotFound } from "./api.js";
import { badge, byId, h, onAction, patch, typed } from "./dom.js";
import { duration, elapsed, sentence } from "./format.js";

/**
 * @typedef {object} Happening
 * @property {number} seq
 * @property {string} kind
 * @property {string} [plugin]
 * @property {string} [session]
 * @property {string} label
 * @property {string} status
 * @property {number} [exit_code]
 * @property {number} started_at
 * @property {number} [ended_at]
 * @property {number} [count]
 * @property {boolean} [background]
 */

const firstEvents = 100;
const allEvents = 500;

const list = byId("events");
const show = typed("timeline-show", HTMLSelectElement);
const filter = typed("timeline-filter", HTMLInputElement);
const clock = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });

/** @type {Record<string, (event: Happening) => boolean>} */
const choices = {
  running: ({ status, background }) => status === "running" || status === "paused" || background === true,
  failed: ({ status }) => ["error", "timeout", "killed", "lost", "denied", "dropped"].includes(status),
  refused: ({ status }) => status === "refused",
};

/** The event whose output is on the page. */
let drawn = 0;
/** Counts refreshes, so that a slow reply cannot overwrite a later one. */
let latest = 0;

/** @param {Happening} event */
function stateOf({ kind, status, exit_code: code, background }) {
  if (kind === "hold" && status === "running") return badge("held", "warn");
  if (status === "running" || background) return badge("running", "good");
  if (status === "timeout") return badge("timed out", "bad");
  const text = code !== undefined && (status === "ok" || status === "error") ? `exit ${code}` : status;
  return badge(text, ["ok", "paused", "approved"].includes(status) ? "" : "bad");
}

/** @type {(event: Happening, now: number) => string} */
function factsOf({ kind, plugin, session, status, started_at: started, ended_at: ended, count = 0, background }, now) {
  if (status === "refused") return count > 1 && ended ? `connection · ${count} attempts, the last at ${clock.format(ended)}` : "connection";
  const facts = [kind === "hold" ? `wait for approval, by the filter ${plugin}` : `${plugin} ${kind}`, session && `session ${session}`];
  if (status === "running" || background) facts.push(`${background ? "in the background " : ""}for ${elapsed(now - started)}`);
  else if (status === "lost") facts.push("its end is not known");
  else if (ended === started) facts.push("took under 1 ms");
  else if (ended && status !== "paused") facts.push(`took ${ended - started < 60_000 ? duration(ended - started) : elapsed(ended - started)}`);
  return facts.filter(Boolean).join(" · ");
}

/** @type {(event: Happening, now: number, open: boolean) => HTMLElement} */
function row(event, now, open) {
  const { seq, label, started_at: started } = event;
  const time = h("time", { class: "muted", datetime: new Date(started).toISOString() }, clock.format(started));
  if (event.status === "noted") return h("li", { "data-key": String(seq) }, h("div", { class: "row noted" }, time, h("span", { class: "muted work-about" }, sentence(label))));
  return h("li", { "data-key": String(seq) },
    h("button", { class: "row", name: "open", value: open ? "" : String(seq), "aria-expanded": String(open), "aria-current": String(open) },
      time, stateOf(event),
      h("span", { class: "lines" }, h("code", { class: open ? "work-text" : "work-text brief" }, label), h("span", { class: "muted work-about" }, factsOf(event, now)))),
    ...(open ? [stream("event-stdout", "output", "Standard output"), stream("event-stderr", "output errors", "Standard error")] : []));
}

/**
 * Returns a view of the open event's output, or a copy of the one on the page, so that patching leaves that as it is.
 * @type {(id: string, classes: string, label: string) => Node}
 */
const stream = (id, classes, label) => document.getElementById(id)?.cloneNode(true) ?? h("pre", { id, class: classes, tabindex: "0", role: "region", "aria-label": label });

/**
 * Returns the event in the address with its whole label and its output, unless there is none or the timeline has dropped it.
 * @returns {Promise<(Happening & import("./activity-output.js").Output) | undefined>}
 */
async function fetchOpen() {
  if (!/^\d{1,16}$/.test(param("event"))) return undefined;
  return get(`v1/console/timeline/${param("event")}`).catch((error) => {
    if (!isNotFound(error)) throw error;
  });
}

export async function refreshTimeline() {
  const mine = ++latest;
  const needle = param("q").toLowerCase();
  const choice = Object.hasOwn(choices, param("show")) ? param("show") : "";
  if (document.activeElement !== filter) filter.value = param("q");
  show.value = choice;
  const open = await fetchOpen();
  /** @type {(limit: number) => Promise<{events: Happening[], more: boolean, dropped: boolean, stored: boolean, now: number}>} */
  const fetchEvents = (limit) => get(`v1/console/timeline?limit=${limit}`);
  let reply = await fetchEvents(needle || choice || param("all") ? allEvents : firstEvents);
  if (open && reply.more && !reply.events.some(({ seq }) => seq === open.seq)) reply = await fetchEvents(allEvents);
  if (mine !== latest) return;

  const { events, more, dropped, stored, now } = reply;
  const matching = events.filter((event) => (!choice || choices[choice](event)) && `${event.plugin ?? ""} ${event.session ?? ""} ${event.label}`.toLowerCase().includes(needle));
  const whyEmpty = stored ? "Nothing has happened yet. Commands, cells and refused connections appear here." : "This server keeps a timeline only while its sandbox runs.";
  const none = h("li", {}, h("p", { class: "empty" }, events.length ? "Nothing matches the filter." : whyEmpty));
  patch(list, matching.length ? matching.map((event) => (event.seq === open?.seq ? row(open, now, true) : row(event, now, false))) : [none]);
  patch(byId("timeline-note"), more ? [h("a", { href: linkWith({ all: 1 }) }, "Show earlier events")] : dropped ? [h("span", {}, `Earlier events are gone: a timeline keeps the latest ${allEvents}, within 1 MiB.`)] : []);

  const [stdout, stderr] = ["event-stdout", "event-stderr"].map((id) => document.getElementById(id));
  const opened = open?.seq !== drawn;
  drawn = stdout && open ? open.seq : 0;
  if (!open || !stdout || !stderr || (!opened && [stdout, stderr].some(isHeld))) return;
  drawOutput(stdout, stderr, open);
  if (opened) stdout.parentElement?.scrollIntoView({ block: "nearest" });
}

filter.addEventListener("input", () => setParams({ q: filter.value }, { replace: true }));
show.addEventListener("change", () => setParams({ show: show.value }));
onAction(list, "open", (seq) => setParams({ event: seq }));
