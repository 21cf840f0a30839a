//! Nodes that do not answer.

use fabwatch_model::text::counted;
use fabwatch_model::{
    Change, CounterSet, Finding, FindingKind, Observation, PortId, PortStatus, Severity, Snapshot,
    Subject, Topology,
};
use rustc_hash::FxHashSet;

/// Fewer silent nodes than this are named one by one, even if they are all that there is.
const MANY: usize = 4;

pub(crate) fn findings(snapshot: &Snapshot) -> Vec<Finding> {
    let topology = &*snapshot.topology;
    let moved: FxHashSet<PortId> =
        snapshot
            .changes
            .iter()
            .filter_map(|change| {
                if let Change::LidChanged { agent, .. } = change { Some(*agent) } else { None }
            })
            .collect();
    let (mut silent, mut has_remote_answer) = (Vec::new(), false);
    for agent in topology.agents() {
        let statuses = || topology.ports_of_agent(agent).map(|port| snapshot.status(port));
        has_remote_answer |=
            Some(agent) != topology.origin && statuses().any(|status| status == PortStatus::Ok);
        // One whose LID has moved was asked at the wrong address.
        if topology.node_of(agent).silent
            || (statuses().any(PortStatus::is_no_response) && !moved.contains(&agent))
            || topology.ports_of_agent(agent).any(|port| withholds_errors(snapshot, port))
        {
            silent.push(agent);
        }
    }
    let mut findings: Vec<Finding> =
        topology.silent_links().into_iter().map(|port| unknown_node(topology, port)).collect();
    if !has_remote_answer && silent.len() >= MANY {
        findings.push(everyone(topology, silent.len()));
    } else {
        findings.extend(silent.into_iter().map(|agent| known_node(snapshot, agent)));
    }
    findings
}

/// An Omni-Path switch is asked for a port's errors apart from its data.
fn withholds_errors(snapshot: &Snapshot, port: PortId) -> bool {
    let reading = snapshot.readings.get(port.index()).filter(|reading| reading.is_read());
    reading.is_some_and(|reading| {
        reading.omni_path().is_some() && reading.unread == CounterSet::OPA_ERRORS
    })
}

fn unknown_node(topology: &Topology, port: PortId) -> Finding {
    let (severity, loss) = if Some(port) == topology.origin {
        (Severity::Critical, " That is this host's own link, so nothing else could be checked.")
    } else {
        (Severity::Warning, "")
    };
    Finding {
        ports: vec![port],
        summary: format!("The node behind {} does not answer, although its link is up.{loss}", topology.port_label(port)),
        advice: "Follow the cable. The node there has hung or is booting: restart its driver, or the node. If the subnet has an M_Key, give it with --m-key.".to_owned(),
        evidence: Observation::SilentLink { silent_to: "discovery".to_owned() }.into(),
        ..Finding::new(FindingKind::NodeSilent, severity, Subject::at(topology, port))
    }
}

fn known_node(snapshot: &Snapshot, agent: PortId) -> Finding {
    let topology = &*snapshot.topology;
    let node = topology.node_of(agent);
    let linked = topology.ports_of_agent(agent).count();
    let unread: Vec<PortId> = topology
        .ports_of_agent(agent)
        .filter(|port| {
            snapshot.status(*port) != PortStatus::Ok || withholds_errors(snapshot, *port)
        })
        .collect();
    let is_partial = !node.silent && unread.len() < linked;
    let problem = match node.silent {
        true => "does not answer, although its link is up".to_owned(),
        false if is_partial => format!(
            "does not give the counters of {} of its {linked}",
            counted(unread.len(), "port")
        ),
        false => "answers discovery, but does not give its counters".to_owned(),
    };
    let (label, peer) = (topology.port_label(agent), topology.port(agent).peer);
    let place = peer.map(|peer| format!(" (at {})", topology.port_label(peer))).unwrap_or_default();
    let cure = if node.is_switch() {
        "The switch may still pass traffic, but cannot be watched. Plan to restart it."
    } else {
        "The host has hung or is booting: restart its driver, or the host."
    };
    let route = if node.silent
        || unread.iter().any(|port| snapshot.status(*port) == PortStatus::Ok)
        || is_partial
    {
        ""
    } else {
        " First check with `fabwatch path` that the subnet manager has a route to it."
    };
    let severity =
        if node.is_switch() && !is_partial { Severity::Critical } else { Severity::Warning };
    let observed = Observation::SilentNode {
        silent_to: if node.silent { "everything" } else { "counters" }.to_owned(),
        lid: topology.port(agent).lid.map(|lid| lid.0),
        unread_ports: unread.len(),
    };
    Finding {
        weight: 1.0 + unread.len() as f64,
        summary: format!("{label}{place} {problem}."),
        advice: format!("{cure}{route}"),
        evidence: observed.into(),
        ports: if is_partial { unread } else { [agent].into_iter().chain(peer).collect() },
        ..Finding::new(FindingKind::NodeSilent, severity, Subject::at(topology, agent))
    }
}

fn everyone(topology: &Topology, count: usize) -> Finding {
    Finding {
        weight: f64::MAX,
        ports: Vec::from_iter(topology.origin),
        summary: format!("None of {} gives its counters, so the cause is likely at this end.", counted(count, "node")),
        advice: "Make this port a full member of the default partition (0xffff), or choose a partition with --pkey-index; some fabrics also need --sl, or protect their counters with a key.".to_owned(),
        evidence: Observation::AllSilent { silent_to: "counters".to_owned(), nodes: count }.into(),
        ..Finding::new(FindingKind::NodeSilent, Severity::Critical, Subject::Fabric)
    }
}
