// A switch as its front panel, or an adapter as its ports.

import { get } from "./api.js";
import { csvButton } from "./csv.js";
import { h } from "./dom.js";
import { findingItem } from "./findings.js";
import { badge } from "./icons.js";
import { LINK, higher, linkRecord, stateOf } from "./link-columns.js";
import { action, card, facts, heading } from "./parts.js";
import { hrefOf, hrefOfPlace } from "./route.js";
import { classOf, currentScale, figuresInWords, key, levelOf, scaleChoice, scaleKeys } from "./scales.js";
import { table } from "./table.js";
import { capitalized, counted, portName } from "./words.js";

/** @param {PanelPort} port */
function socket({ port, panel, link, is_missed: isMissed }) {
  const name = `Port ${port}${panel ? ` (panel ${panel})` : ""}`;
  if (isMissed) return h("span.socket", { "data-tip": `${name}\nA cable belongs here` }, h("b", {}, port), h("i.down", {}, badge("warning")));
  if (!link) return h("span.socket.vacant", { "data-tip": `${name}\nNo link` }, h("b", {}, port), h("i"));
  /** @type {Shaded} */
  const figures = {
    utilization: higher(link, (end) => end.utilization),
    stall: higher(link, (end) => end.stall),
    errors_per_second: higher(link, (end) => end.errors_per_second),
  };
  const words = [`${name} to ${link.b ? portName(link.b) : "a node that does not answer"}`, [link.rate, stateOf(link)].filter(Boolean).join(" · "), figuresInWords(figures)].join("\n");
  const scale = currentScale();
  const shade = link.state === "down" ? "down" : classOf(levelOf(scale, figures));
  return h("a.socket", { href: hrefOfPlace(link.a), "data-tip": words, "aria-label": words },
    h("b", {}, port, link.b?.kind === "switch" && link.a.kind === "switch" && h("small", {}, "⇅")),
    h("i", { class: shade }, link.severity ? badge(link.severity) : scale.format(figures[scale.field])));
}

/** Odd ports are above even ones, in banks, as on the hardware. @param {PanelPort[]} ports */
function frontPanel(ports) {
  const size = ports.length % 6 === 0 ? 6 : 8;
  const banks = [...Map.groupBy(ports, (_, at) => Math.floor(at / size)).values()];
  return h("div.chassis", { class: ports.length > 40 && "many" }, banks.map((bank) => h("div.bank", {}, bank.map(socket))));
}

/** @param {Route["params"]} params @returns {Promise<View>} */
export async function nodeView({ at, node: target }) {
  const page = await get("node", { at, node: target });
  const { node, ports, findings } = page;
  const sockets = ports.filter((port) => !port.is_internal);
  const links = ports.flatMap((port) => port.link ?? []);
  const hex = (/** @type {number} */ value) => value > 0 && h("code", {}, `0x${value.toString(16)}`);
  const state = page.present ? `${sockets.filter(({ link }) => link?.state === "active").length} of ${counted(sockets.length, "port")} active` : "it has left the fabric";
  const draw = () => [
    heading(node.label, `${node.host ? "Adapter" : capitalized(node.kind)} · ${state}`, node.host && action(hrefOf("host", { host: node.host }), "Open host"), action(hrefOf("map", { open: node.guid, filter: node.guid }), "Show on map"), action(hrefOf("events", { port: node.guid }), "Events")),
    h("section.card", { class: `by-${currentScale().name}` },
      h("header", {},
        facts([["Description", node.name], ["GUID", h("code", {}, node.guid)], ["LID", node.lid], ["Vendor", hex(page.vendor_id)], ["Device", hex(page.device_id)]]),
        scaleChoice()),
      frontPanel(sockets),
      h("footer.legend", {}, scaleKeys(currentScale()), key("vacant", "no link"), node.kind === "switch" && h("span", {}, "⇅ to a switch"))),
    h("section.card", { hidden: !findings.length }, findings.map((finding) => findingItem(finding))),
    page.gauges.length > 0 && card(node.kind === "switch" ? "Chassis" : "Card", null, h("div.padded", {}, facts(page.gauges.map(([title, text]) => [capitalized(title), text])))),
    card("Links", csvButton("ports", page.time, () => links.map(linkRecord)), table(Object.values(LINK), links, { href: (link) => hrefOfPlace(link.a) })),
  ];
  return { title: node.label, head: page, draw };
}
