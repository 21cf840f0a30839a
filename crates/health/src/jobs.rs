//! Names the jobs that a finding touches. The cost is that of the names, not jobs times findings.

use std::sync::Arc;

use fabwatch_model::text::counted;
use fabwatch_model::{Assessment, Finding, FindingKind, JobRole, Jobs, Topology, TouchedJob};

use crate::reach::Sides;

/// Each costs two searches of the whole fabric, and takes one bit of a `u64`.
const TRUNKS_TRACED: usize = 64;
const JOBS_NAMED: usize = 3;

pub(crate) fn name_jobs(assessment: &mut Assessment, topology: &Topology, jobs: &Jobs) {
    let (trunks, crossed) = crossings(topology, &assessment.findings, jobs);
    // The finding that each job was last listed in, so that it is listed once.
    let mut listed_in = vec![usize::MAX; jobs.all().len()];
    for (index, finding) in assessment.findings.iter_mut().enumerate() {
        let mut touched: Vec<(JobRole, usize)> = Vec::new();
        let mut add = |role, job: usize| {
            if std::mem::replace(&mut listed_in[job], index) != index {
                touched.push((role, job));
            }
        };
        for job in finding.hosts(topology).iter().flat_map(|host| jobs.on_host(host)) {
            add(JobRole::OnHost, job);
        }
        let waiting = finding.victims.iter().filter_map(|port| topology.node_of(*port).host_name());
        for job in waiting.flat_map(|host| jobs.on_host(host)) {
            add(JobRole::HeldUp, job);
        }
        if let Some(bit) = trunks.iter().position(|trunk| *trunk == index) {
            for job in (0..crossed.len()).filter(|job| crossed[*job] >> bit & 1 == 1) {
                add(JobRole::MayCross, job);
            }
        }
        touched.sort_unstable();
        let label = |(role, job): (JobRole, usize)| TouchedJob {
            job: Arc::clone(&jobs.all()[job].label),
            role,
        };
        record(finding, touched.into_iter().map(label).collect());
    }
    let mut hosts = topology.all_node_ids().filter_map(|id| topology.node(id).host_name());
    if !jobs.all().is_empty() && !hosts.any(|host| jobs.on_host(host).next().is_some()) {
        assessment.notes.push(format!(
            "No host of the {} is on the fabric by that name. If adapters lack their hosts' names, give them with --node-name-map.",
            counted(jobs.all().len(), "job")
        ));
    }
}

/// The indexes of the findings about links between switches, and for each job a bit for each of
/// those links that it has hosts on both sides of.
fn crossings(topology: &Topology, findings: &[Finding], jobs: &Jobs) -> (Vec<usize>, Vec<u64>) {
    let faults = findings.iter().enumerate().filter(|(_, it)| it.kind != FindingKind::Congestion);
    let sides = faults.filter_map(|(index, it)| Some((index, Sides::of(topology, &it.ports)?)));
    let (trunks, sides): (Vec<usize>, Vec<Sides>) = sides.take(TRUNKS_TRACED).unzip();
    if trunks.is_empty() {
        return (trunks, Vec::new());
    }
    let mut reached = vec![[0_u64; 2]; jobs.all().len()];
    for (id, node) in topology.nodes() {
        let Some(host) = node.host_name() else { continue };
        let mut nearer = [0_u64; 2];
        for (bit, sides) in sides.iter().enumerate() {
            if let Some(end) = sides.nearer_end(id) {
                nearer[end] |= 1 << bit;
            }
        }
        for job in jobs.on_host(host) {
            reached[job] = [reached[job][0] | nearer[0], reached[job][1] | nearer[1]];
        }
    }
    (trunks, reached.into_iter().map(|[a, b]| a & b).collect())
}

fn record(finding: &mut Finding, touched: Vec<TouchedJob>) {
    for group in touched.chunk_by(|a, b| a.role == b.role) {
        let mut named = Vec::from_iter(group.iter().take(JOBS_NAMED).map(describe));
        if group.len() > JOBS_NAMED {
            named.push(counted(group.len() - JOBS_NAMED, "more job"));
        }
        let role = match group[0].role {
            JobRole::OnHost => "Running there",
            JobRole::HeldUp => "Waiting, and perhaps sending",
            JobRole::MayCross => "With hosts on both sides",
        };
        finding.summary += &format!(" {role}: {}.", named.join(", "));
    }
    finding.evidence.jobs = Some(touched);
}

fn describe(TouchedJob { job, .. }: &TouchedJob) -> String {
    let details = Vec::from_iter([&job.name, &job.user].into_iter().flatten().map(String::as_str));
    if details.is_empty() {
        format!("job {}", job.id)
    } else {
        format!("job {} ({})", job.id, details.join(", "))
    }
}
