// The batch system's jobs, each with the way to its links.

import { get } from "./api.js";
import { csvButton } from "./csv.js";
import { h } from "./dom.js";
import { badge } from "./icons.js";
import { action, empty, heading, meter } from "./parts.js";
import { anchor, hrefOf } from "./route.js";
import { table } from "./table.js";
import { byteRate, counted, grouped, shortened } from "./words.js";

/** @param {Job} job */
const onMap = (job) => hrefOf("map", { job: job.id });

/** @type {Column<Job>[]} */
const COLUMNS = [
  { title: "Job", look: "name", cell: (job) => anchor(onMap(job), job.id, " ", job.name) },
  { title: "User", look: "wide", cell: (job) => job.user },
  { title: "Hosts", look: "number", cell: (job) => grouped(job.hosts) },
  { title: "Host list", look: "wide", cell: (job) => h("code", {}, shortened(job.host_list, 40)) },
  { title: "Sent", look: "number wide", cell: (job) => byteRate(job.bytes_per_second) },
  { title: "Busiest link", look: "number", cell: (job) => meter(job.utilization) },
  { title: "Worst stall", look: "number", cell: (job) => meter(job.stall, "stall") },
  { title: "Findings", look: "number", cell: (job) => (job.severity ? [job.findings, badge(job.severity)] : h("span.faint", {}, "0")) },
  { title: "", look: "number wide", cell: (job) => action(hrefOf("links", { job: job.id }), "Links") },
];

/** @param {Route["params"]} params @returns {Promise<View>} */
export async function jobsView({ at }) {
  const page = await get("jobs", { at });
  const { jobs, total, time } = page;
  const body = () => {
    if (total === null) {
      return empty("No jobs are known for this sweep", "Start the server with ", h("code", {}, "--jobs FILE"), ", and have ", h("code", {}, "squeue"), " write that file now and then. The history keeps no jobs.");
    }
    return total ? table(COLUMNS, jobs, { href: onMap }) : empty("No job is running");
  };
  const detail = total ? `${jobs.length < total ? `${grouped(jobs.length)} of ` : ""}${counted(total, "job")}. Choose one to light up its links on the map.` : "";
  const draw = () => [
    heading("Jobs", detail, jobs.length > 0 && csvButton("jobs", time, () => jobs.map((job) => ({ ...job })))),
    h("section.card", {}, body()),
  ];
  return { title: "Jobs", head: page, draw };
}
