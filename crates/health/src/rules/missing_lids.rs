//! Nodes that the subnet manager has given no address, although it has given the others theirs.

use fabwatch_model::text::{counted, excerpt};
use fabwatch_model::{
    Finding, FindingKind, LinkState, PortId, PortStatus, Severity, Snapshot, Subject, Topology,
    host_list,
};

/// More ports than this without a LID have one cause, and are one finding.
const MOST_APART: usize = 8;

pub(crate) fn findings(snapshot: &Snapshot) -> Vec<Finding> {
    let topology = &*snapshot.topology;
    let lacks_lid = |agent: &PortId| topology.port(*agent).lid.is_none();
    let mut agents: Vec<PortId> = topology.agents().filter(lacks_lid).collect();
    // A hand-written file gives few LIDs or none, and a fabric without a manager has its own finding.
    if agents.is_empty() || 2 * agents.len() >= topology.agents().count() {
        return Vec::new();
    }
    agents.retain(|agent| !is_explained(snapshot, *agent));
    if agents.len() > MOST_APART {
        return vec![finding_of_many(&snapshot.topology, agents)];
    }
    agents.into_iter().map(|agent| finding(snapshot, agent)).collect()
}

fn finding_of_many(topology: &Topology, mut agents: Vec<PortId>) -> Finding {
    agents.sort_by_key(|agent| topology.key_of(*agent));
    let hosts = agents.iter().filter_map(|agent| topology.node_of(*agent).host_name());
    let examples = match host_list::compress(hosts) {
        list if list.is_empty() => topology.port_label(agents[0]),
        list => excerpt(&list),
    };
    Finding {
        weight: agents.len() as f64,
        summary: format!(
            "{} have no LID, among them those of {examples}: the subnet manager has not configured them, so they carry no data.",
            counted(agents.len(), "port")
        ),
        advice: "If they have only just come up, check again. Otherwise read the manager's log, and make it sweep.".to_owned(),
        ports: agents,
        ..Finding::new(FindingKind::LidMissing, Severity::Warning, Subject::Fabric)
    }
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
