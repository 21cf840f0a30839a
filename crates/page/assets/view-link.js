// One link: both ends, their figures over time, and every counter.

import { get } from "./api.js";
import { cableCards } from "./cable.js";
import { sparkline, timeChart } from "./charts.js";
import { csvButton } from "./csv.js";
import { h } from "./dom.js";
import { findingItem } from "./findings.js";
import { badge } from "./icons.js";
import { stateOf } from "./link-columns.js";
import { action, card, choice, facts, heading, meter } from "./parts.js";
import { anchor, hrefOf, hrefOfPlace, hrefWith } from "./route.js";
import { table } from "./table.js";
import { UNKNOWN, byteRate, bytes, grouped, number, percent, portName, technologyOf, titleOf } from "./words.js";

/** @typedef {{end: LinkEnd, page: EndPage}} Side */

/** In seconds. */
const RANGES = new Map([["1h", 3600], ["6h", 21_600], ["24h", 86_400], ["7d", 604_800]]);

/** @param {Side} side */
function endFacts({ end, page }) {
  return h("div.end", {},
    h("h2", {}, anchor(hrefOfPlace({ guid: end.guid }), end.label), h("span.faint", {}, ` port ${end.port}`)),
    facts([
      ["Kind", end.kind === "host" ? "adapter" : end.kind], ["Panel", end.panel], ["LID", end.lid], ["GUID", h("code", {}, end.guid)],
      ["Counters", end.status !== "ok" && titleOf(end.reason ?? end.status)],
      ["Link quality", page.gauges.find(([title]) => title === "link quality")?.[1]],
      ["Lanes lost", page.lanes_lost > 0 && page.lanes_lost], ["Last down", page.down_reason],
    ]));
}

/** @param {LinkRow} link */
function cableBetween(link) {
  const way = (/** @type {LinkEnd | null} */ end) => `${byteRate(end?.bytes_per_second)} · ${percent(end?.utilization)}`;
  return h("div.wire", { class: `${link.severity ?? ""} ${link.state}` },
    h("span", {}, `${way(link.a)} →`),
    h("div", {}, h("b", {}, link.severity && badge(link.severity), [link.rate, link.gbps && `${number(link.gbps)} Gb/s`, stateOf(link)].filter(Boolean).join(" · "))),
    h("span", {}, `← ${way(link.b)}`));
}

/** @param {string[]} times @param {Side[]} sides */
function charts(times, sides) {
  /** @param {(page: EndPage) => Figure[] | undefined} values */
  const series = (values) => sides.map(({ end, page }) => ({ name: portName(end), values: values(page) ?? times.map(() => null) }));
  const counter = (/** @type {string} */ name) => series((page) => page.counters.find((it) => it.name === name)?.series);
  const rising = new Set(sides.flatMap(({ page }) => page.counters.filter((it) => it.is_error && it.series.some(Boolean)).map((it) => it.name)));
  return h("div.pair", {},
    [...rising].map((name) => card(`${titleOf(name)} a second`, null, timeChart(times, counter(name), number, 0.1))),
    card("Utilization, by sender", null, timeChart(times, series((page) => page.utilization), percent, 0.1)),
    card("Stall: time spent waiting to send", null, timeChart(times, series((page) => page.stall), percent, 0.1)),
    rising.size % 2 === 1 && card("Packets sent a second", null, timeChart(times, counter("xmit_packets"), number, 10)));
}

/** @param {CounterRow} row */
function totalOf({ value, unit_bytes }) {
  if (value !== null && unit_bytes) return bytes(value * unit_bytes);
  return (value ?? 0) < 1e6 ? grouped(value) : number(value);
}

