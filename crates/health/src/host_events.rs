//! When a host restarts or goes, the links of all its adapters drop together.

use std::collections::BTreeMap;

use fabwatch_model::text::counted;
use fabwatch_model::{
    Finding, FindingKind, Hosts, InactiveState, Observation, PortId, Severity, Subject, Topology,
};

use crate::cable::DROPS_PER_BOOT;

/// Replaces the findings about such links by one about their host.
pub(crate) fn merge(topology: &Topology, findings: &mut Vec<Finding>) {
    let host_of = |finding: &Finding| {
        let is_drop = match (finding.kind, &finding.evidence.observed) {
            (FindingKind::NodeRebooted, _) => true,
            (FindingKind::LinkFlapping, Observation::Count { count, .. }) => {
                *count <= DROPS_PER_BOOT
            }
            (_, Observation::Inactive { state }) => *state == InactiveState::Down,
            _ => false,
        };
        if !is_drop || !finding.evidence.also.is_empty() {
            return None;
        }
        finding.ports.iter().find_map(|port| topology.node_of(*port).host_name()).map(Hosts::key)
    };
    let mut by_host: BTreeMap<String, Vec<&Finding>> = BTreeMap::new();
    for finding in findings.iter() {
        if let Some(host) = host_of(finding) {
            by_host.entry(host).or_default().push(finding);
        }
    }
    by_host.retain(|_, drops| drops.len() > 1);
    if by_host.is_empty() {
        return;
    }
    let hosts = Hosts::new(topology);
    let events: BTreeMap<String, Finding> = by_host
        .into_iter()
        .filter(|(host, drops)| {
            drops.len() == hosts.ports(host).len()
                || drops.iter().all(|drop| drop.kind == FindingKind::NodeRebooted)
        })
        .map(|(host, drops)| (host, event(topology, &drops)))
        .collect();
    findings.retain(|finding| host_of(finding).is_none_or(|host| !events.contains_key(&host)));
    findings.extend(events.into_values());
}

fn event(topology: &Topology, drops: &[&Finding]) -> Finding {
    let mut ports: Vec<PortId> = drops.iter().flat_map(|drop| drop.ports.iter().copied()).collect();
    ports.sort_by_key(|port| {
        (topology.node_of(*port).is_switch(), topology.node_of(*port).name(), *port)
    });
    let (host, links) =
        (topology.node_of(ports[0]).host_name().unwrap_or_default(), counted(drops.len(), "link"));
    let is_any = |kind| drops.iter().any(|drop| drop.kind == kind);
    let (kind, severity, summary) = if is_any(FindingKind::NodeRebooted) {
        (
            FindingKind::NodeRebooted,
            Severity::Warning,
            format!(
                "The host {host} restarted: {links} dropped together, and its counters were reset."
            ),
        )
    } else if is_any(FindingKind::LinkFlapping) {
        (
            FindingKind::NodeRebooted,
            Severity::Warning,
            format!("The host {host} or its driver restarted: all its {links} dropped together."),
        )
    } else {
        (
            FindingKind::LinkNotActive,
            Severity::Critical,
            format!("The host {host} has gone: all its {links} went down together."),
        )
    };
    Finding {
        weight: drops.len() as f64,
        ports,
        summary,
        advice: "The cables are not to blame. If that was not planned, check the host's power, and read its log.".to_owned(),
        evidence: Observation::HostLinks { host: host.to_owned(), links_dropped: drops.len() }.into(),
..Finding::new(kind, severity, Subject::Host { name: Hosts::key(host) })
    }
}
