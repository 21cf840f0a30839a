// The first screen: is the fabric healthy, and if not, what to do.

import { get } from "./api.js";
import { histogram, sparkline, timeChart } from "./charts.js";
import { csvButton } from "./csv.js";
import { h } from "./dom.js";
import { countsInWords, findingItem, findingsCsv } from "./findings.js";
import { LINK } from "./link-columns.js";
import { action, banner, card, empty, meter } from "./parts.js";
import { anchor, hrefOf, hrefOfPlace, hrefWith } from "./route.js";
import { table } from "./table.js";
import { byteRate, capitalized, counted, grouped, number, percent, span, technologyOf, titleOf } from "./words.js";

const FINDINGS_SHOWN = 8;

/** @param {Overview} overview */
function verdictOf(overview) {
  const { status, fabric, finding_counts: counts, seconds } = overview;
  const doubt = seconds === null ? "No verdict yet: rates need two sweeps" : "No fault seen, but some ports could not be judged";
  const title = countsInWords(counts) || (status === "ok" ? "No fault in what was checked" : doubt);
  const census = [counted(fabric.switches, "switch"), counted(fabric.hosts, "host"), fabric.adapters !== fabric.hosts && counted(fabric.adapters, "adapter"), fabric.routers > 0 && counted(fabric.routers, "router"), counted(fabric.links, "link")];
  const about = [capitalized(overview.title), technologyOf(overview), census.filter(Boolean).join(", "), counts.silenced > 0 && counted(counts.silenced, "silenced finding")];
  return banner(status, title, about.filter(Boolean).join(" · "));
}

/** @param {string | null} href @param {string} name @param {string} value @param {string} detail @param {Content} [picture] */
function tile(href, name, value, detail, picture) {
  return h(href ? "a.card.tile" : "div.card.tile", { href }, h("div", {}, h("span", {}, name), h("strong", {}, value), h("small", {}, detail)), picture);
}

/** @param {Overview} overview */
function tiles({ throughput, trend, groups, sweep }) {
  const used = groups[0].internal.utilization;
  const unread = [sweep.silent_ports > 0 && `${grouped(sweep.silent_ports)} silent`, sweep.skipped_ports > 0 && `${grouped(sweep.skipped_ports)} skipped`];
  const only = sweep.silent_ports ? "no_response" : sweep.skipped_ports ? "skipped" : null;
  return h("div.tiles", {},
    tile(hrefOf("links", { sort: "packets" }), "Sent by hosts", byteRate(throughput.bytes_per_second), `${number(throughput.packets_per_second)} packets/s`,
      sparkline(trend.map((point) => point.bytes_per_second), "wide")),
    tile(hrefOf("links"), "Mean utilization", percent(used?.mean), `busiest port ${percent(used?.max)}`),
    tile(hrefOf("links", { sort: "stall" }), "Stalled ports", grouped(throughput.stalled_ports), `worst stall ${percent(groups[0].internal.stall?.max)}`,
      sparkline(trend.map((point) => point.stalled_ports), "wide series1")),
    tile(only && hrefOf("links", { only }), "Ports read", `${grouped(sweep.read_ports)} of ${grouped(sweep.ports)}`,
      [`in ${span(sweep.seconds)}`, ...unread, counted(sweep.timeouts, "timeout")].filter(Boolean).join(" · ")));
}

/** @param {Overview["checked"]} checked @param {Overview["seconds_since_read"]} ages */
function coverageOf(checked, ages) {
  const withAge = (/** @type {string} */ name) => ((ages[name] ?? 0) >= 1 ? `${name} (${span(Math.round(ages[name] ?? 0))} ago)` : name);
  const titles = { checked: "Checked", partly: "Partly checked", not_checked: "Not checked" };
  const sentences = Object.entries(titles).map(([state, title]) => {
    const names = checked.filter((check) => check.state === state).map((check) => (state === "not_checked" ? check.name : withAge(check.name)));
    return names.length > 0 && `${title}: ${names.join(", ")}.`;
  });
  return sentences.filter(Boolean).join(" ");
}

