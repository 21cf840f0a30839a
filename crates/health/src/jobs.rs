//! Names the jobs that a finding touches.

use std::collections::BTreeMap;

use fabwatch_model::text::counted;
use fabwatch_model::{Finding, FindingKind, Hosts, Job, PortId, Report, Topology};
use rustc_hash::FxHashMap;
use serde_json::json;

use crate::reach::Sides;

/// Each costs two searches of the whole fabric.
const TRUNKS_TRACED: usize = 64;
const JOBS_NAMED: usize = 3;

/// In the order of how directly a job is concerned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    /// It runs on a host that the finding names.
    OnHost,
    /// Its hosts wait because of the congestion, and may be its senders.
    HeldUp,
    /// It has hosts on both sides of the link.
    MayCross,
}

pub fn name_jobs(report: &mut Report, topology: &Topology, jobs: &[Job]) {
    let hosts = Hosts::new(topology);
    let ports: Vec<Vec<PortId>> = jobs
        .iter()
        .map(|job| job.hosts.iter().flat_map(|host| hosts.ports(host)).collect())
        .collect();
    let mut at_port: FxHashMap<PortId, Vec<usize>> = FxHashMap::default();
    for (job, ports) in ports.iter().enumerate() {
        ports.iter().for_each(|port| at_port.entry(*port).or_default().push(job));
    }
    let mut traced = 0;
    for finding in &mut report.findings {
        let far = |port: &PortId| topology.port(*port).far();
        let named = finding.ports.iter().copied().chain(finding.ports.iter().filter_map(far));
        let touched = named
            .map(|port| (port, Role::OnHost))
            .chain(finding.victims.iter().map(|port| (*port, Role::HeldUp)));
        let mut roles: BTreeMap<usize, Role> = BTreeMap::new();
        for (port, role) in touched {
            at_port
                .get(&port)
                .into_iter()
                .flatten()
                .for_each(|job| _ = roles.entry(*job).or_insert(role));
        }
        if finding.kind != FindingKind::Congestion
            && traced < TRUNKS_TRACED
            && let Some(sides) = Sides::of(topology, &finding.ports)
        {
            traced += 1;
            let crossing = (0..jobs.len()).filter(|job| sides.part(topology, &ports[*job]));
            roles.extend(crossing.map(|job| (job, Role::MayCross)));
        }
        let mut touched: Vec<(Role, &Job)> =
            roles.into_iter().map(|(job, role)| (role, &jobs[job])).collect();
        touched.sort_by_key(|(role, _)| *role);
        record(finding, &touched);
    }
    if !jobs.is_empty() && at_port.is_empty() {
        report.notes.push(format!(
            "No host of the {} is on the fabric by that name. If adapters lack their hosts' names, give them with --node-name-map.",
            counted(jobs.len(), "job")
        ));
    }
}

fn record(finding: &mut Finding, touched: &[(Role, &Job)]) {
    let words = |role| match role {
        Role::OnHost => ("on_host", "Running there"),
        Role::HeldUp => ("held_up", "Waiting, and perhaps sending"),
        Role::MayCross => ("may_cross", "With hosts on both sides"),
    };
    for group in touched.chunk_by(|a, b| a.0 == b.0) {
        let named = group.iter().take(JOBS_NAMED).map(|(_, job)| {
            let details: Vec<&str> =
                [&job.name, &job.user].into_iter().flatten().map(String::as_str).collect();
            if details.is_empty() {
                format!("job {}", job.id)
            } else {
                format!("job {} ({})", job.id, details.join(", "))
            }
        });
        let more =
            (group.len() > JOBS_NAMED).then(|| counted(group.len() - JOBS_NAMED, "more job"));
        finding.summary += &format!(
            " {}: {}.",
            words(group[0].0).1,
            named.chain(more).collect::<Vec<_>>().join(", ")
        );
    }
    let entry = |(role, job): &(Role, &Job)| json!({"id": job.id, "name": job.name, "user": job.user, "role": words(*role).0});
    finding.evidence["jobs"] = touched.iter().map(entry).collect();
}
