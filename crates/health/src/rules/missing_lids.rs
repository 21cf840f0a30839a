//! Nodes that the subnet manager has given no address, although it has given the others theirs.

use fabwatch_model::{
    Finding, FindingKind, LinkState, PortId, PortStatus, Severity, Snapshot, Subject,
};

pub(crate) fn findings(snapshot: &Snapshot) -> Vec<Finding> {
    let topology = &*snapshot.topology;
    let lacks_lid = |agent: &PortId| topology.port(*agent).lid.is_none();
    let mut agents: Vec<PortId> = topology.agents().filter(lacks_lid).collect();
    // A hand-written file gives few LIDs or none, and a fabric without a manager has its own finding.
    if agents.is_empty() || 2 * agents.len() >= topology.agents().count() {
        return Vec::new();
    }
    agents.retain(|agent| !is_explained(snapshot, *agent));
    agents.into_iter().map(|agent| finding(snapshot, agent)).collect()
}

/// Whether it is silent or has a link that is not Active, which other findings report.
fn is_explained(snapshot: &Snapshot, agent: PortId) -> bool {
    let topology = &*snapshot.topology;
    let is_inactive =
        |port: PortId| topology.port(port).state.is_some_and(|state| state != LinkState::Active);
    let shows_missing_lid = |port: PortId| {
        let is_waiting = is_inactive(port) || topology.port(port).peer.is_some_and(is_inactive);
        !is_waiting && (snapshot.readings.is_empty() || snapshot.status(port) != PortStatus::Ok)
    };
    let mut ports = topology.ports_of_agent(agent).peekable();
    topology.node_of(agent).silent || ports.peek().is_none() || !ports.all(shows_missing_lid)
}

fn finding(snapshot: &Snapshot, agent: PortId) -> Finding {
    let topology = &*snapshot.topology;
    let label = topology.port_label(agent);
    let peer = topology.port(agent).peer;
    let place = peer.map(|peer| format!(" (at {})", topology.port_label(peer))).unwrap_or_default();
    Finding {
        weight: topology.ports_of_agent(agent).count() as f64,
        ports: [agent].into_iter().chain(peer).collect(),
        summary: format!(
            "{label}{place} has no LID: the subnet manager has not configured it, so it carries no data."
        ),
        advice: "If it has only just come up, check again. Otherwise read the manager's log, and make it sweep.".to_owned(),
        ..Finding::new(FindingKind::LidMissing, Severity::Warning, Subject::at(topology, agent))
    }
}
