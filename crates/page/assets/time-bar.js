// The control that moves the whole page into the past.

import { get } from "./api.js";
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
let isEdited = false;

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
  if (direction < 0 && shown > first) visit(shown - 1);
  if (direction > 0 && shown < last) nextSweep(shown, last, period).then(visit, () => {});
}

/** A sweep is found by a time at or after its own, so this looks ever further ahead, and then narrows down.
 * @param {number} shown @param {number} last @param {number} period */
async function nextSweep(shown, last, period) {
  const sweepBy = (/** @type {number} */ moment) => get("jobs", { at: new Date(moment).toISOString() }).then((it) => Date.parse(it.time), () => shown);
  let [before, after] = [shown, Math.min(last + 1, shown + 1.5 * (period || 1000))];
  while (after <= last && (await sweepBy(after)) <= shown) [before, after] = [after, Math.min(last + 1, 2 * after - shown)];
  while (after - before > 1.5 * (period || 1000)) {
    const middle = (before + after) / 2;
    if ((await sweepBy(middle)) > shown) after = middle;
    else before = middle;
  }
  return (await sweepBy(after)) + 1;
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
    if (moment && isEdited) visit(moment + 999);
    isEdited = false;
  };
  const picker = h("input", {
    type: "datetime-local", step: 1, "aria-label": "Go to a time", value: dateTime(position).replace(" ", "T"),
    // Every digit that is typed is a change, so a time counts once it is left, or confirmed.
    oninput: () => (isEdited = true), onblur: choose, onkeydown: (/** @type {KeyboardEvent} */ event) => event.key === "Enter" && choose(event),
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
    h("span.state", {}, h("i"), h("span.narrow", {}, clock(position)), h("span", { class: isPast && "wide" }, state)));
}