/** @param {Overview} overview @param {boolean} showsAll */
function findingsCard({ findings, finding_counts: counts, checked, seconds_since_read: ages, advisories, notes, status, time }, showsAll) {
  const shown = showsAll ? findings : findings.slice(0, FINDINGS_SHOWN);
  const more = counts.critical + counts.warning - shown.length;
  return card("Findings", findings.length > 0 && findingsCsv(findings, time),
    shown.map((finding) => findingItem(finding)),
    !findings.length && empty(status === "ok" ? "Nothing to do" : "None so far", "A bad cable, a link that drops or runs slow, and congestion would show here, the worst first."),
    more > 0 && h("p.note", {}, showsAll ? anchor("api/v1/findings", `${counted(more, "more finding")} in the API`) : anchor(hrefWith({ all: 1 }), `Show ${counted(more, "more finding")}`)),
    checked.length > 0 && h("p.note", { "data-tip": checked.flatMap(({ name, reason }) => (reason ? `${titleOf(name)}: ${reason}` : [])).join("\n") }, coverageOf(checked, ages)),
    advisories.map((advisory) => h("p.note", {}, `Advisory: ${advisory}`)),
    notes.map((note) => h("p.note", {}, note)));
}

/** @param {string} title @param {string} parameter @param {GroupStats[]} groups @param {string} time */
function groupsCard(title, parameter, groups, time) {
  /** @param {GroupStats} group */
  const record = (group) => {
    const parts = [group.internal, group.sent, group.received];
    const most = (/** @type {"utilization" | "stall"} */ figure) => {
      const known = parts.flatMap((part) => part[figure]?.max ?? []);
      return known.length ? Math.max(...known) : null;
    };
    const [within, sent, received] = parts.map((part) => part.bytes_per_second?.total ?? null);
    return {
      name: group.name, ports: group.ports, bytes_per_second_within: within, bytes_per_second_sent: sent,
      bytes_per_second_received: received, highest_utilization: most("utilization"), highest_stall: most("stall"),
    };
  };
  const rows = groups.map(record);
  const href = (/** @type {{name: string}} */ row) => hrefOf("links", { [parameter]: row.name });
  return rows.length > 0 && card(title, csvButton(`${parameter}s`, time, () => rows), table([
    { title: "Name", cell: (row) => anchor(href(row), row.name) },
    { title: "Ports", look: "number", cell: (row) => grouped(row.ports) },
    { title: "Within", look: "number wide", cell: (row) => byteRate(row.bytes_per_second_within) },
    { title: "Sent", look: "number wide", cell: (row) => byteRate(row.bytes_per_second_sent) },
    { title: "Received", look: "number wide", cell: (row) => byteRate(row.bytes_per_second_received) },
    { title: "Busiest", look: "number", cell: (row) => meter(row.highest_utilization) },
    { title: "Worst stall", look: "number", cell: (row) => meter(row.highest_stall, "stall") },
  ], rows, { href }));
}

/** No line may cross a time in which no server ran. @param {Throughput[]} points @param {Figure} seconds */
function withGaps(points, seconds) {
  return points.flatMap((point, at) => {
    const [before, now] = [points[at - 1] ?? point, point].map((it) => Date.parse(it.time));
    const gap = { ...point, time: new Date((before + now) / 2).toISOString(), bytes_per_second: null };
    return seconds && now - before > 2500 * seconds ? [gap, point] : [point];
  });
}

/** @param {Route["params"]} params @returns {Promise<View>} */
export async function overviewView({ at, all }) {
  const overview = await get("overview", { at });
  const { trend, time } = overview;
  const points = withGaps(trend.length ? trend : [overview.throughput], overview.seconds);
  const draw = () => [
    verdictOf(overview),
    tiles(overview),
    h("div.split", {},
      h("div.stack", {},
        findingsCard(overview, Boolean(all)),
        groupsCard("Groups", "group", overview.groups, time),
        groupsCard("Virtual fabrics", "virtual_fabric", overview.virtual_fabrics, time)),
      h("div.stack", {},
        card("Throughput", null, timeChart(points.map((it) => it.time), [{ name: "Sent by hosts", values: points.map((it) => it.bytes_per_second) }], byteRate, 1000)),
        card("Ports by utilization", null, histogram(overview.groups[0].internal.buckets)),
        card("Busiest links", action(hrefOf("links"), "All links"),
          table([LINK.from, LINK.to, LINK.used], overview.busiest.slice(0, 6), { href: (link) => hrefOfPlace(link.a) })))),
  ];
  return { title: countsInWords(overview.finding_counts) || "Overview", head: overview, draw };
}
