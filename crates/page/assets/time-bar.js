// The control that moves the whole page into the past.

import { h, redraw, valueOf } from "./dom.js";
import { iconButton } from "./parts.js";
import { currentRoute, go, hrefWith } from "./route.js";
import { clock, dateTime, span, zone } from "./words.js";

/**
 * @typedef {object} Timeline
 * @property {Status | null} status
 * @property {string | null} since the first sweep of the history, if there is one
 * @property {FabricEvent[]} events
 * @property {Head | undefined} head of the sweep that is shown
 * @property {boolean} isStale
 */

/** Where the handle is while it is dragged. @type {number | null} */
let dragged = null;

/** @param {number} moment */
function visit(moment) {
  go(hrefWith({ at: new Date(moment).toISOString() }), "at" in currentRoute().params);
}

/** @param {Timeline} timeline */
function extentOf({ status, since, head }) {
  const last = Date.parse(status?.time ?? "") || Date.now();
  // Times have microseconds, so the millisecond after one is the first that finds its sweep.
  const starts = [status?.oldest && Date.parse(status.oldest) + 1, since && Date.parse(since) + 1000];
  const shown = Date.parse(head?.time ?? currentRoute().params.at ?? "") || last;
  return { first: Math.min(...starts.map((start) => start || last)), last, shown };
}

/** One sweep back or on. @param {Timeline} timeline @param {number} direction */
export function step(timeline, direction) {
  const { first, last, shown } = extentOf(timeline);
  const period = 1000 * Math.max(timeline.status?.interval_seconds ?? 0, timeline.head?.seconds ?? 0);
  // In a gap the sweep that is shown stays the same, and the time asked for must still move on.
  const asked = Date.parse(currentRoute().params.at ?? "") || shown;
  if (direction < 0 && shown > first) visit(shown - 1);
  if (direction > 0 && shown < last) visit(Math.min(last + 1, Math.max(shown + 1.5 * period, asked + period / 2)));
}

/** @param {Timeline} timeline */
export function togglePause({ head, status }) {
  go(hrefWith({ at: currentRoute().params.at ? null : (head?.time ?? status?.time) }));
}

/** @param {Timeline} timeline */
export function timeBar(timeline) {
  const { first, last, shown } = extentOf(timeline);
  const isPast = Boolean(currentRoute().params.at);
  const position = dragged ?? (isPast ? shown : last);
  const ticks = timeline.events.filter((event) => Date.parse(event.time) >= first - 1).map((event) => (
    h("i", { class: event.kind === "finding_resolved" ? "" : event.severity, style: { left: `${(100 * (Date.parse(event.time) - first)) / Math.max(1, last - first)}%` } })));
  const slider = h("input", {
    type: "range", min: Math.min(first, last), max: last + 1, step: 1, value: dragged ?? (isPast ? shown : last + 1), "aria-label": "Time", "aria-valuetext": dateTime(position),
    oninput: (/** @type {Event} */ event) => {
      dragged = Number(valueOf(event));
      redraw();
    },
    onchange: (/** @type {Event} */ event) => {
      dragged = null;
      if (Number(valueOf(event)) > last) go(hrefWith({ at: null }));
      else visit(Number(valueOf(event)));
    },
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      if (!event.key.startsWith("Arrow")) return;
      event.preventDefault();
      step(timeline, event.key === "ArrowLeft" || event.key === "ArrowDown" ? -1 : 1);
    },
  });
  const choose = (/** @type {Event} */ event) => {
    const moment = Date.parse(valueOf(event));
    if (moment && valueOf(event) !== dateTime(position).replace(" ", "T")) visit(moment + 999);
  };
  const picker = h("input", {
    type: "datetime-local", step: 1, "aria-label": "Go to a time", value: dateTime(position).replace(" ", "T"), onchange: choose,
  });
  const age = last > shown ? `${span((last - shown) / 1000)} back` : "Paused";
  const state = isPast ? age : timeline.isStale ? "Stale" : "Live";
  return h("footer.time", { class: isPast ? "past" : timeline.isStale && "stale", role: "group", "aria-label": "Time control" },
    h("div.tools", {},
      iconButton("back", "Previous sweep ( [ )", () => step(timeline, -1), shown <= first),
      iconButton(isPast ? "play" : "pause", isPast ? "Back to live (p)" : "Pause (p)", () => togglePause(timeline)),
      iconButton("forward", "Next sweep ( ] )", () => step(timeline, 1), !isPast || shown >= last)),
    h("span.faint.wide", {}, clock(first)),
    h("div.track", {}, h("div.ticks", {}, ticks), slider),
    h("label.wide", {}, picker, h("span.faint", {}, zone(position))),
    h("span.state", {}, h("i"), state));
}
