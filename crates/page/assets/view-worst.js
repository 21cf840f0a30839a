// The links with the most errors in a period of the history.

import { get } from "./api.js";
import { h } from "./dom.js";
import { choice, empty, heading } from "./parts.js";
import { anchor, hrefOf, hrefOfPlace } from "./route.js";
import { table } from "./table.js";
import { counted, grouped, titleOf } from "./words.js";

const SHOWN = 100;
/** In seconds. */
const PERIODS = new Map([["1h", 3600], ["24h", 86_400], ["7d", 604_800]]);
/** A ranking reads the whole period, so it is not made again for every sweep. */
const KEPT_MS = 60_000;

/** @type {{name: string, ranking: Promise<Documents["history/links"]>} | undefined} */
let last;

/** @param {string} chosen */
export function periodChoice(chosen) {
  return choice("Period", [
    ["Last sweep", hrefOf("links", { sort: "errors" }), !chosen],
    ...[...PERIODS.keys()].map((range) => /** @type {[string, string | null, boolean]} */ ([range, hrefOf("worst", { range }), range === chosen])),
  ]);
}

/** @param {RankedEnd | null} end */
function endCell(end) {
  const rises = Object.entries(end?.rises ?? {}).filter(([, rise]) => rise > 0).map(([name, rise]) => `${titleOf(name)}: ${grouped(rise)}`);
  return end && [anchor(hrefOfPlace(end), `${end.name?.replace(/^MF0;([^:]*):.*/, "$1") ?? end.guid} port ${end.port}`), rises.map((text) => h("div.bad", {}, text))];
}

/** @param {Route["params"]} params @returns {Promise<View>} */
export async function worstView({ at, range = "24h" }) {
  const name = [at ?? Math.floor(Date.now() / KEPT_MS), range].join();
  const since = new Date((Date.parse(at ?? "") || Date.now()) - 1000 * (PERIODS.get(range) ?? 3600)).toISOString();
  if (last?.name !== name) last = { name, ranking: get("history/links", { order: "worst", since, until: at, limit: SHOWN }) };
  const { links, links_read: read, links_risen: risen } = await last.ranking;
  const draw = () => [
    heading("Links", `${grouped(risen)} of ${counted(read, "link")} dropped or had errors. The worst comes first.`, periodChoice(range)),
    h("section.card.readings", {}, links.length
      ? table([{ title: "Port", cell: (link) => endCell(link.a) }, { title: "Other end", cell: (link) => endCell(link.b) }], links, { href: (link) => hrefOfPlace(link.a) })
      : empty("No link dropped or had errors")),
  ];
  return { title: "Links", draw };
}
