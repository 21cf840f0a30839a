//! Switches as an administrator sees them: boxes. A fabric knows only their chips.

use rustc_hash::FxHashMap;

use crate::{Guid, Node, NodeId, Topology};

/// A box, with its chips in the order of their names.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Switch {
    /// `core1` for the chips `MF0;core1:MCS8500/L01/U1` and so on. Untrusted, like every name.
    pub name: String,
    pub chips: Vec<NodeId>,
    pub aggregation_nodes: Vec<NodeId>,
}

/// What the chips of one box have in common.
#[derive(PartialEq, Eq, Hash)]
enum Enclosure<'a> {
    System(Guid),
    /// For a file without system GUIDs. The number tells apart boxes that were given one name.
    Named(&'a str, usize),
    Alone(NodeId),
}

/// The switches that have a chip in the fabric.
#[derive(Debug)]
pub struct Switches {
    switches: Vec<Switch>,
    /// The index of the switch of each chip and aggregation node.
    by_node: FxHashMap<NodeId, usize>,
}

impl Switches {
    pub fn new(topology: &Topology) -> Self {
        let mut chips = Vec::from_iter(topology.nodes().filter(|(_, node)| node.is_switch()));
        chips.sort_by_key(|(_, node)| (node.name(), node.guid));
        let mut all = Self { switches: Vec::new(), by_node: FxHashMap::default() };
        let mut by_enclosure = FxHashMap::default();
        let mut times_named: FxHashMap<Option<&str>, usize> = FxHashMap::default();
        for (id, chip) in chips {
            let times = times_named.entry(chip.description.as_deref()).or_default();
            *times += 1;
            let enclosure = match managed_name(chip) {
                _ if chip.system_guid != Guid(0) => Enclosure::System(chip.system_guid),
                Some(name) => Enclosure::Named(name, *times),
                None => Enclosure::Alone(id),
            };
            let index = *by_enclosure.entry(enclosure).or_insert(all.switches.len());
            if index == all.switches.len() {
                all.switches.push(Switch { name: topology.label(chip), ..Switch::default() });
            } else if let (Some(name), None) = (managed_name(chip), &chip.mapped_name) {
                all.switches[index].name = name.to_owned();
            }
            all.switches[index].chips.push(id);
            all.by_node.insert(id, index);
        }
        for (id, node) in topology.nodes().filter(|(_, node)| node.is_aggregation_node()) {
            let far = node.ports().find_map(|port| topology.port(port).far());
            if let Some(&index) = far.and_then(|far| all.by_node.get(&topology.port(far).node)) {
                all.switches[index].aggregation_nodes.push(id);
                all.by_node.insert(id, index);
            }
        }
        all
    }

    /// In the order of their first chips' names.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Switch> {
        self.switches.iter()
    }

    /// The switch that a chip or an aggregation node is part of.
    pub fn of(&self, node: NodeId) -> Option<&Switch> {
        self.by_node.get(&node).map(|index| &self.switches[*index])
    }
}

/// `core1` in the description `MF0;core1:MCS8500/L01/U1`.
fn managed_name(chip: &Node) -> Option<&str> {
    let (name, _) = chip.description.as_deref()?.trim().strip_prefix("MF0;")?.split_once(':')?;
    (!name.is_empty()).then_some(name)
}
