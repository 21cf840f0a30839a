// What a probe measured: senders by receivers, where a slow sender is a row and a slow receiver a column.

import { csvButton } from "./csv.js";
import { h } from "./dom.js";
import { card } from "./parts.js";
import { key } from "./scales.js";
import { table } from "./table.js";
import { capitalized, percent, shortened } from "./words.js";

/** @param {Heat} heat */
function heatMap({ labels, cells, reference, is_merged }) {
  const names = labels.map((label) => shortened(label, 26));
  const size = Math.max(13, Math.min(40, Math.floor(620 / labels.length)));
  const margin = 14 + 6.5 * Math.max(...names.map((name) => name.length));
  const [extent, centre] = [margin + size * labels.length, (/** @type {number} */ at) => margin + size * (at + 0.5)];
  const squares = cells.map((row, from) => row.map((cell, to) => {
    const result = cell ? (cell.share ? `${percent(cell.share)} of ${reference}` : "failed") : "not tested";
    const isWorded = cell && (size >= 26 || cell.verdict !== "ok");
    const words = cell?.share ? Math.floor((size >= 26 ? 100 : 10) * cell.share) : "✕";
    return h("g", { class: cell?.verdict ?? "untested", "data-tip": `${labels[from]} → ${labels[to]}\n${result}` },
      h("rect", { x: margin + size * to + 1, y: margin + size * from + 1, width: size - 2, height: size - 2, rx: 2 }),
      isWorded && h("text", { x: centre(to), y: centre(from) }, words));
  }));
  return h("figure.heat", {},
    h("svg", { viewBox: `0 0 ${extent} ${extent}`, width: extent, role: "img", "aria-label": "Rates from each host to each other" },
      names.map((name, at) => [
        h("text.from", { x: margin - 6, y: centre(at) }, name),
        h("text.to", { transform: `translate(${centre(at)} ${margin - 6})rotate(-90)` }, name)]),
      squares),
    h("figcaption", {},
      h("div.legend", {}, key("ok", "as it should be"), key("warning", "slow"), key("critical", "very slow, or ✕ failed")),
      `Rows send and columns receive. Figures are ${size >= 26 ? "percent" : "tenths"} of ${reference}.`,
      is_merged && " Each square has its worst pair."));
}

/** @param {Rail} rail @param {string} time */
export function railCard({ title, heat, rows: [headings, ...rows] }, time) {
  const names = headings[0] === "HOST" ? 1 : 2;
  /** @type {Column<string[]>[]} */
  const columns = headings.map((name, at) => (
    { title: capitalized(name.toLowerCase()).replace(/\b[ab]$/, (it) => it.toUpperCase()), look: at < names ? "name" : "number", cell: (row) => row[at] }));
  const csv = csvButton("probe", time, () => rows.map((row) => Object.fromEntries(row.map((value, at) => [headings[at].toLowerCase(), value]))));
  return card(`Bandwidth and latency among ${title}`, csv, h("div.rail", {}, heat && heatMap(heat), table(columns, rows)));
}
