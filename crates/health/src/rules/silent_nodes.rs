//! Nodes that do not answer.

use fabwatch_model::text::counted;
use fabwatch_model::{
    Change, CounterSet, Finding, FindingKind, Observation, PortId, PortStatus, Severity, Snapshot,
    Subject, Topology,
};
use rustc_hash::FxHashSet;

use crate::rules::management::explains_silence;

/// Fewer silent nodes than this are named one by one, even if they are all that there is.
const MANY: usize = 4;

pub(crate) fn findings(snapshot: &Snapshot) -> Vec<Finding> {
    let topology = &*snapshot.topology;
    let mut findings = Vec::new();
    for port in topology.silent_links() {
        if !explains_silence(snapshot, port, 2) {
            findings.push(unknown_node(topology, port));
        }
    }
    let mut silent = silent_agents(snapshot);
    findings.extend(take_shared_silence(snapshot, &mut silent));
    for agent in silent {
        let was_unread = |port: PortId| {
            snapshot.earlier.get(port.index()).is_some_and(|it| !it.is_read())
                && snapshot.status(port) != PortStatus::Ok
        };
        let rounds = if topology.ports_of_agent(agent).any(was_unread) { 2 } else { 1 };
        if !explains_silence(snapshot, agent, rounds) {
            findings.push(known_node(snapshot, agent));
        }
    }
    findings
}

/// The one finding for all nodes, all switches or all hosts, if none of them gives its counters.
pub(crate) fn shared_silence(snapshot: &Snapshot) -> Option<Finding> {
    take_shared_silence(snapshot, &mut silent_agents(snapshot))
}

fn silent_agents(snapshot: &Snapshot) -> Vec<PortId> {
    let topology = &*snapshot.topology;
    let mut moved = FxHashSet::default();
    for change in &snapshot.changes {
        if let Change::LidChanged { agent, .. } = change {
            moved.insert(*agent);
        }
    }
    let is_silent = |agent: &PortId| {
        let ports = || topology.ports_of_agent(*agent);
        // One whose LID has moved was asked at the wrong address.
        topology.node_of(*agent).silent
            || (ports().any(|it| snapshot.status(it).is_no_response()) && !moved.contains(agent))
            || ports().any(|port| withholds_errors(snapshot, port))
    };
    topology.agents().filter(is_silent).collect()
}

/// Takes the agents that the finding stands for out of `silent`.
fn take_shared_silence(snapshot: &Snapshot, silent: &mut Vec<PortId>) -> Option<Finding> {
    let topology = &*snapshot.topology;
    if silent.len() < MANY {
        return None;
    }
    let is_switch = |agent: &PortId| topology.node_of(*agent).is_switch();
    // The subnet manager's port is a full member of the partition, and so answers anyone.
    let answers = |agent: &PortId| {
        Some(*agent) != topology.origin
            && !topology.port(*agent).runs_manager
            && topology.ports_of_agent(*agent).any(|it| snapshot.status(it) == PortStatus::Ok)
    };
    let switches_answer = topology.agents().filter(is_switch).any(|it| answers(&it));
    let hosts_answer = topology.agents().filter(|it| !is_switch(it)).any(|it| answers(&it));
    if !switches_answer && !hosts_answer {
        return Some(everyone(snapshot, std::mem::take(silent).len(), "node"));
    }
    if switches_answer && hosts_answer {
        return None;
    }
    // A node that ignores SMPs as well has a fault of its own.
    let shares =
        |agent: &PortId| is_switch(agent) != switches_answer && !topology.node_of(*agent).silent;
    let count = silent.iter().filter(|agent| shares(agent)).count();
    if count < MANY {
        return None;
    }
    silent.retain(|agent| !shares(agent));
    Some(everyone(snapshot, count, if switches_answer { "host" } else { "switch" }))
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
        advice: "Follow the cable. The node there has hung or is booting: restart its driver, or the node. If the subnet has an M_Key, give it with --m-key, or with --key-dir if each port has its own.".to_owned(),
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

fn everyone(snapshot: &Snapshot, count: usize, noun: &str) -> Finding {
    let mut summary = format!(
        "None of {} gives its counters, so the cause is likely at this end: this port may be a limited member of their partition.",
        counted(count, noun)
    );
    if snapshot.stats.unasked_agents > 0 {
        summary += " Each request would then count as a P_Key violation, so only a few of them are asked, ever more rarely.";
    }
    Finding {
        weight: f64::MAX,
        ports: Vec::from_iter(snapshot.topology.origin),
        summary,
        advice: "Make this port a full member of the default partition (0xffff), or choose a partition with --pkey-index; some fabrics also need --sl, or protect their counters with a key.".to_owned(),
        evidence: Observation::AllSilent { silent_to: "counters".to_owned(), nodes: count }.into(),
        ..Finding::new(FindingKind::NodeSilent, Severity::Critical, Subject::Fabric)
    }
}
