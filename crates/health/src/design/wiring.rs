//! What is plugged into each switch chip. A link that went down while watched counts as there,
//! since it has a finding already.

use fabwatch_model::{Guid, NodeId, PortId, Topology};
use rustc_hash::FxHashMap;

/// A multi-plane switch has up to this many chips, joined only for management. A director has more.
const MOST_PLANES: usize = 4;

#[derive(Debug, Clone, Copy)]
pub(super) struct Link {
    pub(super) port: PortId,
    pub(super) far: PortId,
    pub(super) far_node: NodeId,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Chip {
    /// Its links to other switches.
    pub(super) trunks: Vec<Link>,
    pub(super) adapters: Vec<Link>,
    pub(super) empty: Vec<PortId>,
    /// The first chip of its box, if that has several.
    pub(super) enclosure: Option<NodeId>,
}

/// What a trunk leads to. From outside, all the chips of a box are one switch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Neighbour {
    Chip(NodeId),
    /// By its first chip.
    Enclosure(NodeId),
}

impl Neighbour {
    pub(super) fn node(self) -> NodeId {
        let (Self::Chip(node) | Self::Enclosure(node)) = self;
        node
    }
}

#[derive(Debug, Default)]
pub(super) struct Wiring {
    /// In the order of their GUIDs, so that no result depends on the order of discovery.
    pub(super) switches: Vec<NodeId>,
    /// Some switch does not answer, or may be behind a link that is up and silent.
    pub(super) has_blind_spot: bool,
    /// By node.
    chips: Vec<Chip>,
    enclosures: FxHashMap<NodeId, Vec<NodeId>>,
}

impl Wiring {
    pub(super) fn new(topology: &Topology) -> Self {
        let mut switches = Vec::from_iter(topology.all_node_ids());
        switches.retain(|id| topology.node(*id).is_switch());
        switches.sort_by_key(|id| topology.node(*id).guid);
        let mut wiring =
            Self { chips: vec![Chip::default(); topology.node_slots()], ..Self::default() };
        let mut systems: FxHashMap<Guid, Vec<NodeId>> = FxHashMap::default();
        for id in &switches {
            systems.entry(topology.node(*id).system_guid).or_default().push(*id);
        }
        for (guid, chips) in systems {
            if guid != Guid(0) && chips.len() > 1 {
                for chip in &chips {
                    wiring.chips[chip.index()].enclosure = Some(chips[0]);
                }
                wiring.enclosures.insert(chips[0], chips);
            }
        }
        for id in &switches {
            wiring.sort_ports(topology, *id);
        }
        wiring.switches = switches;
        wiring
    }

    fn sort_ports(&mut self, topology: &Topology, id: NodeId) {
        let node = topology.node(id);
        let mut has_silent_link = false;
        for port in node.external_ports() {
            let Some(far) = far_end(topology, port) else {
                if topology.port(port).far_end_silent {
                    has_silent_link = true;
                } else if node.present && !node.silent {
                    self.chips[id.index()].empty.push(port);
                }
                continue;
            };
            let link = Link { port, far, far_node: topology.port(far).node };
            let other = topology.node(link.far_node);
            if other.is_adapter() {
                self.chips[id.index()].adapters.push(link);
            } else if other.is_switch() && !self.is_one_switch(id, link.far_node) {
                self.chips[id.index()].trunks.push(link);
            }
        }
        let is_above_leaves = self.chip(id).adapters.len() < self.chip(id).trunks.len() / 2;
        self.has_blind_spot |=
            node.present && (node.silent || (has_silent_link && is_above_leaves));
    }

    /// Whether a link between them is a loop, or joins the planes of one switch.
    fn is_one_switch(&self, a: NodeId, b: NodeId) -> bool {
        match self.chip(a).enclosure {
            Some(first) if self.chip(b).enclosure == Some(first) => {
                a == b || self.enclosures[&first].len() <= MOST_PLANES
            }
            _ => a == b,
        }
    }

    pub(super) fn chip(&self, id: NodeId) -> &Chip {
        &self.chips[id.index()]
    }

    /// The chip `far`, as the chip `near` sees it.
    pub(super) fn neighbour(&self, near: NodeId, far: NodeId) -> Neighbour {
        match self.chip(far).enclosure {
            Some(first) if self.chip(near).enclosure != Some(first) => Neighbour::Enclosure(first),
            _ => Neighbour::Chip(far),
        }
    }

    pub(super) fn chips_of(&self, neighbour: Neighbour) -> Vec<NodeId> {
        match neighbour {
            Neighbour::Chip(id) => vec![id],
            Neighbour::Enclosure(first) => self.enclosures[&first].clone(),
        }
    }

    pub(super) fn empty_ports(&self, neighbour: Neighbour) -> Vec<PortId> {
        self.chips_of(neighbour).into_iter().flat_map(|id| &self.chip(id).empty).copied().collect()
    }

    /// The port of that number, if the chip has it and it is empty.
    pub(super) fn empty_port(&self, topology: &Topology, id: NodeId, number: u8) -> Option<PortId> {
        topology
            .node(id)
            .port(number)
            .filter(|port| self.chip(id).empty.binary_search(port).is_ok())
    }
}

/// The other end of a link that is up, or that went down and whose ends were not used again.
pub(super) fn far_end(topology: &Topology, port: PortId) -> Option<PortId> {
    topology.port(port).far().filter(|far| topology.port(*far).far() == Some(port))
}
