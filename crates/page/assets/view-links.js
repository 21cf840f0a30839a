// Every link, sorted and filtered by the server.

import { Refusal, get } from "./api.js";
import { csvButton } from "./csv.js";
import { h } from "./dom.js";
import { BY_ORDER, LINK, linkRecord, scoreColumn } from "./link-columns.js";
import { condition, empty, filterBox, heading, menu, pager } from "./parts.js";
import { hrefOfPlace } from "./route.js";
import { table } from "./table.js";
import { periodChoice } from "./view-worst.js";
import { counted, technologyOf, titleOf } from "./words.js";

const PAGE = 50;
/** The most that the server gives at once. */
const EXPORT_PAGE = 5000;

/** All that the query chooses, from one sweep. @param {Params} query @param {LinkTable} first */
async function records(query, { time, total }) {
  const rows = [];
  for (let offset = 0; offset < total; offset += EXPORT_PAGE) {
    rows.push(...(await get("links", { ...query, at: time, offset, limit: EXPORT_PAGE })).links.map(linkRecord));
  }
  return rows;
}

/** @param {Route["params"]} params @param {Status} status @returns {Promise<View>} */
export async function linksView({ at, sort, group, virtual_fabric, filter, finding, job, only, offset }, status) {
  const query = { sort, group, virtual_fabric, filter, finding, job, only };
  const [page, overview] = await Promise.all([
    // The controls stay, so that what was refused can be put right.
    get("links", { ...query, at, offset, limit: PAGE }).catch((error) => (error instanceof Refusal ? error : Promise.reject(error))),
    get("overview", { at }),
  ]);
  const names = (/** @type {GroupStats[]} */ groups) => groups.map(({ name }) => [name, `Group: ${name}`]);
  const thresholds = page instanceof Refusal ? [] : Object.entries(page.thresholds);
  const sorts = ["utilization", "idle", "packets", "stall", "errors", "discards", ...thresholds.map(([name]) => name), "name"];
  const scores = thresholds.filter(([name]) => technologyOf(overview) === "Omni-Path" || name === sort);
  const extra = BY_ORDER[sort ?? ""];
  const usual = Object.values(LINK).filter((column) => column.sort !== sort || !extra).map((column) => (extra && column === LINK.used ? { ...column, look: "number wide" } : column));
  const columns = [...usual, ...(extra ? [extra] : []), ...scores.map(([name, threshold]) => scoreColumn(name, threshold))];
  const body = () => {
    if (page instanceof Refusal) return empty("No links to show", page.message);
    if (!page.total) return empty("No link matches", "A filter is part of a name or a GUID, NODE:PORT, or a host list such as gpu[001-064].");
    return [table(columns, page.links, { sort: page.sort, href: (link) => hrefOfPlace(link.a) }), pager(page.offset, PAGE, page.total)];
  };
  const draw = () => [
    heading("Links", page instanceof Refusal ? "" : `${counted(page.total, "link")}. Each figure is that of the higher end.${sort === "errors" ? " Cables with a finding come first." : ""}`,
      status.history && sort === "errors" && periodChoice(""),
      !(page instanceof Refusal) && csvButton("links", page.time, () => records(query, page))),
    h("section.card", {},
      h("header", {}, h("div.tools", {},
        filterBox("Name, GUID or host list", filter),
        menu("Group", "group", group, names(overview.groups)),
        overview.virtual_fabrics.length > 0 && menu("Virtual fabric", "virtual_fabric", virtual_fabric, [["", "All lanes"], ...overview.virtual_fabrics.map(({ name }) => [name, name])]),
        menu("Order", "sort", sort, sorts.map((name) => [name, `Order: ${titleOf(name).toLowerCase()}`])),
        finding && condition(`Finding: ${titleOf(finding.split(":")[0]).toLowerCase()}`, "finding"),
        job && condition(`Job ${job}`, "job"),
        only && condition(titleOf(only), "only"))),
      body()),
  ];
  return { title: "Links", head: overview, draw };
}
