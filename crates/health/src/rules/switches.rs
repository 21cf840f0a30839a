//! When a switch restarts or goes, its links drop together, and no cable is to blame.

use fabwatch_model::text::counted;
use fabwatch_model::{
    Counter, Finding, FindingKind, Node, NodeId, Observation, PortId, Severity, Snapshot, Subject,
};
use rustc_hash::FxHashMap;

use crate::rules::cable::DROPS_PER_BOOT;

/// If a switch's counters went on, it is blamed only when all its links dropped, and this many.
const MANY: usize = 4;

/// Replaces the findings about such links by one about their switch.
pub(crate) fn merge_events(snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    let topology = &*snapshot.topology;
    let is_drop = |finding: &Finding| {
        matches!(finding.kind, FindingKind::LinkFlapping | FindingKind::LinkNotActive)
            && !finding.evidence.observed.is_lifetime_total()
    };
    let mut dropped: FxHashMap<NodeId, Vec<PortId>> = FxHashMap::default();
    for port in
        findings.iter().filter(|finding| is_drop(finding)).flat_map(|finding| &finding.ports)
    {
        let node = topology.node_of(*port);
        if node.is_switch() {
            dropped.entry(topology.port(*port).node).or_default().push(*port);
        }
    }
    dropped.retain(|id, ports| {
        let switch = topology.node(*id);
        let is_cabled = |port: &PortId| topology.port(*port).far().is_some();
        let has_lost_all = ports.len() >= MANY
            && ports.len() == switch.external_ports().filter(is_cabled).count()
            && ports.iter().all(|port| {
                snapshot.sample(*port).rise(Counter::LinkDowned) <= Some(DROPS_PER_BOOT)
            });
        if switch.present && !has_lost_all {
            ports.retain(|port| snapshot.sample(*port).has_restarted());
        }
        ports.len() > 1
    });
    findings.retain(|finding| {
        !(is_drop(finding)
            && finding.ports.iter().any(|port| dropped.contains_key(&topology.port(*port).node)))
    });
    findings.extend(dropped.iter().map(|(id, ports)| event(snapshot, topology.node(*id), ports)));
}

fn event(snapshot: &Snapshot, switch: &Node, dropped: &[PortId]) -> Finding {
    let topology = &*snapshot.topology;
    let (label, links) = (topology.label(switch), counted(dropped.len(), "link"));
    let neighbours = switch.external_ports().filter_map(|port| topology.port(port).last_peer);
    let cut_off = neighbours.filter(|port| !topology.node_of(*port).present).count();
    let (kind, summary) = if switch.present {
        let has_restarted = dropped.iter().any(|port| snapshot.sample(*port).has_restarted());
        let counters = if has_restarted { "its counters were reset" } else { "none stayed up" };
        (
            FindingKind::NodeRebooted,
            format!("The switch {label} restarted: {links} dropped together, and {counters}."),
        )
    } else {
        (
            FindingKind::LinkNotActive,
            format!(
                "The switch {label} has gone: {links} to it went down together, cutting off {} beyond it.",
                counted(cut_off, "more link")
            ),
        )
    };
    Finding {
        weight: dropped.len() as f64,
        ports: switch.port(0).into_iter().chain(dropped.iter().copied()).collect(),
        summary,
        advice:
            "The cables are not to blame. Check the switch's power and cooling, and read its log."
                .to_owned(),
        evidence: Observation::SwitchLinks {
            links_dropped: dropped.len(),
            links_cut_off: cut_off,
            expected_by: Observation::by_baseline(!switch.present),
        }
        .into(),
        ..Finding::new(kind, Severity::Critical, Subject::Switch { guid: switch.guid })
    }
}
