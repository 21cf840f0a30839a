//! A multi-plane cable with some of its planes down, and a switch that lacks one plane's chip.

use std::collections::BTreeMap;

use fabwatch_model::text::counted;
use fabwatch_model::{
    Finding, FindingKind, Guid, NodeId, Observation, PortId, Severity, Subject, Topology,
};

const MOST_PLANES: usize = 4;

/// The chips of one multi-plane switch, in the order of their planes.
type Chips = Vec<NodeId>;

/// A plane that went down while watched has the finding of any link that did.
pub(crate) fn findings(topology: &Topology) -> Vec<Finding> {
    let switches = multi_plane_switches(topology);
    let mut findings = Vec::new();
    for chips in switches.values() {
        findings.extend(missing_chip(topology, chips));
        for number in 1..=topology.node(chips[0]).port_count {
            let ports = chips.iter().filter_map(|chip| topology.node(*chip).port(number));
            findings.extend(partial_cable(topology, &switches, &Vec::from_iter(ports)));
        }
    }
    findings
}

fn multi_plane_switches(topology: &Topology) -> BTreeMap<Guid, Chips> {
    let mut switches: BTreeMap<Guid, Chips> = BTreeMap::new();
    for (id, node) in topology.nodes() {
        let is_its = |port| topology.is_plane(port) || topology.is_management_link(port);
        // Such a chip has well over a hundred ports, which spares other fabrics the search.
        if node.port_count > 100 && node.system_guid != Guid(0) && node.ports().any(is_its) {
            switches.entry(node.system_guid).or_default().push(id);
        }
    }
    switches.retain(|_, chips| (2..=MOST_PLANES).contains(&chips.len()));
    for chips in switches.values_mut() {
        chips.sort_by_key(|id| (topology.node(*id).name(), topology.node(*id).guid));
    }
    switches
}

/// The planes that the node behind `port` can have.
fn planes_beyond(topology: &Topology, switches: &BTreeMap<Guid, Chips>, port: PortId) -> usize {
    match topology.port(port).peer.map(|peer| topology.node_of(peer)) {
        Some(node) if node.is_switch() => switches.get(&node.system_guid).map_or(1, Vec::len),
        Some(node) => usize::from(node.port_count).min(MOST_PLANES),
        None => 1,
    }
}

/// `ports` have one number, on each chip of a switch.
fn partial_cable(
    topology: &Topology,
    switches: &BTreeMap<Guid, Chips>,
    ports: &[PortId],
) -> Option<Finding> {
    let up = *ports.iter().find(|port| topology.is_plane(**port))?;
    let far = topology.port(up).peer?;
    let is_down = |port: &PortId| {
        let it = topology.port(*port);
        !it.is_linked() && it.last_peer.is_none() && !topology.node_of(*port).silent
    };
    let down = Vec::from_iter(ports.iter().copied().filter(is_down));
    let (planes, live) =
        (planes_beyond(topology, switches, up).min(ports.len()), ports.len() - down.len());
    // A cable between switches is seen from both ends.
    let is_told_from_far_end = topology.node_of(far).is_switch()
        && topology.node_of(far).system_guid < topology.node_of(up).system_guid;
    if live >= planes || is_told_from_far_end {
        return None;
    }
    let numbers = (1..).zip(ports).filter(|(_, port)| is_down(port));
    let numbers = Vec::from_iter(numbers.map(|(plane, _): (u8, _)| plane));
    let far_chips = switches.get(&topology.node_of(far).system_guid).into_iter().flatten();
    let far_ports = far_chips.filter_map(|id| topology.node(*id).port(topology.port(far).number));
    let named = Vec::from_iter(numbers.iter().map(u8::to_string)).join(" and ");
    Some(Finding {
        summary: format!(
            "The cable from {} to {} runs on {live} of its {planes} planes: plane {named} is down.",
            topology.port_label(down[0]),
            topology.label(topology.node_of(far)),
        ),
        advice: "Reseat and clean both ends. If that does not help, replace the cable.".to_owned(),
        evidence: Observation::LostPlanes {
            planes,
            lost_planes: numbers,
            hosts: Vec::from_iter(topology.node_of(far).host_name().map(str::to_owned)),
        }
        .into(),
        ports: down.iter().copied().chain(far_ports.filter(is_down)).collect(),
        ..Finding::new(FindingKind::PlaneDown, Severity::Warning, Subject::at(topology, down[0]))
    })
}

/// The management links are a ring, so a chip that is gone leaves it open.
fn missing_chip(topology: &Topology, chips: &[NodeId]) -> Option<Finding> {
    let ports = || chips.iter().flat_map(|chip| topology.node(*chip).external_ports());
    let has_lost_one_while_watched = ports()
        .any(|port| topology.port(port).last_peer.is_some() && topology.is_management_link(port));
    let peers = ports().filter(|port| topology.is_plane(*port));
    let peers = peers.filter_map(|port| Some(topology.node_of(topology.port(port).peer?)));
    let adapters = Vec::from_iter(peers.filter(|node| node.is_adapter()));
    let most = adapters.iter().map(|node| usize::from(node.port_count)).max();
    let planes = most.unwrap_or(MOST_PLANES).min(MOST_PLANES);
    let ring = ports().filter(|port| topology.is_management_link(*port)).count() / 2;
    if chips.len() >= planes || ring >= chips.len() || has_lost_one_while_watched {
        return None;
    }
    let first = topology.node(chips[0]);
    let mut hosts =
        Vec::from_iter(adapters.iter().filter_map(|it| it.host_name().map(str::to_owned)));
    hosts.sort_unstable();
    hosts.dedup();
    Some(Finding {
        weight: ports().count() as f64,
        summary: format!(
            "The switch of {} shows {} of {planes}, so each of its cables has lost a plane.",
            topology.label(first),
            counted(chips.len(), "chip")
        ),
        advice: "Look at the switch's own log, and restart it.".to_owned(),
        evidence: Observation::LostPlanes { planes, lost_planes: Vec::new(), hosts }.into(),
        ports: chips.iter().filter_map(|chip| topology.node(*chip).port(0)).collect(),
        ..Finding::new(
            FindingKind::PlaneDown,
            Severity::Warning,
            Subject::Switch { guid: first.guid },
        )
    })
}
