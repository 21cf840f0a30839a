//! Joins what the design leads us to expect with what the empty ports show.

use std::collections::BTreeMap;

use fabwatch_model::{Finding, NodeId, PortId, Snapshot};
use rustc_hash::FxHashSet;

use super::dead_ports::DeadPorts;
use super::racks::ShortHost;
use super::tiers::Side;
use super::uplinks::Shortfall;
use super::usual::FEWEST_PEERS;
use super::wording::Wording;
use super::{Design, switches};

/// More hosts than this that are down have one cause, such as power, and are one finding.
const MOST_HOSTS_APART: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Absences {
    pub(super) findings: Vec<Finding>,
    pub(super) advisories: Vec<Finding>,
}

/// `told` has the ports that other findings name.
pub(super) fn find(snapshot: &Snapshot, design: &Design, told: &FxHashSet<PortId>) -> Absences {
    let (topology, wording) = (&*snapshot.topology, Wording::new(snapshot));
    let mut dead = DeadPorts::new(snapshot, design, told);
    let mut found = Absences::default();
    for shortfall in &design.shortfalls {
        let expected = shortfall.trunks.iter().flat_map(|trunk| &trunk.ports);
        let had_them =
            2 * expected.filter(|port| dead.contains(**port)).count() >= shortfall.missing();
        if shortfall.seems_meant && !had_them {
            found.advisories.push(wording.fewer_uplinks(shortfall));
        } else {
            found
                .findings
                .push(wording.missing_uplinks(&with_dead_ports(design, shortfall, &mut dead)));
        }
    }
    for missing in switches::find(topology, design, &mut dead) {
        found.findings.push(wording.missing_switch(&missing));
    }
    for hosts in short_hosts(design, &mut dead) {
        found.findings.push(wording.missing_adapters(&hosts));
    }
    found.findings.extend(design.miscablings.iter().map(|it| wording.miscabled(it)));
    found.findings.extend(unexplained(snapshot, design, &wording, &dead));
    if !dead.spares.is_empty() {
        found.advisories.push(wording.spare_cables(dead.spares.iter().copied().collect()));
    }
    found
}

/// Dead ports tell the ends that the pattern could not, and a serial number tells them for certain.
fn with_dead_ports(design: &Design, shortfall: &Shortfall, dead: &mut DeadPorts<'_>) -> Shortfall {
    let mut shortfall = shortfall.clone();
    for trunk in &shortfall.trunks {
        dead.take(&trunk.ports);
    }
    for trunk in &mut shortfall.trunks {
        let far_empty = trunk.to.map(|to| design.wiring.empty_ports(to));
        let is_far = |port: &PortId| far_empty.as_ref().is_none_or(|empty| empty.contains(port));
        let mut near = dead.on(shortfall.switch, Side::Up);
        near.retain(|port| dead.other_end(*port).is_none_or(|far| is_far(&far)));
        near.truncate(trunk.count - trunk.ports.len());
        trunk.ports.extend(near);
        let by_serial = Vec::from_iter(trunk.ports.iter().filter_map(|port| dead.other_end(*port)));
        if by_serial.len() == trunk.count {
            trunk.far_ports = by_serial;
        } else if trunk.far_ports.is_empty() {
            let far = far_empty.iter().flatten().copied().filter(|port| dead.contains(*port));
            trunk.far_ports = far.take(trunk.count).collect();
        }
        dead.take(&trunk.ports);
        dead.take(&trunk.far_ports);
    }
    shortfall
}

/// Each alone, but for many that lack the same leaves.
fn short_hosts(design: &Design, dead: &mut DeadPorts<'_>) -> Vec<Vec<ShortHost>> {
    let mut by_leaves: BTreeMap<(Vec<NodeId>, usize), Vec<ShortHost>> = BTreeMap::new();
    let mut hosts = design.racks.short_hosts.clone();
    let ports_of =
        |host: &ShortHost| Vec::from_iter(host.places.iter().filter_map(|place| place.port));
    hosts.retain(|host| host.is_certain || ports_of(host).iter().any(|port| dead.contains(*port)));
    for host in &hosts {
        dead.take(&ports_of(host));
    }
    for mut host in hosts {
        for place in &mut host.places {
            if let (None, [only]) = (place.port, &dead.on(place.leaf, Side::Host)[..]) {
                place.port = Some(*only);
                dead.take(&[*only]);
            }
        }
        let leaves = host.places.iter().map(|place| place.leaf).collect();
        by_leaves.entry((leaves, host.links)).or_default().push(host);
    }
    let mut groups = Vec::new();
    for hosts in by_leaves.into_values() {
        if hosts.len() >= FEWEST_PEERS {
            groups.push(hosts);
        } else {
            groups.extend(hosts.into_iter().map(|host| vec![host]));
        }
    }
    groups
}

/// The dead ports that nothing else accounts for.
fn unexplained(
    snapshot: &Snapshot,
    design: &Design,
    wording: &Wording<'_>,
    dead: &DeadPorts<'_>,
) -> Vec<Finding> {
    let topology = &*snapshot.topology;
    let mut findings = Vec::new();
    let mut by_host: BTreeMap<(NodeId, u8), Vec<PortId>> = BTreeMap::new();
    let mut by_switch: BTreeMap<NodeId, Vec<PortId>> = BTreeMap::new();
    for (port, side) in dead.left() {
        let (switch, number) = (topology.port(port).node, topology.port(port).number);
        match dead.other_end(port).filter(|far| dead.contains(*far)) {
            Some(far) if topology.key_of(port) < topology.key_of(far) => {
                findings.push(wording.dead_link([port, far]))
            }
            Some(_) => {}
            None if side == Some(Side::Host) => {
                let rack = design.racks.aligned.get(&switch).copied().unwrap_or(switch);
                by_host.entry((rack, number)).or_default().push(port);
            }
            None => by_switch.entry(switch).or_default().push(port),
        }
    }
    if by_host.len() > MOST_HOSTS_APART {
        let count = by_host.len();
        findings.push(wording.dead_host_ports(by_host.into_values().flatten().collect(), count));
    } else {
        findings.extend(by_host.into_values().map(|ports| wording.dead_host_ports(ports, 1)));
    }
    findings.extend(by_switch.into_values().map(|ports| wording.dead_ports(ports)));
    findings
}
