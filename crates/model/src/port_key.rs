//! A port's identity from one run to the next. A `PortId` lasts only as long as its topology.

use std::fmt;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::{Guid, NodeId, PortId, Topology};

/// A node's GUID and one of its port numbers. Port 0 stands for a whole switch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PortKey {
    pub guid: Guid,
    pub port: u8,
}

/// `GUID:PORT`, as a target is written.
impl fmt::Display for PortKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.guid, self.port)
    }
}

impl Topology {
    pub fn key_of(&self, port: PortId) -> PortKey {
        PortKey { guid: self.node_of(port).guid, port: self.port(port).number }
    }

    /// One port, by a search of all nodes. For many, make a [`PortIndex`], which gives the same.
    pub fn find_port(&self, key: PortKey) -> Option<PortId> {
        let nodes = self.all_node_ids().map(|id| self.node(id));
        let claimants = nodes.filter(|node| node.guid == key.guid);
        claimants.min_by_key(|node| !node.present)?.port(key.port)
    }

    /// The end of a cable that stays when an adapter is replaced.
    pub fn switch_end(&self, port: PortId) -> PortId {
        let order = |end: &PortId| (self.node_of(*end).kind, self.node_of(*end).guid, *end);
        self.port(port).far().map_or(port, |far| std::cmp::min_by_key(port, far, order))
    }

    /// Those that have left the fabric too.
    pub fn all_node_ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..).map(NodeId).take(self.node_slots())
    }
}

/// Finds ports by their keys. Of several nodes with one GUID, the first that is present counts.
#[derive(Debug)]
pub struct PortIndex<'a> {
    topology: &'a Topology,
    nodes: FxHashMap<Guid, NodeId>,
}

impl<'a> PortIndex<'a> {
    pub fn new(topology: &'a Topology) -> Self {
        let mut nodes = FxHashMap::default();
        for id in topology.all_node_ids() {
            let known = nodes.entry(topology.node(id).guid).or_insert(id);
            if topology.node(id).present && !topology.node(*known).present {
                *known = id;
            }
        }
        Self { topology, nodes }
    }

    pub fn find(&self, key: PortKey) -> Option<PortId> {
        self.topology.node(*self.nodes.get(&key.guid)?).port(key.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::NodeKind;

    #[test]
    fn of_nodes_with_one_guid_the_first_that_is_present_is_found() {
        let mut topology = Topology::default();
        let ids = [(); 3].map(|()| topology.add_node(Guid(7), NodeKind::Host, 1).unwrap());
        topology.node_mut(ids[0]).present = false;
        let (key, wanted) = (PortKey { guid: Guid(7), port: 1 }, topology.node(ids[1]).port(1));
        assert_eq!([topology.find_port(key), PortIndex::new(&topology).find(key)], [wanted; 2]);
        assert_eq!(topology.find_port(PortKey { port: 2, ..key }), None);
    }
}
