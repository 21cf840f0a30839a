//! Ports that hold a cable and have had a link, and that have been down since before the watch.

use std::collections::{BTreeMap, BTreeSet};

use fabwatch_model::{NodeId, PortId, Snapshot, Topology};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Design;
use super::tiers::{Member, Side};
use super::usual::{FEWEST_PEERS, commonest, is_most};

/// So many of a switch's peers are asked what they use a port number for.
const PEERS_ASKED: usize = 32;

/// Each finding takes the ports that it explains, and what is left is reported as it is.
pub(super) struct DeadPorts<'a> {
    topology: &'a Topology,
    left: BTreeMap<PortId, Option<Side>>,
    /// The dead port in another switch whose module has the same serial number.
    other_ends: FxHashMap<PortId, PortId>,
    /// Those that hold a cable and count no drop.
    pub(super) spares: BTreeSet<PortId>,
}

impl<'a> DeadPorts<'a> {
    /// Leaves out the ports in `told`.
    pub(super) fn new(snapshot: &'a Snapshot, design: &Design, told: &FxHashSet<PortId>) -> Self {
        let (topology, cables) = (&*snapshot.topology, &snapshot.inspection.unlinked_cables);
        let (mut dead, mut spares) = (Vec::new(), BTreeSet::new());
        for (port, cable) in cables {
            let is_known = port.index() < topology.port_slots();
            if !is_known
                || told.contains(port)
                || !design.wiring.chip(topology.port(*port).node).empty.contains(port)
            {
                continue;
            }
            if cable.drops > Some(0) {
                dead.push(*port);
            } else {
                spares.insert(*port);
            }
        }
        dead.sort_unstable();
        let mut found =
            Self { topology, left: BTreeMap::new(), other_ends: FxHashMap::default(), spares };
        let mut by_serial: FxHashMap<&str, Vec<PortId>> = FxHashMap::default();
        for ports in dead.chunk_by(|a, b| topology.port(*a).node == topology.port(*b).node) {
            for port in ports {
                let side = if is_dead_on_peers(topology, design, *port, ports.len(), &dead) {
                    Some(Side::Up)
                } else {
                    side(topology, design, *port, ports.len())
                };
                found.left.insert(*port, side);
                by_serial.entry(&cables[port].module.serial).or_default().push(*port);
            }
        }
        for (serial, ports) in by_serial {
            if let [a, b] = ports[..]
                && !serial.is_empty()
                && topology.port(a).node != topology.port(b).node
            {
                found.other_ends.extend([(a, b), (b, a)]);
            }
        }
        found
    }

    pub(super) fn contains(&self, port: PortId) -> bool {
        self.left.contains_key(&port)
    }

    pub(super) fn other_end(&self, port: PortId) -> Option<PortId> {
        self.other_ends.get(&port).copied()
    }

    /// Those of a switch that probably lead to `side`.
    pub(super) fn on(&self, switch: NodeId, side: Side) -> Vec<PortId> {
        let ports = self.topology.node(switch).external_ports();
        ports.filter(|port| self.left.get(port) == Some(&Some(side))).collect()
    }

    pub(super) fn take(&mut self, ports: &[PortId]) {
        for port in ports {
            self.left.remove(port);
            self.spares.remove(port);
        }
    }

    pub(super) fn left(&self) -> Vec<(PortId, Option<Side>)> {
        self.left.iter().map(|(port, side)| (*port, *side)).collect()
    }
}

/// Whether that port is dead on most leaves of the pod, as when a spine is off. One host with many
/// rails looks the same, and so does a power cut, which leaves few hosts. `dead` is sorted.
fn is_dead_on_peers(
    topology: &Topology,
    design: &Design,
    port: PortId,
    dead_on_switch: usize,
    dead: &[PortId],
) -> bool {
    let (switch, number) = (topology.port(port).node, topology.port(port).number);
    let Some(pod) = design.pod_of.get(&switch).map(|pod| &design.tiers.pods[*pod]) else {
        return false;
    };
    let peers = &pod.members[..pod.members.len().min(PEERS_ASKED)];
    let is_dead = |peer: &&Member| {
        topology.node(peer.switch).port(number).is_some_and(|it| dead.binary_search(&it).is_ok())
    };
    peers.len() >= FEWEST_PEERS
        && !design.racks.aligned.contains_key(&switch)
        && dead_on_switch < design.wiring.chip(switch).adapters.len()
        && dead_on_switch <= pod.links_per_pair * pod.above.len()
        && is_most(peers.iter().filter(is_dead).count(), peers.len())
}

/// What the switch's peers use that port for, or else what it uses the ports around it for.
fn side(topology: &Topology, design: &Design, port: PortId, dead_on_switch: usize) -> Option<Side> {
    let (switch, number) = (topology.port(port).node, topology.port(port).number);
    let side_of = |port: PortId| design.tiers.sides[port.index()];
    let peers =
        design.pod_of.get(&switch).into_iter().flat_map(|pod| &design.tiers.pods[*pod].members);
    let of_peers = peers
        .take(PEERS_ASKED)
        .filter_map(|peer| side_of(topology.node(peer.switch).port(number)?));
    if let Some((side, _)) = commonest(of_peers) {
        return Some(side);
    }
    let node = topology.node(switch);
    let linked = Vec::from_iter(node.external_ports().filter_map(|it| Some((it, side_of(it)?))));
    let before = linked.iter().rfind(|(it, _)| *it < port).map(|(_, side)| *side);
    let after = linked.iter().find(|(it, _)| *it > port).map(|(_, side)| *side);
    if before == after {
        return before;
    }
    let is_low = |port: PortId| topology.port(port).number <= node.port_count / 2;
    let in_its_half = linked.iter().filter(|(it, _)| is_low(*it) == is_low(port));
    match commonest(in_its_half.map(|(_, side)| *side)) {
        Some((side, _)) => Some(side),
        None if 2 * dead_on_switch <= linked.len() => before.or(after),
        None => None,
    }
}
