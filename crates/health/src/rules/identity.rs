//! The subnet manager, and addresses that must be unique.

use fabwatch_model::text::counted;
use fabwatch_model::{
    Finding, FindingKind, Guid, LinkState, Observation, PortId, Severity, Snapshot, Subject,
    Technology, Topology,
};
use rustc_hash::FxHashMap;

/// Whether no link has been made Active, and no manager is at work on it.
pub(crate) fn is_unconfigured(topology: &Topology) -> bool {
    let mut linked = topology.ports().filter(|(_, port)| port.is_linked());
    topology.link_count() > 0
        && !topology.is_partial
        && !has_manager(topology)
        && linked.all(|(_, port)| port.state.is_some_and(|state| state != LinkState::Active))
}

pub(crate) fn has_manager(topology: &Topology) -> bool {
    topology.agents().any(|agent| topology.port(agent).runs_manager)
}

pub(crate) fn no_manager(snapshot: &Snapshot) -> Option<Finding> {
    let topology = &*snapshot.topology;
    let last_manager = topology
        .manager_lid
        .and_then(|lid| topology.agents().find(|agent| topology.port(*agent).lid == Some(lid)));
    let is_unconfigured = is_unconfigured(topology);
    // It may run on a node that we could not ask.
    let has_blind_spots = || {
        topology.link_count() == 0
            || topology.is_partial
            || snapshot.readings.is_empty()
            || topology.ports().any(|(_, port)| port.far_end_silent)
            || topology.nodes().any(|(_, node)| node.silent)
    };
    if has_manager(topology) || (!is_unconfigured && last_manager.is_none() && has_blind_spots()) {
        return None;
    }
    let (severity, summary) = match last_manager {
        _ if is_unconfigured => (Severity::Critical, "No subnet manager has configured this fabric: no link is Active, so it carries no data and its counters cannot be read.".to_owned()),
        _ => {
            let last = last_manager.map(|agent| format!(" The last one ran on {}.", topology.port_label(agent))).unwrap_or_default();
            (Severity::Warning, format!("No subnet manager is running. Traffic still flows, but a link that drops will not become Active again.{last}"))
        }
    };
    Some(Finding {
        ports: Vec::from_iter(last_manager),
        summary,
        advice: format!(
            "Start one: `systemctl start {}` on a host, or the manager built into a managed switch.",
            if snapshot.topology.technology == Technology::OmniPath { "opafm" } else { "opensm" }
        ),
        evidence: Observation::NoManager {
            configured: !is_unconfigured,
            last_manager_lid: topology.manager_lid.map(|lid| lid.0),
        }
        .into(),
        ..Finding::new(FindingKind::NoSubnetManager, severity, Subject::Fabric)
    })
}

pub(crate) fn duplicate_guids(topology: &Topology) -> Vec<Finding> {
    // Each node or port that claims a GUID, by one of its linked ports.
    let mut claims: FxHashMap<Guid, Vec<PortId>> = FxHashMap::default();
    for (_, node) in topology.nodes() {
        claims
            .entry(node.guid)
            .or_default()
            .extend(node.ports().find(|port| topology.port(*port).is_linked()));
    }
    claims.retain(|_, claimants| claimants.len() > 1);
    let mut port_claims: FxHashMap<Guid, Vec<PortId>> = FxHashMap::default();
    for agent in topology.agents().filter(|agent| {
        !claims.contains_key(&topology.node_of(*agent).guid)
            && topology.port(*agent).guid != Guid(0)
    }) {
        let claimants = port_claims.entry(topology.port(agent).guid).or_default();
        // The planes of one adapter share a port GUID by design.
        if claimants
            .last()
            .is_none_or(|last| topology.port(*last).node != topology.port(agent).node)
        {
            claimants.extend(topology.ports_of_agent(agent).next());
        }
    }
    let finding = |what: &str, guid: Guid, ports: Vec<PortId>| {
        let (nodes, subject) = (ports.len(), Subject::at(topology, ports[0]));
        let (count, places) = (counted(nodes, "node"), places(topology, &ports));
        // The neighbours say where to find them.
        let neighbours = ports.iter().filter_map(|port| topology.port(*port).peer);
        Finding {
            weight: nodes as f64,
            ports: ports.iter().copied().chain(neighbours).collect(),
            summary: format!("{count} have the {what} GUID {guid}: {places}."),
            advice: "A subnet manager cannot route to both. Unplug all but one, and give the others GUIDs of their own with the vendor's firmware tool.".to_owned(),
            evidence: Observation::DuplicateGuid { guid, guid_of: what.to_owned(), nodes }.into(),
            ..Finding::new(FindingKind::DuplicateGuid, Severity::Critical, subject)
        }
    };
    let by_port = port_claims
        .into_iter()
        .filter(|(_, ports)| ports.len() > 1)
        .map(|(guid, ports)| finding("port", guid, ports));
    claims.into_iter().map(|(guid, ports)| finding("node", guid, ports)).chain(by_port).collect()
}

pub(crate) fn duplicate_lids(topology: &Topology) -> impl Iterator<Item = Finding> {
    topology.lid_conflicts().into_iter().filter_map(|agents| {
        let lid = topology.port(agents[0]).lid?;
        let subject = Subject::at(topology, agents[0]);
        Some(Finding {
            weight: agents.len() as f64,
            summary: format!("{} have LID {lid}: {}. Traffic reaches only one, and their counters were not read.", counted(agents.len(), "port"), places(topology, &agents)),
            advice: format!("Make sure that only one subnet manager is master, and have it sweep; if the conflict stays, restart it with `{}`.", if topology.technology == Technology::OmniPath { "systemctl restart opafm" } else { "opensm --reassign_lids" }),
            evidence: Observation::DuplicateLid { lid: lid.0 }.into(),
            ports: agents,
            ..Finding::new(FindingKind::DuplicateLid, Severity::Critical, subject)
        })
    })
}

/// The first few of `ports`, each with the port that it is plugged into.
fn places(topology: &Topology, ports: &[PortId]) -> String {
    const NAMED: usize = 3;
    let place = |port: &PortId| match topology.port(*port).peer {
        Some(peer) => format!("{} (at {})", topology.port_label(*port), topology.port_label(peer)),
        None => topology.port_label(*port),
    };
    let more = (ports.len() > NAMED).then(|| format!("{} more", ports.len() - NAMED));
    ports.iter().take(NAMED).map(place).chain(more).collect::<Vec<_>>().join(" and ")
}
