//! When a host restarts, hangs or goes, the links of its adapters show it together.

use std::collections::BTreeMap;

use fabwatch_model::text::counted;
use fabwatch_model::{
    Finding, FindingKind, Hosts, InactiveState, Observation, PortId, Severity, Subject, Topology,
};

use crate::rules::cable::DROPS_PER_BOOT;

pub(crate) const ADVICE: &str = "The cables are not to blame. If that was not planned, check the host's power, and read its log.";

/// What one link shows of its host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Symptom {
    Down,
    NotActive,
    Silent,
    Restarted,
    /// No more often than in a boot.
    Dropped,
}

impl Symptom {
    fn of_problem(kind: FindingKind, observed: &Observation) -> Option<Self> {
        match (kind, observed) {
            (FindingKind::NodeRebooted, _) => Some(Self::Restarted),
            (FindingKind::NodeSilent, Observation::SilentNode { .. }) => Some(Self::Silent),
            (_, Observation::Inactive { state: InactiveState::Down, .. }) => Some(Self::Down),
            (_, Observation::Inactive { .. }) => Some(Self::NotActive),
            (FindingKind::LinkFlapping, Observation::Count { count, .. }) => {
                (*count <= DROPS_PER_BOOT).then_some(Self::Dropped)
            }
            _ => None,
        }
    }

    /// `None` if the finding's cable has any problem that a boot would not explain.
    pub(crate) fn of(finding: &Finding) -> Option<Self> {
        let mut lesser = finding.evidence.also.iter();
        if !lesser.all(|(kind, observed)| Self::of_problem(*kind, observed).is_some()) {
            return None;
        }
        Self::of_problem(finding.kind, &finding.evidence.observed)
    }
}

/// Replaces the findings about such links by one about their host.
pub(crate) fn merge(topology: &Topology, findings: &mut Vec<Finding>) {
    let mut by_host: BTreeMap<String, Vec<(Symptom, usize)>> = BTreeMap::new();
    for (index, finding) in findings.iter().enumerate() {
        let host = || finding.ports.iter().find_map(|port| topology.node_of(*port).host_name());
        if let Some(symptom) = Symptom::of(finding)
            && let Some(host) = host()
        {
            by_host.entry(Hosts::key(host)).or_default().push((symptom, index));
        }
    }
    by_host.retain(|_, symptoms| symptoms.len() > 1);
    if by_host.is_empty() {
        return;
    }
    let hosts = Hosts::new(topology);
    let (mut is_merged, mut events) = (vec![false; findings.len()], Vec::new());
    for (host, mut symptoms) in by_host {
        let links = hosts.ports(&host).len();
        // Drops alone are the cables' fault, unless the host restarted or no link was spared.
        let has_restarted = symptoms.iter().any(|(symptom, _)| *symptom == Symptom::Restarted);
        if !has_restarted && symptoms.len() < links {
            symptoms.retain(|(symptom, _)| *symptom != Symptom::Dropped);
        }
        if symptoms.len() > 1 {
            symptoms.sort_unstable();
            let shown = symptoms.iter().map(|(symptom, index)| (*symptom, &findings[*index]));
            events.push(event(topology, &host, links, &Vec::from_iter(shown)));
            for (_, index) in symptoms {
                is_merged[index] = true;
            }
        }
    }
    let mut is_merged = is_merged.into_iter();
    findings.retain(|_| is_merged.next() != Some(true));
    findings.extend(events);
}

/// `shown` is in the order of the symptoms, and `links` counts all the host's links.
fn event(topology: &Topology, key: &str, links: usize, shown: &[(Symptom, &Finding)]) -> Finding {
    let (lasting, over) = shown.split_at(shown.partition_point(|it| it.0 < Symptom::Restarted));
    let named = if lasting.is_empty() { over } else { lasting };
    let mut ports: Vec<PortId> = named.iter().flat_map(|(_, it)| it.ports.clone()).collect();
    ports.sort_by_key(|port| {
        (topology.node_of(*port).is_switch(), topology.node_of(*port).name(), *port)
    });
    ports.dedup();
    let host = ports.iter().find_map(|port| topology.node_of(*port).host_name()).unwrap_or(key);
    let count = counted(named.len(), "link");
    let mut advice = ADVICE;
    let (kind, severity, summary) = match named[0].0 {
        Symptom::Restarted => (
            FindingKind::NodeRebooted,
            Severity::Warning,
            format!(
                "The host {host} restarted: {count} dropped together, and its counters were reset."
            ),
        ),
        Symptom::Dropped => (
            FindingKind::NodeRebooted,
            Severity::Warning,
            format!("The host {host} or its driver restarted: all its {count} dropped together."),
        ),
        _ if named.len() >= links && named.iter().all(|it| it.0 == Symptom::Down) => (
            FindingKind::LinkNotActive,
            Severity::Critical,
            format!("The host {host} has gone: all its {count} went down together."),
        ),
        _ => {
            advice = "Links of one host seldom fail together, so look at the host before its cables. If it is starting, check again; otherwise run `ibstat` or `opainfo` there, and read its log.";
            let restart = if over.is_empty() { "" } else { " It has just restarted." };
            let severity = named.iter().map(|(_, finding)| finding.severity).max();
            (
                named[0].1.kind,
                severity.unwrap_or(Severity::Warning),
                format!("Of the {links} links of the host {host}, {}.{restart}", states(named)),
            )
        }
    };
    Finding {
        weight: named.len() as f64,
        summary,
        advice: advice.to_owned(),
        evidence: Observation::HostLinks {
            host: host.to_owned(),
            links_dropped: named.len(),
            expected_by: Observation::by_baseline(named[0].0 == Symptom::Down),
        }
        .into(),
        ports,
        ..Finding::new(kind, severity, Subject::Host { name: key.to_owned() })
    }
}

/// `2 are down and 1 is up but not Active`.
fn states(lasting: &[(Symptom, &Finding)]) -> String {
    let of_group = |group: &[(Symptom, &Finding)]| {
        let state = match group[0].0 {
            Symptom::Down => "down",
            Symptom::NotActive => "up but not Active",
            _ => "up with an adapter that does not answer",
        };
        format!("{} {} {state}", group.len(), if group.len() == 1 { "is" } else { "are" })
    };
    Vec::from_iter(lasting.chunk_by(|a, b| a.0 == b.0).map(of_group)).join(" and ")
}
