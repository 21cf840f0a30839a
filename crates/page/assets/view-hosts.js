// Hosts against rails: a column for each host, and a row for each of its adapters.

import { get } from "./api.js";
import { csvButton } from "./csv.js";
import { h } from "./dom.js";
import { badge } from "./icons.js";
import { card, empty, heading } from "./parts.js";
import { anchor, hrefOf, hrefWith } from "./route.js";
import { key } from "./scales.js";
import { table } from "./table.js";
import { counted, grouped } from "./words.js";

const UNHEALTHY_SHOWN = 6;
/** Those with a fault are always drawn. */
const GROUPS_SHOWN = 32;
/** @type {Record<string, string | undefined>} */
const STATES = { o: "up", w: "warning", c: "critical", d: "down", m: "missing" };

/** @param {RailHost} host */
const hrefOfHost = (host) => hrefOf("host", { host: host.name });

/** @param {RailGroup} group */
function grid({ label, rails, hosts }) {
  const column = (/** @type {RailHost} */ host) => {
    const unusual = [...host.cells].flatMap((letter, at) => ("o-".includes(letter) ? [] : `${rails[at].name}: ${STATES[letter]}`));
    const words = [host.name, ...(host.reason ? [host.reason] : unusual)].join("\n");
    return h("a", { href: hrefOfHost(host), "data-tip": words, "aria-label": words, tabindex: host.status === "ok" && -1 }, [...host.cells].map((letter) => h(`i.rail-${letter}`)));
  };
  return card(label, h("span.faint", {}, counted(hosts.length, "host")), h("div.rail-grid", {},
    h("div", {}, rails.map(({ name }) => h("span", {}, name))),
    h("div.faint.wide", {}, rails.map(({ leaf }) => h("span", {}, leaf ?? "no leaf"))),
    hosts.map(column)));
}

/** @param {Route["params"]} params @returns {Promise<View>} */
export async function hostsView({ at, all }) {
  const page = await get("rails", { at });
  const hosts = page.groups.flatMap((group) => group.hosts);
  const unwell = ["critical", "warning", "unknown"].flatMap((status) => hosts.filter((host) => host.status === status));
  const groups = page.groups.filter((group, place) => all || place < GROUPS_SHOWN || group.hosts.some((host) => host.status !== "ok"));
  const more = (/** @type {number} */ count, /** @type {string} */ noun) => count > 0 && h("p.note", {}, anchor(hrefWith({ all: 1 }), `Show ${counted(count, noun)}`));
  const alike = all ? unwell.map((host) => [host]) : [...Map.groupBy(unwell, (host) => host.reason).values()].slice(0, UNHEALTHY_SHOWN);
  const draw = () => [
    heading("Hosts", `${grouped(hosts.length - unwell.length)} of ${counted(hosts.length, "host")} are well. Each column is a host, and each row a rail.`,
      h("div.legend", {}, Object.entries(STATES).map(([letter, words]) => key(`rail-${letter}`, words ?? ""))),
      csvButton("hosts", page.time, () => hosts.map(({ name, status, reason }) => ({ name, status, reason })))),
    unwell.length > 0 && h("section.card", {}, table([
      { title: "Host", cell: ([host, ...others]) => [anchor(hrefOfHost(host), host.name), others.length > 0 && ` and ${grouped(others.length)} more`, badge(host.status)] },
      { title: "Why it is not well", look: "prose", cell: ([host]) => host.reason },
    ], alike, { href: ([host]) => hrefOfHost(host) }), more(unwell.length - alike.length, "more host")),
    hosts.length ? h("div.rail-groups", {}, groups.map(grid)) : h("section.card", {}, empty("No adapter's name tells its host", "Run rdma-ndd on the hosts, or give --node-name-map.")),
    more(page.groups.length - groups.length, "more group"),
  ];
  return { title: "Hosts", head: page, draw };
}
