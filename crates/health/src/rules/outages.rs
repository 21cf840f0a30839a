//! One cause that takes many nodes away at once: a cut through the fabric, or a power cut.

use std::time::Duration;

use fabwatch_model::text::{counted, excerpt};
use fabwatch_model::{
    Finding, FindingKind, Hosts, InactiveState, NodeId, Observation, PortId, Severity, Subject,
    Topology, host_list,
};
use rustc_hash::FxHashSet;

use crate::Context;

/// From this many hosts on, those that go or restart together have one cause.
const MANY_HOSTS: usize = 8;
/// Hosts have gone together if each went within this time of the one before.
const TOGETHER: Duration = Duration::from_secs(60);
const LINKS_NAMED: usize = 2;

/// Replaces the findings about the links to a part of the fabric that can no longer be seen. Gives
/// the number of linked ports that it had.
pub(crate) fn merge_cut(topology: &Topology, findings: &mut Vec<Finding>) -> usize {
    let unseen = unseen_part(topology);
    if unseen.is_empty() {
        return 0;
    }
    let is_unseen = |port: &PortId| unseen.contains(&topology.port(*port).node);
    findings
        .retain(|it| !(it.kind == FindingKind::LinkNotActive && it.ports.iter().any(is_unseen)));

    // The manager may be running where we cannot see it.
    findings.retain(|it| it.kind != FindingKind::NoSubnetManager);

    let mut nodes = Vec::from_iter(unseen.iter().copied());
    nodes.sort_unstable();
    let (mut cut, mut unseen_ports) = (Vec::new(), 0);
    for port in nodes.iter().flat_map(|id| topology.node(*id).external_ports()) {
        let Some(far) = topology.port(port).far() else { continue };
        unseen_ports += 1;
        if topology.node_of(far).present {
            cut.push([far, port]);
        }
    }
    cut.sort_by_key(|[near, _]| (topology.node_of(*near).name(), *near));
    let switches = nodes.iter().filter(|id| topology.node(**id).is_switch()).count();
    let adapters = nodes.iter().map(|id| topology.node(*id)).filter(|node| node.is_adapter());
    let hosts = FxHashSet::from_iter(adapters.map(|node| node.host_name().ok_or(node.guid)));
    let link = |[near, far]: &[PortId; 2]| {
        format!("{} to {}", topology.port_label(*near), topology.port_label(*far))
    };
    let mut links = Vec::from_iter(cut.iter().take(LINKS_NAMED).map(link));
    if cut.len() > LINKS_NAMED {
        links.push(format!("and {} more", cut.len() - LINKS_NAMED));
    }
    findings.push(Finding {
        weight: nodes.len() as f64,
        ports: cut.concat(),
        summary: format!(
            "{} and {} are out of sight, so nothing is known of them. The way there has lost its {}: {}.",
            counted(hosts.len(), "host"),
            counted(switches, "switch"),
            counted(cut.len(), "link"),
            links.join(", ")
        ),
        advice: "Check the power of the switches at the far ends of those links before any cable. What lies beyond them may be running.".to_owned(),
        evidence: Observation::OutOfSight {
            hosts: host_list::compress(hosts.iter().filter_map(|name| name.ok())),
            switches,
            links_cut: cut.len(),
        }
        .into(),
        ..Finding::new(FindingKind::FabricPartitioned, Severity::Critical, Subject::Fabric)
    });
    unseen_ports
}

/// The absent nodes that hang together with a switch of which no neighbour is left to tell. A switch
/// whose neighbours saw its links drop has gone, and has a finding of its own.
fn unseen_part(topology: &Topology) -> FxHashSet<NodeId> {
    let neighbours = |id: NodeId| {
        // An end that has been cabled anew is no way to it any more.
        let far = move |port| {
            let far = topology.port(port).far()?;
            (topology.port(far).far() == Some(port)).then(|| topology.port(far).node)
        };
        topology.node(id).external_ports().filter_map(far)
    };
    let is_absent = |id: &NodeId| !topology.node(*id).present;
    let is_witness = |id: NodeId| topology.node(id).present && topology.node(id).is_switch();
    let (mut unseen, mut visited) = (FxHashSet::default(), FxHashSet::default());
    for start in topology.all_node_ids().filter(is_absent) {
        if !topology.node(start).is_switch() || !visited.insert(start) {
            continue;
        }
        let (mut part, mut left) = (vec![start], vec![start]);
        let (mut has_witness, mut has_unwitnessed) = (false, false);
        while let Some(switch) = left.pop() {
            let is_witnessed = neighbours(switch).any(is_witness);
            has_witness |= is_witnessed;
            has_unwitnessed |= !is_witnessed;
            for next in neighbours(switch).filter(is_absent) {
                if visited.insert(next) {
                    part.push(next);
                    if topology.node(next).is_switch() {
                        left.push(next);
                    }
                }
            }
        }
        if has_witness && has_unwitnessed {
            unseen.extend(part);
        }
    }
    unseen
}

