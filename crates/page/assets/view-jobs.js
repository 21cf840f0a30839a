// The batch system's jobs.

import { get } from "./api.js";
import { csvButton } from "./csv.js";
import { h } from "./dom.js";
import { badge } from "./icons.js";
import { empty, filterBox, heading, meter, pager } from "./parts.js";
import { anchor, hrefOf } from "./route.js";
import { table } from "./table.js";
import { byteRate, counted, grouped } from "./words.js";

const PAGE = 50;

/** @param {Job} job */
const hrefOfJob = (job) => hrefOf("job", { job: job.id });

/** @type {Column<Job>[]} */
const COLUMNS = [
  { title: "Job", sort: "name", look: "name", cell: (job) => anchor(hrefOfJob(job), job.id, " ", job.name) },
  { title: "User", look: "wide", cell: (job) => job.user },
  { title: "Host list", look: "prose", cell: (job) => h("code", {}, job.host_list) },
  { title: "Hosts", sort: "hosts", look: "number wide", cell: (job) => grouped(job.hosts) },
  { title: "Sent", sort: "bytes_per_second", look: "number wide", cell: (job) => byteRate(job.bytes_per_second) },
  { title: "Busiest link", sort: "utilization", look: "number wide", cell: (job) => meter(job.utilization) },
  { title: "Worst stall", sort: "stall", look: "number wide", cell: (job) => meter(job.stall, "stall") },
  { title: "Findings", sort: "findings", look: "number", cell: (job) => (job.severity ? [job.findings, badge(job.severity)] : h("span.faint", {}, "0")) },
];

/** @param {Job[]} jobs @param {string} sort */
function ordered(jobs, sort) {
  const figure = (/** @type {Job} */ job) => Number(job[/** @type {keyof Job} */ (sort)] ?? -1);
  return jobs.toSorted((a, b) => (sort === "name" ? a.id.localeCompare(b.id, "en", { numeric: true }) : figure(b) - figure(a)));
}

/** @param {Route["params"]} params @returns {Promise<View>} */
export async function jobsView({ at, filter, sort = "findings", offset }) {
  const page = await get("jobs", { at });
  const { total, time, problem } = page;
  const matches = (/** @type {Job} */ job) => [job.id, job.name, job.user, job.host_list].join(" ").toLowerCase().includes(filter?.toLowerCase() ?? "");
  const jobs = ordered(page.jobs.filter(matches), sort);
  const start = Number(offset) < jobs.length ? Number(offset) : 0;
  const body = () => {
    if (problem) return empty("The jobs cannot be read", problem);
    if (total === null) {
      return empty("No jobs are known for this sweep", "Start the server with ", h("code", {}, "--jobs FILE"), ", and have ", h("code", {}, "squeue"), " write that file now and then.");
    }
    if (!jobs.length) return empty(total ? "No job matches" : "No job is running");
    return [table(COLUMNS, jobs.slice(start, start + PAGE), { sort, href: hrefOfJob }), pager(start, PAGE, jobs.length)];
  };
  const detail = total ? `${jobs.length < total ? `${grouped(jobs.length)} of ` : ""}${counted(total, "job")}` : "";
  const draw = () => [
    heading("Jobs", detail, Boolean(total) && filterBox("Job, user or hosts", filter), jobs.length > 0 && csvButton("jobs", time, () => jobs.map((job) => ({ ...job })))),
    h("section.card", {}, body()),
  ];
  return { title: "Jobs", head: page, draw };
}
