//! The batch system's jobs, with their traffic and their links.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use fabwatch_health::Focus;
use fabwatch_health::scores::{Link, PortScore};
use fabwatch_model::{Assessment, Hosts, Job, PortId, Routes, Severity, host_list};
use serde::{Deserialize, Serialize};

use crate::{Head, Refusal, SweepView, lock};

const ROWS: usize = 1000;
const HOST_LIST_CHARS: usize = 400;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobTable {
    #[serde(flatten)]
    pub head: Head,
    /// `None` if no jobs are known for this sweep, which differs from there being none.
    pub total: Option<usize>,
    /// Why none are known, if their file cannot be read.
    #[serde(default)]
    pub problem: Option<String>,
    /// Those that findings touch, and then the largest.
    pub jobs: Vec<JobRow>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobRow {
    pub id: String,
    pub name: Option<String>,
    pub user: Option<String>,
    pub hosts: usize,
    /// The start of it, if it is long.
    pub host_list: String,
    /// What its hosts sent, and the highest figures on their own links.
    pub bytes_per_second: Option<f64>,
    pub utilization: Option<f64>,
    pub stall: Option<f64>,
    /// How many findings touch it, and the severity of the worst.
    pub findings: usize,
    pub severity: Option<String>,
}

impl SweepView {
    pub fn jobs(&self) -> JobTable {
        let (topology, scores) = (self.topology(), self.scores(None));
        let mut touched: HashMap<&str, (usize, Severity)> = HashMap::new();
        for finding in &self.status.findings {
            for entry in finding.evidence.jobs() {
                touched.entry(&entry.job.id).or_insert((0, finding.severity)).0 += 1;
            }
        }
        let known = self.policy.jobs.clone().unwrap_or_default();
        let mut jobs = Vec::from_iter(known.all().iter().enumerate());
        jobs.sort_by_key(|(index, job)| {
            Reverse((touched.contains_key(&*job.label.id), known.host_count(*index)))
        });
        let hosts = (!jobs.is_empty()).then(|| Hosts::new(topology));
        let row = |(_, job): (usize, &Job)| {
            let (names, job) = (job.hosts(), &job.label);
            let ports = |host: &String| hosts.as_ref().map(|it| it.ports(host)).unwrap_or_default();
            let ports = Vec::from_iter(names.iter().flat_map(ports));
            let highest = |figure: fn(&PortScore) -> Option<f64>| {
                let ends = ports.iter().flat_map(|port| Link::at(topology, *port).ends());
                ends.filter_map(|end| figure(scores.port(end))).reduce(f64::max)
            };
            let sent = ports.iter().filter_map(|port| scores.port(*port).bytes);
            let touched = touched.get(&*job.id);
            JobRow {
                id: job.id.clone(),
                name: job.name.clone(),
                user: job.user.clone(),
                hosts: names.len(),
                host_list: host_list::compress(names.iter().map(String::as_str))
                    .chars()
                    .take(HOST_LIST_CHARS)
                    .collect(),
                bytes_per_second: sent.reduce(|a, b| a + b),
                utilization: highest(|score| score.utilization),
                stall: highest(|score| score.stall),
                findings: touched.map_or(0, |(count, _)| *count),
                severity: touched.map(|(_, severity)| severity.name().to_owned()),
            }
        };
        JobTable {
            head: self.head(),
            problem: self.policy.jobs_problem.clone(),
            total: self.policy.jobs.as_ref().map(|jobs| jobs.all().len()),
            jobs: jobs.into_iter().take(ROWS).map(row).collect(),
        }
    }

    /// The ports that may send for a job: its hosts' links, and every shortest path among them.
    pub(crate) fn job_ports(&self, id: &str) -> Result<Arc<HashSet<PortId>>, Refusal> {
        let mut last = lock(&self.job_ports);
        if let Some((_, ports)) = last.as_ref().filter(|(known, _)| known == id) {
            return Ok(Arc::clone(ports));
        }
        let hosts = self.hosts_of_job(id)?;
        let focus = Focus::new(self.topology(), &hosts);
        let mut report = Assessment::default();
        let focus = focus.map_err(|error| Refusal::Missing(error.to_string()))?;
        focus.narrow(&mut report, &self.snapshot, &Routes::default());
        let ports = Arc::new(report.scope.into_iter().flat_map(|scope| scope.senders).collect());
        Ok(Arc::clone(&last.insert((id.to_owned(), ports)).1))
    }
}
