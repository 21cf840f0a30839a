//! Where traffic can go, as far as the cables alone can say.

use std::collections::VecDeque;

use fabwatch_model::{NodeId, PortId, Topology};

pub(crate) const FAR: u8 = u8::MAX;

/// Each link of `node`, as its own port and the node beyond.
pub(crate) fn neighbours(
    topology: &Topology,
    node: NodeId,
) -> impl Iterator<Item = (PortId, NodeId)> {
    let beyond = |port| Some((port, topology.port(topology.port(port).peer?).node));
    topology.node(node).external_ports().filter_map(beyond)
}

/// Every node's distance from the nearest of `starts`, by node. Only switches forward.
pub(crate) fn hops_from(topology: &Topology, starts: impl IntoIterator<Item = NodeId>) -> Vec<u8> {
    let mut hops = vec![FAR; topology.node_slots()];
    let mut queue = VecDeque::from_iter(starts);
    for start in &queue {
        hops[start.index()] = 0;
    }
    while let Some(at) = queue.pop_front() {
        let further = hops[at.index()].saturating_add(1);
        for (_, next) in neighbours(topology, at) {
            if further < hops[next.index()] {
                hops[next.index()] = further;
                if topology.node(next).is_switch() {
                    queue.push_back(next);
                }
            }
        }
    }
    hops
}

/// The sending ports on all the shortest paths among `switches`, some more than once.
pub(crate) fn shortest_paths(
    topology: &Topology,
    switches: &[NodeId],
    mut found: impl FnMut(PortId),
) {
    for goal in switches {
        let hops = hops_from(topology, [*goal]);
        let mut is_seen = vec![false; topology.node_slots()];
        let mut left = switches.to_vec();
        while let Some(at) = left.pop() {
            if std::mem::replace(&mut is_seen[at.index()], true) {
                continue;
            }
            for (exit, next) in neighbours(topology, at) {
                if hops[next.index()] < hops[at.index()] && topology.node(next).is_switch() {
                    found(exit);
                    left.push(next);
                }
            }
        }
    }
}

/// The two sides of a link between switches, which may be down.
pub(crate) struct Sides([Vec<u8>; 2]);

impl Sides {
    /// `None` unless `ports` begin with such a link.
    pub(crate) fn of(topology: &Topology, ports: &[PortId]) -> Option<Self> {
        let ends @ [a, b] = *ports.first_chunk()?;
        let is_link = topology.port(a).far() == Some(b);
        (is_link && ends.iter().all(|end| topology.node_of(*end).is_switch()))
            .then(|| Self::between(topology, ends.map(|end| topology.port(end).node)))
    }

    pub(crate) fn between(topology: &Topology, switches: [NodeId; 2]) -> Self {
        Self(switches.map(|switch| hops_from(topology, [switch])))
    }

    /// 0 or 1, unless `node` is as far from one end as from the other.
    pub(crate) fn nearer_end(&self, node: NodeId) -> Option<usize> {
        let [a, b] = self.0.each_ref().map(|hops| hops[node.index()]);
        (a != b).then_some(usize::from(b < a))
    }

    /// Whether some of `adapters` are nearer to one end and some to the other.
    pub(crate) fn part(&self, topology: &Topology, adapters: &[PortId]) -> bool {
        let is_reached = |end| {
            adapters.iter().any(|port| self.nearer_end(topology.port(*port).node) == Some(end))
        };
        is_reached(0) && is_reached(1)
    }
}
