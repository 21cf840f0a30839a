// What happened, on a timeline and as a list.

import { Refusal, get, getEvents } from "./api.js";
import { csvButton } from "./csv.js";
import { h } from "./dom.js";
import { badge } from "./icons.js";
import { action, condition, empty, filterBox, heading } from "./parts.js";
import { anchor, hrefOf, hrefOfPlace, hrefWith } from "./route.js";
import { table } from "./table.js";
import { clock, counted, titleOf } from "./words.js";

const FETCHED = 1000;
const LISTED = 200;
/** Events that are closer than about so many pixels share a mark. */
const MARK_WIDTH = 20;
const LANES = [["Findings", "finding_"], ["Links", "link_"], ["Nodes", "node_", "lid_"], ["Fabric", ""]];

/** @param {FabricEvent} event @returns {Verdict | null} */
function toneOf({ kind, severity }) {
  if (["finding_resolved", "link_up", "fabric_regained"].includes(kind)) return "ok";
  if (kind === "finding_expired") return "unknown";
  return kind === "fabric_lost" ? "critical" : severity;
}

/** @param {FabricEvent} event */
function nameOf({ kind, finding }) {
  return finding ? `${titleOf(finding)}: ${kind.replace("finding_", "")}` : titleOf(kind);
}

/** @param {FabricEvent} event */
function mark(event) {
  const tone = toneOf(event);
  return tone ? badge(tone) : h("i.dot");
}

/** Its link or switch as it was then, if that sweep is still known. @param {FabricEvent} event @param {Status} status */
function hrefOfEvent({ ports: [place], time }, { history, oldest }) {
  if (!history && time < (oldest ?? "")) return null;
  if (!place) return hrefOf("overview", { at: time });
  return place.port ? hrefOf("link", { port: `${place.guid}:${place.port}`, at: time }) : hrefOf("node", { node: place.guid, at: time });
}

/** @param {FabricEvent[]} events @param {number} until @param {Status} status */
function timeline(events, until, status) {
  const since = Math.min(Date.parse(events[0].time), until - 60_000);
  const share = (/** @type {FabricEvent} */ event) => Math.min(1, (Date.parse(event.time) - since) / (until - since));
  const byLane = Map.groupBy(events, ({ kind }) => LANES.find(([, ...starts]) => starts.some((start) => kind.startsWith(start)))?.[0]);
  const lanes = LANES.map(([name]) => {
    const marks = [...Map.groupBy(byLane.get(name) ?? [], (event) => Math.round((innerWidth / MARK_WIDTH) * share(event))).values()].map((group) => {
      const worst = group.find((it) => toneOf(it) === "critical") ?? group.find((it) => toneOf(it) === "warning") ?? group[0];
      const words = [clock(worst.time), ...group.slice(0, 5).map(nameOf), ...(group.length > 5 ? [`and ${group.length - 5} more`] : [])].join("\n");
      return h("a", { href: hrefOfEvent(worst, status), tabindex: -1, "data-tip": words, "aria-label": words, style: { left: `${100 * share(worst)}%` } }, mark(worst));
    });
    return [h("span", {}, name), h("div.lane", {}, marks)];
  });
  return h("figure.timeline", {}, lanes, h("div.x", {}, [since, (since + until) / 2, until].map((moment) => h("span", {}, clock(moment)))));
}

/** @param {Status} status @returns {Column<FabricEvent>[]} */
const columns = (status) => [
  { title: "Time", cell: (event) => anchor(hrefOfEvent(event, status), clock(event.time)) },
  { title: "Event", look: "lead", cell: (event) => [mark(event), nameOf(event)] },
  { title: "What happened", look: "prose", cell: (event) => event.summary },
  { title: "", look: "number wide", cell: ({ ports: [place] }) => place && action(hrefOfPlace(place), place.port ? "Link" : "Switch") },
];

/** @param {Route["params"]} params @param {Status} status @returns {Promise<View>} */
export async function eventsView({ at, filter, port, all }, status) {
  // A filter that names nodes is searched for in the whole history; any other is words to look for.
  const ofTarget = (/** @type {string | undefined} */ target) => getEvents(status, at, FETCHED, target);
  let isByTarget = status.history && Boolean(filter);
  const plain = (/** @type {unknown} */ error) => {
    if (!(error instanceof Refusal) || !isByTarget) throw error;
    isByTarget = false;
    return ofTarget(port);
  };
  const [known, head] = await Promise.all([ofTarget(filter || port).catch(plain), get("nodes", { at, filter: (port ?? filter)?.split(":")[0] }).catch(() => undefined)]);
  const [text, number] = [filter?.toLowerCase() ?? "", /:(\d+)$/.exec(filter ?? "")?.[1]];
  const isNamed = (/** @type {FabricEvent["ports"][0]} */ it) => !port && head?.nodes.some((node) => node.guid === it.guid) && (!number || Number(number) === it.port);
  const events = known.filter((event) => (
    (isByTarget || `${nameOf(event)} ${event.summary}`.toLowerCase().includes(text) || event.ports.some(isNamed))
    && (!port || event.ports.some((it) => port === it.guid || port === `${it.guid}:${it.port}`))));
  const until = Date.parse(head?.time ?? at ?? "") || Date.now();
  const listed = events.slice(all ? 0 : -LISTED).reverse();
  const records = () => events.map(({ time, kind, finding, severity, ports, summary }) => (
    { time, kind, finding, severity, ports: ports.map((it) => `${it.guid}:${it.port}`).join(" "), summary }));
  const place = port?.replace(/^[^:]*/, (guid) => head?.nodes[0]?.label ?? guid);
  const draw = () => [
    heading("Events", `${counted(events.length, "event")}${known.length >= FETCHED ? ` among the last ${FETCHED}` : ""}. Choose a time to see the fabric as it was.`,
      place && condition(`At ${place}`, "port"), filterBox("Words, NODE:PORT or host list", filter), csvButton("events", new Date(until).toISOString(), records)),
    events.length
      ? [h("section.card", {}, timeline(events, until, status)), h("section.card.events", {}, table(columns(status), listed),
        listed.length < events.length && h("p.note", {}, anchor(hrefWith({ all: 1 }), `Show ${counted(events.length - listed.length, "older event")}`)))]
      : h("section.card", {}, empty("No events", "Links that drop, nodes that restart, and findings that open or end are listed here.")),
  ];
  return { title: "Events", head, draw };
}