/** @param {Side} side @param {number} place @param {string} time */
function counters({ end, page }, place, time) {
  const csv = csvButton("counters", time, () => page.counters.map(({ name, value, unit_bytes, rate, flag }) => (
    { node: end.label, guid: end.guid, port: end.port, counter: name, value, unit_bytes, rate, flag })));
  /** @param {CounterRow} row @param {string} text */
  const toned = (row, text) => h("span", { class: row.is_error && row.rate ? "bad" : !row.value && "faint" }, text);
  return h("div.stack", {},
    card(`Counters of ${portName(end)}`, csv, table([
      { title: "Counter", cell: (row) => [toned(row, row.name), row.flag && h("span.tag", {}, row.flag)] },
      { title: "Total", look: "number", cell: (row) => toned(row, totalOf(row)) },
      { title: "Rate", look: "number", cell: (row) => toned(row, row.rate === null ? UNKNOWN : row.unit_bytes ? byteRate(row.rate) : `${number(row.rate)}/s`) },
      { title: "Trend", look: "number wide", cell: (row) => row.series.some(Boolean) && sparkline(row.series, `series${place}`) },
    ], page.counters)),
    page.vls.length > 0 && card("Virtual lanes", null, table([
      { title: "Lane", cell: (lane) => `VL ${lane.vl}` },
      { title: "Utilization", look: "number", cell: (lane) => meter(lane.utilization) },
      { title: "Traffic", look: "number", cell: (lane) => byteRate(lane.bytes_per_second) },
      { title: "Stall", look: "number", cell: (lane) => meter(lane.stall, "stall") },
    ], page.vls)),
    page.error_info.length > 0 && card("Error records", null, table([
      { title: "Counter", cell: (record) => [record.counter, record.new && h("span.tag", {}, "new")] },
      { title: "Cause", look: "prose", cell: (record) => record.cause },
    ], page.error_info)));
}

/** @param {Route["params"]} params @param {Status} status @returns {Promise<View>} */
export async function linkView({ at, port, range }, status) {
  const [seconds, until] = [RANGES.get(range ?? ""), Date.parse(at ?? status.time ?? "") || Date.now()];
  const page = await get("link", { at, port, since: seconds && new Date(until - 1000 * seconds).toISOString() });
  const { link, times, time } = page;
  const sides = [{ end: link.a, page: page.a }, ...(link.b && page.b ? [{ end: link.b, page: page.b }] : [])];
  const title = sides.map(({ end }) => portName(end)).join(" ↔ ");
  const records = () => times.flatMap((moment, place) => sides.map(({ end, page: { utilization, stall, counters: rows, gauge_series: gauges } }) => ({
    time: moment, node: end.label, port: end.port, utilization: utilization[place], stall: stall[place],
    ...Object.fromEntries(rows.map((row) => [`${row.name}_per_second`, row.series[place]])),
    ...Object.fromEntries(Object.entries(gauges).map(([name, values]) => [name, values?.[place] ?? null])),
  })));
  const draw = () => [
    heading(title, `${technologyOf(page)} link`,
      status.history && choice("Period", ["", ...RANGES.keys()].map((it) => [it || "Recent", hrefWith({ range: it }), it === (range ?? "")])),
      action(hrefOf("map", { open: link.a.guid, filter: `${link.a.guid}:${link.a.port}` }), "Show on map"),
      action(hrefOf("events", { port: `${link.a.guid}:${link.a.port}` }), "Events"),
      csvButton("series", time, records)),
    h("section.card.ends", {}, endFacts(sides[0]), cableBetween(link), sides[1] ? endFacts(sides[1]) : h("div.end.faint", {}, "Nothing at the other end says who it is.")),
    h("section.card", { hidden: !page.findings.length && !page.held_up_by.length },
      page.findings.map((finding) => findingItem(finding, "link")),
      page.held_up_by.length > 0 && h("p.note", {}, "This link waits because of congestion elsewhere:"),
      page.held_up_by.map((finding) => findingItem(finding))),
    charts(times, sides),
    cableCards(times, sides),
    h("div.pair", {}, sides.map((side, place) => counters(side, place, time))),
  ];
  return { title, head: page, draw };
}