/// Replaces the findings about many hosts that went together, or restarted together, by one each.
pub(crate) fn merge_hosts(context: &Context<'_>, findings: &mut Vec<Finding>) {
    if findings.len() < MANY_HOSTS {
        return;
    }
    let topology = context.topology();
    let hosts = Hosts::new(topology);
    let (mut gone, mut restarted) = (Vec::new(), Vec::new());
    for (index, finding) in findings.iter().enumerate() {
        let adapter = finding.ports.iter().find(|port| topology.node_of(**port).is_adapter());
        let Some(&adapter) = adapter else { continue };
        // A host that is out of service on purpose is no part of an outage.
        if topology
            .node_of(adapter)
            .host_name()
            .is_some_and(|it| context.policy.idle_state(it).is_some())
        {
            continue;
        }
        let links = || topology.node_of(adapter).host_name().map_or(1, |it| hosts.ports(it).len());
        let links_down = match (finding.kind, &finding.evidence.observed) {
            (FindingKind::NodeRebooted, _) => {
                restarted.push(index);
                continue;
            }
            (_, Observation::Inactive { state: InactiveState::Down, .. }) => 1,
            (FindingKind::LinkNotActive, Observation::HostLinks { links_dropped, .. })
                if finding.ports.iter().all(|port| !topology.port(*port).is_linked()) =>
            {
                *links_dropped
            }
            _ => continue,
        };
        if links_down >= links() {
            gone.push((
                context.inspection.lost_at.get(&adapter).copied().unwrap_or_default(),
                index,
            ));
        }
    }
    gone.sort_unstable();
    let waves = gone.chunk_by(|a, b| b.0 <= a.0 + TOGETHER).filter(|it| it.len() >= MANY_HOSTS);
    let gone = Vec::from_iter(waves.flatten().map(|(_, index)| *index));

    let (mut is_merged, mut outages) = (vec![false; findings.len()], Vec::new());
    for (kind, members) in
        [(FindingKind::HostMissing, gone), (FindingKind::NodeRebooted, restarted)]
    {
        if members.len() >= MANY_HOSTS {
            let merged = Vec::from_iter(members.iter().map(|index| &findings[*index]));
            outages.push(of_hosts(topology, kind, &merged));
            for index in members {
                is_merged[index] = true;
            }
        }
    }
    let mut is_merged = is_merged.into_iter();
    findings.retain(|_| is_merged.next() != Some(true));
    findings.extend(outages);
}

fn of_hosts(topology: &Topology, kind: FindingKind, merged: &[&Finding]) -> Finding {
    let mut ports = Vec::from_iter(merged.iter().flat_map(|it| it.ports.iter().copied()));
    ports.sort_by_key(|port| {
        (topology.node_of(*port).is_switch(), topology.node_of(*port).name(), *port)
    });
    let list = host_list::compress(ports.iter().filter_map(|it| topology.node_of(*it).host_name()));
    let (severity, happened) = match kind {
        FindingKind::NodeRebooted => (Severity::Warning, "restarted together"),
        _ => (Severity::Critical, "lost all their links together"),
    };
    let names = if list.is_empty() { String::new() } else { format!(": {}", excerpt(&list)) };
    Finding {
        weight: merged.len() as f64,
        ports,
        summary: format!("{} {happened}{names}.", counted(merged.len(), "host")),
        advice: "The cables are not to blame. If that was not planned, look at what these hosts share, such as their power.".to_owned(),
        evidence: Observation::ManyHosts { hosts: list, count: merged.len(), expected_by: Observation::by_baseline(kind == FindingKind::HostMissing) }.into(),
        ..Finding::new(kind, severity, Subject::Fabric)
    }
}
