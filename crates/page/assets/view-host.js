// One host or one job: its findings, its links, and what was wrong before.

import { get } from "./api.js";
import { csvButton } from "./csv.js";
import { h } from "./dom.js";
import { findingItem, findingName } from "./findings.js";
import { badge } from "./icons.js";
import { LINK } from "./link-columns.js";
import { action, banner, card, empty } from "./parts.js";
import { anchor, hrefOf, hrefOfPlace } from "./route.js";
import { table } from "./table.js";
import { clock, counted, shortened, span } from "./words.js";

const LINKS_SHOWN = 16;

/** @param {NonNullable<HostPage["timeline"]>} timeline @param {string} time */
function timelineCard({ since, episodes, unwatched }, time) {
  const [first, last] = [since, time].map((it) => Date.parse(it));
  const stretch = (/** @type {string} */ start, /** @type {string | null} */ end) => {
    const [from, to] = [start, end ?? time].map((it) => Math.max(0, Date.parse(it) - first) / Math.max(1, last - first));
    return { left: `${100 * Math.min(from, 0.995)}%`, width: `${100 * (to - from)}%` };
  };
  const gaps = unwatched.map(([start, end]) => h("i.gap", { style: stretch(start, end), "data-tip": `Not watched\n${clock(start)} to ${clock(end)}` }));
  const row = (/** @type {Episode} */ episode) => {
    const { start, end, severity } = episode;
    const when = end ? `${clock(start)} to ${clock(end)}` : `since ${clock(start)}`;
    return h(`div.episode.${severity}`, {},
      h("div", {}, badge(severity), h("strong", {}, findingName(episode)), " ", h("span.faint", {}, when)),
      h("div.span", {}, gaps, h("a", { href: hrefOf("overview", { at: start }), style: stretch(start, end), "aria-label": `The fabric at ${clock(start)}` })),
      h("p", {}, `At its worst: ${episode.summary}`));
  };
  const missed = unwatched.reduce((sum, [start, end]) => sum + Date.parse(end) - Date.parse(start), 0);
  const records = () => episodes.map(({ start, end, severity, kind, summary }) => ({ start, end, severity, kind, summary }));
  return card(`Since ${clock(since)}`, episodes.length > 0 && csvButton("timeline", time, records),
    episodes.length ? episodes.map(row) : empty("No finding in that time"),
    missed >= 1000 && h("p.note", {}, `Of that time, ${span(missed / 1000)} were not watched.`));
}

/** @param {HostVerdict} verdict */
function inWords({ links, expected_links: expected, reason }) {
  return [`${links} of ${counted(expected, "link")}`, reason].filter(Boolean).join(" · ");
}

/** @param {Route["params"]} params @returns {Promise<View>} */
export async function hostView({ at, host, job }) {
  // A list of one matches the whole name, and no longer one.
  const chosen = job ? { job } : { filter: `${host},${host}` };
  const [page, { links, total }] = await Promise.all([get("host", { at, host, job }), get("links", { ...chosen, at, sort: job ? "errors" : "name", limit: LINKS_SHOWN })]);
  const { findings, nearby, held_up_by: causes, verdicts, timeline } = page;
  const title = job ? `Job ${job}` : page.host_list;
  const about = job ? `${counted(page.hosts, "host")}: ${shortened(page.host_list, 400)}` : inWords(verdicts[0]);
  const draw = () => [
    banner(page.status, title, about),
    card("Findings", [action(hrefOf("map", chosen), "Show on map"), action(hrefOf("events", { filter: page.host_list }), "Events")],
      findings.map((finding) => findingItem(finding, job ? "job" : "host")),
      causes.length > 0 && h("p.note", {}, "Its links wait because of congestion elsewhere:"),
      causes.map((finding) => findingItem(finding)),
      nearby.length > 0 && h("p.note", {}, job ? "On its switches, and on the routes among its hosts:" : "On its switches, and so no fault of its own:"),
      nearby.map((finding) => findingItem(finding)),
      !findings.length && !causes.length && !nearby.length && empty(page.status === "ok" ? "No fault in what was checked" : "No finding, but not all of it could be judged")),
    job && verdicts.length > 0 && card("Hosts that are not well", null, table([
      { title: "Host", cell: (it) => [anchor(hrefOf("host", { host: it.name }), it.name), badge(it.status)] },
      { title: "Why", look: "prose", cell: inWords },
    ], verdicts, { href: (it) => hrefOf("host", { host: it.name }) })),
    timeline ? timelineCard(timeline, page.time) : h("p.faint", {}, "A server with --history also shows what was wrong before."),
    card("Links", total > links.length && action(hrefOf("links", chosen), `All ${counted(total, "link")}`), table(Object.values(LINK), links, { href: (link) => hrefOfPlace(link.a) })),
  ];
  return { title, head: page, draw };
}
