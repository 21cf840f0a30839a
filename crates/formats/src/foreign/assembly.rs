//! Builds a topology from a file that names nodes by GUID.

use fabwatch_model::{Guid, Lid, NodeId, NodeKind, PortId, Topology};
use rustc_hash::FxHashMap;

const MAX_UNICAST_LID: u32 = 0xBFFF;

#[derive(Default)]
pub(crate) struct Assembly {
    pub(crate) topology: Topology,
    by_guid: FxHashMap<Guid, NodeId>,
}

impl Assembly {
    /// The first node with a GUID is the one that is found by it.
    pub(crate) fn add(&mut self, guid: Guid, kind: NodeKind, ports: u8) -> Result<NodeId, String> {
        let id = add_node(&mut self.topology, guid, kind, ports)?;
        self.by_guid.entry(guid).or_insert(id);
        Ok(id)
    }

    pub(crate) fn find(&self, guid: Guid) -> Option<NodeId> {
        self.by_guid.get(&guid).copied()
    }

    pub(crate) fn port(&self, guid: Guid, number: u8) -> Result<PortId, String> {
        let node = self.find(guid).ok_or_else(|| {
            format!("the file does not describe node {guid}; it is incomplete, so save it again")
        })?;
        port_of(&self.topology, node, number)
    }
}

pub(crate) fn add_node(
    topology: &mut Topology,
    guid: Guid,
    kind: NodeKind,
    ports: u8,
) -> Result<NodeId, String> {
    topology.add_node(guid, kind, ports).ok_or_else(|| {
        format!(
            "a subnet has at most {} nodes and {} ports; check the file",
            Topology::MAX_NODES,
            Topology::MAX_PORTS
        )
    })
}

pub(crate) fn port_of(topology: &Topology, node: NodeId, number: u8) -> Result<PortId, String> {
    let node = topology.node(node);
    node.port(number).ok_or_else(|| {
        format!(
            "there is no port {number} on {}, a node of {} ports; correct one of the two",
            node.guid, node.port_count
        )
    })
}

/// Joins two ports, unless one has another cable. A cable may be listed again.
pub(crate) fn join(topology: &mut Topology, a: PortId, b: PortId) -> Result<(), String> {
    for (near, far) in [(a, b), (b, a)] {
        let port = topology.port(near);
        if port.number == 0 {
            return Err("port 0 is inside a switch and takes no cable; correct it".to_owned());
        }
        if port.peer.is_some_and(|peer| peer != far) {
            return Err(format!(
                "{} already has another cable; if the file holds two runs, keep one",
                topology.port_label(near)
            ));
        }
    }
    topology.connect(a, b);
    Ok(())
}

/// Ports that no manager has configured say 0 or 65535.
pub(crate) fn infiniband_lid(value: u32) -> Option<Lid> {
    (1..=MAX_UNICAST_LID).contains(&value).then_some(Lid(value))
}

/// From NodeInfo's NodeType.
pub(crate) fn node_kind(code: u8) -> Result<NodeKind, String> {
    match code {
        1 => Ok(NodeKind::Host),
        2 => Ok(NodeKind::Switch),
        3 => Ok(NodeKind::Router),
        _ => Err(format!("there is no node type {code}; an adapter is 1, a switch 2, a router 3")),
    }
}

/// From PortInfo's PortState.
pub(crate) fn link_state(code: u8) -> Option<fabwatch_model::LinkState> {
    use fabwatch_model::LinkState::*;
    [Down, Initialize, Armed, Active].get(usize::from(code).checked_sub(1)?).copied()
}
