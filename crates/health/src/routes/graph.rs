//! The switches and their Active links, in arrays that a walk can go through quickly.

use fabwatch_model::{LinkState, NodeId, PortId, Topology};

/// Where a switch's port leads. Values below these are places in [`Graph::switches`].
pub(super) const TO_ADAPTER: u32 = u32::MAX;
pub(super) const NOT_ACTIVE: u32 = u32::MAX - 1;
/// To a node that has not said who it is.
pub(super) const TO_UNKNOWN: u32 = u32::MAX - 2;
pub(super) const NO_PORT: u32 = u32::MAX - 3;
pub(super) const FAR: u8 = u8::MAX;

#[derive(Debug)]
pub(super) struct Switch {
    pub(super) node: NodeId,
    /// Its port 0, which the others follow.
    pub(super) first_port: u32,
    pub(super) port_count: u8,
    /// The Active ports of adapters on it.
    pub(super) hosts: u32,
    /// Switches that data can pass between have the same. Each plane has its own.
    pub(super) part: u32,
}

#[derive(Debug)]
pub(super) struct Graph {
    pub(super) switches: Vec<Switch>,
    /// By port.
    pub(super) leads_to: Vec<u32>,
    /// By node.
    places: Vec<u32>,
    neighbours: Vec<Vec<u32>>,
    /// The switches that have hosts, by part.
    pub(super) leaves: Vec<Vec<u32>>,
}

pub(crate) fn is_active(topology: &Topology, port: PortId) -> bool {
    let ends = [Some(port), topology.port(port).peer].into_iter().flatten();
    topology.port(port).is_linked()
        && ends
            .into_iter()
            .all(|end| topology.port(end).state.is_none_or(|it| it == LinkState::Active))
}

impl Graph {
    pub(super) fn new(topology: &Topology) -> Self {
        let (mut switches, mut places) = (Vec::new(), vec![TO_ADAPTER; topology.node_slots()]);
        for (place, (id, node)) in (0..).zip(topology.nodes().filter(|(_, node)| node.is_switch()))
        {
            places[id.index()] = place;
            let first_port = node.port(0).map_or(0, |port| port.0);
            switches.push(Switch {
                node: id,
                first_port,
                port_count: node.port_count,
                hosts: 0,
                part: u32::MAX,
            });
        }
        let (mut leads_to, mut neighbours) = (vec![NOT_ACTIVE; topology.port_slots()], Vec::new());
        for switch in &mut switches {
            let mut next = Vec::new();
            leads_to[switch.first_port as usize] = TO_ADAPTER;
            for port in
                topology.node(switch.node).external_ports().filter(|it| is_active(topology, *it))
            {
                let peer = topology.port(port).peer;
                let place =
                    peer.map_or(TO_UNKNOWN, |peer| places[topology.port(peer).node.index()]);
                leads_to[port.index()] = place;
                switch.hosts +=
                    u32::from(peer.is_some_and(|peer| topology.node_of(peer).is_adapter()));
                if place < TO_UNKNOWN && !topology.is_management_link(port) {
                    next.push(place);
                }
            }
            next.sort_unstable();
            next.dedup();
            neighbours.push(next);
        }
        let mut graph = Self { switches, leads_to, places, neighbours, leaves: Vec::new() };
        graph.find_parts();
        graph
    }

    fn find_parts(&mut self) {
        let mut parts = 0..;
        for start in (0..).take(self.switches.len()) {
            if self.switches[start as usize].part != u32::MAX {
                continue;
            }
            let (part, mut leaves, mut waiting) =
                (parts.next().unwrap_or(0), Vec::new(), vec![start]);
            while let Some(place) = waiting.pop() {
                let switch = &mut self.switches[place as usize];
                if std::mem::replace(&mut switch.part, part) != part {
                    leaves.extend((switch.hosts > 0).then_some(place));
                    waiting.extend(&self.neighbours[place as usize]);
                }
            }
            leaves.sort_unstable();
            self.leaves.push(leaves);
        }
    }

    /// The place of the switch that `port` is on.
    pub(super) fn place_of(&self, topology: &Topology, port: PortId) -> Option<u32> {
        Some(self.places[topology.port(port).node.index()]).filter(|place| *place != TO_ADAPTER)
    }

    /// The fewest hops from each switch to the nearest of `goals`.
    pub(super) fn hops_to(&self, goals: &[u32]) -> Vec<u8> {
        let (mut hops, mut queue, mut done) = (vec![FAR; self.switches.len()], goals.to_vec(), 0);
        for goal in goals {
            hops[*goal as usize] = 0;
        }
        while let Some(&place) = queue.get(done) {
            let further = hops[place as usize].saturating_add(1);
            for &next in &self.neighbours[place as usize] {
                if further < hops[next as usize] {
                    hops[next as usize] = further;
                    queue.push(next);
                }
            }
            done += 1;
        }
        hops
    }
}
