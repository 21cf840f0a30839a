// Findings, with what to do and the way to each one's evidence.

import { csvButton } from "./csv.js";
import { h } from "./dom.js";
import { badge } from "./icons.js";
import { action } from "./parts.js";
import { anchor, hrefOf, hrefOfPlace } from "./route.js";
import { clock, counted, portName, titleOf } from "./words.js";

/** @param {Overview["finding_counts"]} counts */
export function countsInWords({ critical, warning }) {
  return [critical && counted(critical, "critical finding"), warning && counted(warning, "warning")].filter(Boolean).join(" and ");
}

/** @param {Finding} finding */
export function findingName({ kind, ports }) {
  return ports.length ? `${titleOf(kind)} at ${portName(ports[0])}` : titleOf(kind);
}

/** Advice quotes commands in backticks. @param {string} text */
function withCommands(text) {
  return text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", {}, part) : part));
}

/** In a report the map is further down the page, and the address may already be right. @param {string} id */
function showOnMap(id) {
  const onclick = () => document.getElementById("map")?.scrollIntoView();
  return h("a.button", { href: hrefOf("map", { finding: id }), onclick }, "Show on map");
}

/** @param {Finding} finding @param {string} [view] the one that shows it, to which no button leads; a report also lists GUIDs */
export function findingItem(finding, view) {
  const { id, kind, severity, ports, victims, opened, state } = finding;
  const places = ports.slice(0, 4).map((port, at) => [at > 0 && (ports.length === 2 ? " ↔ " : ", "), anchor(hrefOfPlace(port), portName(port))]);
  const age = [opened && `since ${clock(opened)}`, state === "holding" && "not in this sweep"].filter(Boolean).join(" · ");
  return h(`article.finding.${severity}`, { key: id, "data-kind": kind },
    badge(severity),
    h("div", {},
      h("header", {}, h("h3", {}, titleOf(kind)), h("span.places", {}, places, ports.length > 4 && ", …"), h("span.age", {}, age)),
      h("p", {}, finding.summary),
      view === "report" && ports.map((port) => h("p.faint", {}, h("code", {}, `${port.guid}:${port.port}`), " ", port.name)),
      h("p.advice", {}, h("strong", {}, "Next "), withCommands(finding.advice)),
      ports.length > 0 && h("div.tools", {},
        view !== "host" && /^[^[,…]+$/.test(finding.host_list) && action(hrefOf("host", { host: finding.host_list }), "Open host"),
        view !== "map" && showOnMap(id),
        view !== "link" && action(hrefOfPlace(ports[0]), ports[0].port ? "Open link" : "Open switch"),
        victims > 0 && action(hrefOf("links", { finding: id, sort: "stall" }), `${counted(victims, "port")} held up`))));
}

/** @param {Finding[]} findings @param {string} time */
export function findingsCsv(findings, time) {
  return csvButton("findings", time, () => findings.map(({ severity, kind, state, opened, ports, victims, summary, advice }) => (
    { severity, kind, state, opened, ports: ports.map(portName).join(", "), guids: ports.map((it) => `${it.guid}:${it.port}`).join(" "), victims, summary, advice })));
}
