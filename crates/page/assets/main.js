// The page: it follows the URL and the server, and loads the view for both.

import { Refusal, get } from "./api.js";
import { h, mount, redraw } from "./dom.js";
import { TABS, notice, setTheme, topBar } from "./frame.js";
import { action, empty } from "./parts.js";
import { currentRoute, go, hrefOf, hrefWith } from "./route.js";
import { step, timeBar, togglePause } from "./time-bar.js";
import { startTooltips } from "./tooltip.js";
import { eventsView } from "./view-events.js";
import { hostView } from "./view-host.js";
import { hostsView } from "./view-hosts.js";
import { jobsView } from "./view-jobs.js";
import { linkView } from "./view-link.js";
import { linksView } from "./view-links.js";
import { mapView } from "./view-map.js";
import { nodeView } from "./view-node.js";
import { overviewView } from "./view-overview.js";
import { worstView } from "./view-worst.js";
import { capitalized, clock } from "./words.js";

const POLL_MS = 1000;
const STATUS_PATIENCE_MS = 8000;
/** The server keeps a past sweep in memory only while it is asked for. */
const REMINDER_MS = 60_000;
const EVENTS_MARKED = 200;
/** A time so many intervals after the last sweep lies in a gap. */
const GAP_SWEEPS = 3;

/** @type {Map<string, (params: Route["params"], status: Status) => Promise<View>>} */
const VIEWS = new Map(Object.entries({
  overview: overviewView, map: mapView, links: linksView, link: linkView, node: nodeView, jobs: jobsView, events: eventsView,
  hosts: hostsView, host: hostView, job: hostView, worst: worstView,
}));

/** @type {import("./time-bar.js").Timeline} */
const timeline = { status: null, since: null, events: [], head: undefined, isStale: false };
/** @type {View & {name?: string, offset?: string}} */
let view = { title: "", draw: () => empty("Loading…") };
let isGone = false;
/** The URL and the sweep that `view` is of. */
let loaded = "";
let latestRequest = 0;

/** @param {string} why @returns {View} */
function refused(why) {
  const way = currentRoute().params.at ? action(hrefWith({ at: null }), "Back to live") : action(hrefOf("overview"), "Overview");
  return { title: "Nothing to show", draw: () => h("section.card", {}, empty("Nothing to show", `${capitalized(why)}.`), h("p.centre", {}, way)) };
}

/** @param {Status} status @returns {Promise<View>} */
async function viewOf(status) {
  const { view: name, params } = currentRoute();
  if (!status.time && !params.at) {
    return { title: "Starting", draw: () => empty("Waiting for the first sweep", `${capitalized(status.problem ?? "")}.`) };
  }
  try {
    return (await VIEWS.get(name)?.(params, status)) ?? refused("there is no such view");
  } catch (error) {
    if (error instanceof Refusal) return refused(error.message);
    throw error;
  }
}

/** Loads the view, unless neither the URL nor the sweep has changed. */
async function refresh() {
  const { status } = timeline;
  const route = currentRoute();
  const wanted = `${location.hash} ${route.params.at ? Math.floor(Date.now() / REMINDER_MS) : [status?.time, status?.problem]}`;
  if (!status || wanted === loaded) return;
  const request = ++latestRequest;
  loaded = wanted;
  const next = await viewOf(status).catch((error) => {
    loaded = "";
    throw error;
  });
  if (request !== latestRequest) return;
  show(next);
}

function nameOfView() {
  const { view: name, params } = currentRoute();
  return [name, params.port, params.node, params.host, name === "job" ? params.job : ""].join();
}

/** @param {View} next */
function show(next) {
  const [name, { offset }] = [nameOfView(), currentRoute().params];
  const isAnother = view.name !== undefined && name !== view.name;
  if (isAnother || offset !== view.offset) scrollTo(0, 0);
  view = { ...next, name, offset };
  timeline.head = view.head;
  document.title = `${view.title} · fabwatch`;
  redraw();
  // What had the focus has gone with the last view.
  if (isAnother && document.activeElement === document.body) document.querySelector("main")?.focus({ preventScroll: true });
}

/** A request that got no answer means that the server is gone; anything else is a fault here. @param {unknown} error */
function lose(error) {
  isGone = true;
  if (nameOfView() !== view.name) show({ title: "No answer", draw: () => empty("The server does not answer", "This view will come when it does.") });
  redraw();
  if (error instanceof TypeError && !/fetch|network|load failed/i.test(error.message)) reportError(error);
}

/** What the time control marks. It can do without. @param {Status} status @param {Status | null} before */
async function updateTimeline(status, before) {
  const ignore = () => null;
  if (!status.time) return;
  if (status.events !== before?.events || !before.time) {
    timeline.events = (await get("events", { limit: EVENTS_MARKED }).catch(ignore))?.events ?? [];
  }
  if (status.history && !timeline.since) timeline.since = (await get("history").catch(ignore))?.since ?? null;
}

async function poll() {
  try {
    if (!document.hidden || !timeline.status) {
      const [before, status] = [timeline.status, await get("status", {}, STATUS_PATIENCE_MS)];
      const hasChanged = isGone || JSON.stringify(status) !== JSON.stringify(before);
      [timeline.status, isGone] = [status, false];
      const shown = view;
      await Promise.all([refresh(), updateTimeline(status, before)]);
      if (hasChanged && (view === shown || status.events !== before?.events)) redraw();
    }
  } catch (error) {
    lose(error);
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

function staleness() {
  const { status } = timeline;
  const [asked, shown] = [currentRoute().params.at, view.head].map((it) => Date.parse(typeof it === "object" ? it.time : (it ?? "")));
  if (!isGone && asked - shown > 1000 * (GAP_SWEEPS * Math.max(view.head?.seconds ?? 0, status?.interval_seconds ?? 0) + 1)) {
    return `No sweep was made at ${clock(asked)}. This is the last one before that, from ${clock(shown)}.`;
  }
  const age = status?.time ? ` The last sweep is from ${clock(status.time)}.` : "";
  if (isGone) return `The server does not answer, and the page keeps trying.${age}`;
  return status?.time && status.problem ? `This data is stale: ${status.problem}.${age}` : null;
}

function draw() {
  const problem = staleness();
  timeline.isStale = problem !== null;
  const isOld = timeline.isStale && !currentRoute().params.at;
  return [
    topBar(timeline.status, view.head),
    notice(problem),
    h("main", { key: view.name, tabindex: -1, class: isOld && "old", "data-view": view.name?.split(",")[0], "data-time": view.head?.time }, view.draw()),
    timeBar(timeline),
  ];
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const isTyping = event.target instanceof Element && event.target.matches("input:not([type=range]), select");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const tab = TABS[Number(event.key) - 1];
  if (tab) go(hrefOf(tab));
  else if (event.key === "/") document.getElementById("search")?.focus();
  else if (event.key === "[" || event.key === "]") step(timeline, event.key === "[" ? -1 : 1);
  else if (event.key === "p") togglePause(timeline);
  else return;
  event.preventDefault();
}

setTheme();
mount(draw);
startTooltips();
addEventListener("keydown", onKey);
addEventListener("hashchange", () => refresh().catch(lose));
poll();
