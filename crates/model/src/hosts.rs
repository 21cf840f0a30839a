//! Hosts. A fabric knows only adapters, and a host may have many.

use std::collections::BTreeMap;

use crate::{Node, NodeId, NodeKind, PortId, Topology};

/// What an adapter calls itself before its host has given it a name.
const FACTORY_WORDS: [&str; 4] = ["Mellanox", "NVIDIA", "QLogic", "Omni-Path"];
const DEVICE_PREFIXES: [&str; 6] = ["mlx4_", "mlx5_", "hfi1_", "hfi2_", "qib0", "HCA-"];

impl Node {
    /// `gpu001` for the adapter `gpu001.example.org mlx5_3`; `None` if its name tells no host.
    pub fn host_name(&self) -> Option<&str> {
        let name = self.name().filter(|_| self.kind == NodeKind::Host)?;
        let host = short_name(name.split_whitespace().next()?);
        let is_from_factory = FACTORY_WORDS.iter().any(|word| name.contains(word))
            || DEVICE_PREFIXES.iter().any(|prefix| host.starts_with(prefix))
            || matches!(host, "" | "@" | "localhost" | "(none)");
        (!is_from_factory).then_some(host)
    }

    /// The processor for in-network reductions inside a switch, which poses as an adapter.
    pub fn is_aggregation_node(&self) -> bool {
        self.description.as_deref().is_some_and(|text| text.contains("Aggregation Node"))
    }
}

/// Without its domain, unless it is an address.
fn short_name(name: &str) -> &str {
    let is_address = name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    name.split('.').next().filter(|_| !is_address).unwrap_or(name)
}

/// Adapters by their host's name, those that have left the fabric included.
#[derive(Debug)]
pub struct Hosts<'a> {
    topology: &'a Topology,
    adapters: BTreeMap<String, Vec<NodeId>>,
}

impl<'a> Hosts<'a> {
    pub fn new(topology: &'a Topology) -> Self {
        let mut adapters: BTreeMap<String, Vec<NodeId>> = BTreeMap::new();
        for id in (0..).map(NodeId).take(topology.node_slots()) {
            if let Some(name) = topology.node(id).host_name() {
                adapters.entry(Self::key(name)).or_default().push(id);
            }
        }
        Self { topology, adapters }
    }

    /// The spelling in which two names of one host are equal.
    pub fn key(name: &str) -> String {
        short_name(name).to_ascii_lowercase()
    }

    /// The host's ports that have a link, or had one while watched.
    pub fn ports(&self, name: &str) -> Vec<PortId> {
        let adapters = self.adapters.get(&Self::key(name)).into_iter().flatten();
        let ports = adapters.flat_map(|id| self.topology.node(*id).external_ports());
        let is_cabled = |id: &PortId| {
            let port = self.topology.port(*id);
            port.is_linked() || port.last_peer.is_some()
        };
        ports.filter(is_cabled).collect()
    }

    /// The number of adapters whose name tells no host.
    pub fn unnamed(&self) -> usize {
        let is_unnamed = |node: &Node| {
            node.kind == NodeKind::Host && node.host_name().is_none() && !node.is_aggregation_node()
        };
        self.topology.nodes().filter(|(_, node)| is_unnamed(node)).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Guid;

    #[test]
    fn a_host_is_the_first_word_of_a_name_that_a_host_gave() {
        for (description, host) in [
            ("gpu001 mlx5_3", Some("gpu001")),
            (" a06-dgx-02.example.org HCA-6", Some("a06-dgx-02")),
            ("10.0.0.7 hfi1_0", Some("10.0.0.7")),
            ("MT4129 ConnectX7   Mellanox Technologies", None),
            ("Mellanox Technologies Aggregation Node", None),
            ("localhost.localdomain HCA-2", None),
            (" hfi1_0", None),
            ("", None),
        ] {
            let mut topology = Topology::default();
            let id = topology.add_node(Guid(1), NodeKind::Host, 1).unwrap();
            topology.node_mut(id).description = Some(description.to_owned());
            assert_eq!(topology.node(id).host_name(), host);
        }
    }
}
