// A link as a row, on screen and in a file. Each figure on screen is that of the higher end.

import { h } from "./dom.js";
import { badge } from "./icons.js";
import { meter } from "./parts.js";
import { anchor, hrefOfPlace } from "./route.js";
import { byteRate, number, percent, portName, titleOf } from "./words.js";

/** @param {LinkRow} link @param {(end: LinkEnd) => Figure | undefined} figure */
export function higher({ a, b }, figure) {
  const known = [figure(a), b && figure(b)].filter((value) => typeof value === "number");
  return known.length ? Math.max(...known) : null;
}

/** What is unusual about it, if anything is. @param {LinkRow} link */
export function stateOf({ a, b, state }) {
  if (state !== "active") return state === "down" ? "Down" : "Not Active";
  const unread = [a, b].find((end) => end && end.status !== "ok");
  return unread ? titleOf(unread.status) : null;
}

/** @param {Figure} value @param {boolean} [isBad] */
function count(value, isBad = false) {
  return h("span", { class: isBad ? "bad" : !value && "faint" }, number(value));
}

/** Names differ at their ends, so one that is too long loses its start. @param {PortLabel} place */
function nameCell(place) {
  return h("span.tail", {}, h("bdi", {}, portName(place)));
}

/** @type {Record<string, Column<LinkRow>>} */
export const LINK = {
  from: {
    title: "Port", sort: "name", look: "name",
    cell: (link) => [anchor(hrefOfPlace(link.a), nameCell(link.a)), link.severity && badge(link.severity), link.state !== "active" && h("span.tag.narrow", {}, stateOf(link))],
  },
  to: { title: "Other end", look: "name", cell: ({ b }) => (b ? nameCell(b) : h("span.faint", {}, "does not answer")) },
  rate: { title: "Rate", look: "wide", cell: (link) => [link.rate, stateOf(link) && h("span.tag", {}, stateOf(link))] },
  used: { title: "Used", sort: "utilization", look: "number", cell: (link) => meter(higher(link, (end) => end.utilization)) },
  bytes: { title: "Traffic", look: "number wide", cell: (link) => byteRate(higher(link, (end) => end.bytes_per_second)) },
  packets: { title: "Packets/s", sort: "packets", look: "number wide", cell: (link) => count(higher(link, (end) => end.packets_per_second)) },
  stall: { title: "Stall", sort: "stall", look: "number wide", cell: (link) => meter(higher(link, (end) => end.stall), "stall") },
  errors: {
    title: "Errors/s", sort: "errors", look: "number",
    cell: (link) => {
      const errors = higher(link, (end) => end.errors_per_second);
      return count(errors, Boolean(errors));
    },
  },
};

/** The column that a table gains when it is ordered by something that it would not show. @type {Record<string, Column<LinkRow> | undefined>} */
export const BY_ORDER = {
  idle: { title: "Sent by this port", sort: "idle", look: "number", cell: (link) => meter(link.a.utilization) },
  discards: { title: "Discarded", sort: "discards", look: "number", cell: (link) => percent(higher(link, (end) => end.discards)) },
  stall: { ...LINK.stall, look: "number" },
  errors: LINK.errors,
};

/** @param {string} category @param {number} threshold @returns {Column<LinkRow>} */
export function scoreColumn(category, threshold) {
  const cell = (/** @type {LinkRow} */ link) => {
    const score = higher(link, (end) => end.scores[category]);
    return count(score, threshold > 0 && (score ?? 0) >= threshold);
  };
  return { title: titleOf(category), sort: category, look: "number wide", cell };
}

/** @param {LinkRow} link @returns {CsvRow} */
export function linkRecord({ a, b, state, rate, severity }) {
  const fields = /** @type {const} */ ([
    "label", "guid", "port", "lid", "status", "utilization", "stall", "discards",
    "bytes_per_second", "packets_per_second", "errors_per_second",
  ]);
  const ends = Object.entries({ a, b }).flatMap(([side, end]) => [
    ...fields.map((field) => [`${side}_${field}`, end?.[field] ?? null]),
    ...Object.keys(a.scores).map((category) => [`${side}_${category}`, end?.scores[category] ?? null]),
  ]);
  return { state, rate, severity, ...Object.fromEntries(ends) };
}
