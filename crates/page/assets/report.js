// A report, drawn from the documents that its file holds.

import { h, mount, redraw } from "./dom.js";
import { findingItem, findingsCsv } from "./findings.js";
import { railCard } from "./heat.js";
import { icon } from "./icons.js";
import { LINK } from "./link-columns.js";
import { mapPanel } from "./map-panel.js";
import { banner, card } from "./parts.js";
import { currentRoute } from "./route.js";
import { table } from "./table.js";
import { startTooltips } from "./tooltip.js";
import { capitalized, counted, dateTime, technologyOf, zone } from "./words.js";

/** @type {ReportDocuments} */
const { version, sheet, overview, maps } = JSON.parse(document.getElementById("documents")?.textContent ?? "");

/** With no server to ask, a search sees only the names that are drawn. @param {FabricMap} map @param {string} text */
function searched(map, text) {
  const matches = (/** @type {{label: string}} */ { label }) => label.toLowerCase().includes(text.toLowerCase());
  const blocks = map.blocks.map((block) => {
    const cells = block.cells.map((cell) => ({ ...cell, chosen: matches(cell) }));
    return { ...block, cells, chosen: matches(block) || cells.some((cell) => cell.chosen) };
  });
  return { ...map, blocks, chosen: blocks.filter((block) => block.chosen).length };
}

function mapPart() {
  const { open, filter } = currentRoute().params;
  const whole = maps.find((it) => it.open !== null && it.folds[it.open].guid === open) ?? maps[0];
  const map = filter ? searched(whole, filter) : whole;
  const problem = map.chosen === null ? undefined : `found in ${counted(map.chosen, "block")}`;
  return map.blocks.length > 0 && mapPanel(map, { isPage: false, problem, canOpen: (fold) => maps.some((it) => it.open === fold) });
}

function draw() {
  const { findings, finding_counts: counts, busiest, time } = overview;
  const more = counts.critical + counts.warning - findings.length;
  const remarks = [...(more > 0 ? [`${counted(more, "more finding")} did not fit; --format json has them all.`] : []), ...sheet.remarks];
  const busy = busiest.filter((link) => link.a.utilization !== null).slice(0, 10);
  const about = [overview.fabric.links > 0 && technologyOf(overview), `${dateTime(time)} ${zone(time)}`, `version ${version}`];
  return [
    h("header.top", {}, h("span.brand", {}, icon("logo"), "fabwatch report"), h("span.about", {}, about.filter(Boolean).join(" · "))),
    h("main.report", {},
      banner(overview.status, capitalized(sheet.headline), ...sheet.paragraphs),
      findings.length + remarks.length > 0 && card("Findings", findings.length > 0 && findingsCsv(findings, time),
        findings.map((finding) => findingItem(finding, "report")), remarks.map((remark) => h("p.note", {}, remark))),
      sheet.rails.map((rail) => railCard(rail, time)),
      mapPart(),
      busy.length > 0 && card("Busiest links", null, table(Object.values(LINK), busy))),
  ];
}

/** Shows the map when a finding is chosen above it. */
function follow() {
  redraw();
  document.getElementById("map")?.scrollIntoView({ block: "nearest" });
}

mount(draw);
// The scroll bar has now taken its share of the width.
redraw();
startTooltips();
addEventListener("hashchange", follow);
