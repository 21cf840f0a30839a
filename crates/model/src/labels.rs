//! What to call a node in an output, so that nodes with one name can be told apart.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use crate::{Guid, Node, NodeId, PortId, Topology};

/// The nodes that have one name. Two that also have one GUID cannot be told apart by it.
#[derive(Debug, Clone, Copy, Default)]
struct Bearers {
    first: Option<Guid>,
    first_present: Option<Guid>,
    are_several: bool,
    are_several_present: bool,
}

/// The names that several nodes have. It is worked out at the first use after a node has changed.
#[derive(Debug, Clone, Default)]
pub(crate) struct SharedNames(OnceLock<FxHashMap<String, Bearers>>);

/// It follows from the nodes, so two topologies never differ in it alone.
impl PartialEq for SharedNames {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for SharedNames {}

impl SharedNames {
    pub(crate) fn forget(&mut self) {
        self.0.take();
    }
}

impl Topology {
    /// The node's [`Node::label`] if that is its alone. The chips of one switch get their full
    /// names, and other namesakes their GUIDs after the name. Untrusted, like every name.
    pub fn label(&self, node: &Node) -> String {
        let label = node.label();
        if !self.is_shared(&label, node) {
            return label;
        }
        match node.name().map(str::trim) {
            Some(full) if !self.is_shared(full, node) => full.to_owned(),
            _ => format!("{label} {}", node.guid),
        }
    }

    /// Whether [`Node::label`] would stand for another node too.
    pub fn has_namesake(&self, node: &Node) -> bool {
        self.is_shared(&node.label(), node)
    }

    /// `leaf3 port 7`, or `leaf3 port 7 (panel 1/4/1)`. Untrusted, like every name.
    pub fn port_label(&self, port: PortId) -> String {
        let node = self.label(self.node_of(port));
        match (self.port(port).number, self.panel_label(port)) {
            (0, _) => node,
            (number, None) => format!("{node} port {number}"),
            (number, Some(panel)) => format!("{node} port {number} (panel {panel})"),
        }
    }

    /// A node that has left does not burden its replacement with a GUID.
    fn is_shared(&self, name: &str, node: &Node) -> bool {
        let shared = self.shared_names.0.get_or_init(|| self.find_shared_names());
        shared.get(name).is_some_and(|bearers| bearers.are_several_present || !node.present)
    }

    fn find_shared_names(&self) -> FxHashMap<String, Bearers> {
        let mut names: FxHashMap<String, Bearers> = FxHashMap::default();
        let mut add = |name: String, node: &Node| {
            let bearers = names.entry(name).or_default();
            bearers.are_several |= *bearers.first.get_or_insert(node.guid) != node.guid;
            if node.present {
                let first = *bearers.first_present.get_or_insert(node.guid);
                bearers.are_several_present |= first != node.guid;
            }
        };
        for id in (0..).map(NodeId).take(self.node_slots()) {
            let node = self.node(id);
            let label = node.label();
            if let Some(full) = node.name().map(str::trim)
                && full != label
            {
                add(full.to_owned(), node);
            }
            add(label, node);
        }
        names.retain(|_, bearers| bearers.are_several);
        names.shrink_to_fit();
        names
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::NodeKind;

    #[test]
    fn nodes_with_one_name_are_told_apart_while_both_are_there() {
        let mut topology = Topology::default();
        let names = ["Quantum", "Quantum", "MF0;a:Q34/U1", "MF0;a:Q34/U2", "MF0;b:QM97/U1"];
        for (guid, name) in (1..).zip(names) {
            let id = topology.add_node(Guid(guid), NodeKind::Switch, 1).unwrap();
            topology.node_mut(id).description = Some(name.to_owned());
        }
        let labels = |topology: &Topology| {
            [0, 1, 2, 3, 4].map(|id| topology.label(topology.node(NodeId(id))))
        };
        let [first, second] = ["Quantum 0x0000000000000001", "Quantum 0x0000000000000002"];
        assert_eq!(labels(&topology), [first, second, names[2], names[3], "b"]);
        topology.node_mut(NodeId(0)).present = false;
        assert_eq!(labels(&topology)[..2], [first, "Quantum"]);
    }
}
