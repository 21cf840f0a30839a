//! Hosts. A fabric knows only adapters, and a host may have many.

use std::collections::BTreeMap;

use crate::{Node, NodeId, NodeKind, PortId, Topology};

/// What an adapter calls itself before its host has given it a name.
const FACTORY_WORDS: [&str; 4] = ["Mellanox", "NVIDIA", "QLogic", "Omni-Path"];
const DEVICE_PREFIXES: [&str; 6] = ["mlx4_", "mlx5_", "hfi1_", "hfi2_", "qib0", "HCA-"];
const AGGREGATION_NODE_DEVICE: u16 = 0xCF09;

impl Node {
    /// `gpu001` for the adapter `gpu001.example.org mlx5_3`; `None` if its name tells no host.
    pub fn host_name(&self) -> Option<&str> {
        if !self.is_adapter() {
            return None;
        }
        let name = self.name()?;
        let host = short_name(name.split_whitespace().next()?);
        let is_from_factory = FACTORY_WORDS.iter().any(|word| name.contains(word))
            || is_device_name(host)
            || matches!(host, "" | "@" | "localhost" | "(none)");
        (!is_from_factory).then_some(host)
    }

    /// The name that its host's driver gave an adapter, such as `mlx5_3`, `HCA-4` or `hfi1_0`.
    /// The adapters that have one such name, one in each host, are a rail.
    pub fn rail(&self) -> Option<&str> {
        let names = [self.mapped_name.as_deref(), self.description.as_deref()];
        let mut words = names.into_iter().flatten().flat_map(str::split_whitespace);
        words.find(|word| is_device_name(word)).or_else(|| {
            // A site may rename its devices, as udev does to `ibp24s0`.
            self.host_name()?;
            self.name()?.split_whitespace().nth(1)
        })
    }

    /// Whether it is a card in a machine.
    pub fn is_adapter(&self) -> bool {
        self.kind == NodeKind::Host && !self.is_aggregation_node()
    }

    /// The processor for in-network reductions inside a switch, which poses as an adapter.
    pub fn is_aggregation_node(&self) -> bool {
        let says_so = |text: &str| text.contains("Aggregation Node");
        self.kind == NodeKind::Host
            && (self.device_id == AGGREGATION_NODE_DEVICE
                || self.description.as_deref().is_some_and(says_so))
    }
}

fn is_device_name(word: &str) -> bool {
    DEVICE_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
}

/// Without its domain, unless it is an address.
fn short_name(name: &str) -> &str {
    let is_address = name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    match name.split_once('.') {
        Some((host, _)) if !is_address => host,
        _ => name,
    }
}

/// A machine.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Host<'a> {
    /// As its first adapter spells it. Untrusted, like every name.
    pub name: &'a str,
    /// In the order of their rails, those that have left the fabric included.
    pub adapters: Vec<Adapter<'a>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Adapter<'a> {
    pub node: NodeId,
    /// See [`Node::rail`].
    pub rail: Option<&'a str>,
}

/// The machines whose names their adapters bear, those that have left the fabric included.
#[derive(Debug)]
pub struct Hosts<'a> {
    topology: &'a Topology,
    by_key: BTreeMap<String, Host<'a>>,
}

impl<'a> Hosts<'a> {
    pub fn new(topology: &'a Topology) -> Self {
        let mut by_key: BTreeMap<String, Host<'a>> = BTreeMap::new();
        for id in (0..).map(NodeId).take(topology.node_slots()) {
            let node = topology.node(id);
            if let Some(name) = node.host_name() {
                let new = || Host { name, adapters: Vec::new() };
                let host = by_key.entry(Self::key(name)).or_insert_with(new);
                host.adapters.push(Adapter { node: id, rail: node.rail() });
            }
        }
        for host in by_key.values_mut() {
            // By length first, so that mlx5_2 comes before mlx5_10.
            host.adapters.sort_by_key(|adapter| adapter.rail.map(|rail| (rail.len(), rail)));
        }
        Self { topology, by_key }
    }

    /// In the order of their names.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Host<'a>> {
        self.by_key.values()
    }

    /// Those with an adapter in the fabric.
    pub fn present(&self) -> impl Iterator<Item = &Host<'a>> {
        let is_present = |adapter: &Adapter<'_>| self.topology.node(adapter.node).present;
        self.iter().filter(move |host| host.adapters.iter().any(is_present))
    }

    pub fn get(&self, name: &str) -> Option<&Host<'a>> {
        self.by_key.get(&Self::key(name))
    }

    /// The machine that an adapter is in.
    pub fn of(&self, adapter: NodeId) -> Option<&Host<'a>> {
        self.get(self.topology.node(adapter).host_name()?)
    }

    /// The spelling in which two names of one host are equal.
    pub fn key(name: &str) -> String {
        short_name(name).to_ascii_lowercase()
    }

    /// The host's ports that have a link, or had one while watched.
    pub fn ports(&self, name: &str) -> Vec<PortId> {
        let adapters = self.get(name).into_iter().flat_map(|host| &host.adapters);
        let ports = adapters.flat_map(|adapter| self.topology.node(adapter.node).external_ports());
        let is_cabled = |id: &PortId| {
            let port = self.topology.port(*id);
            port.is_linked() || port.last_peer.is_some()
        };
        ports.filter(is_cabled).collect()
    }

    /// The number of adapters whose name tells no host.
    pub fn unnamed(&self) -> usize {
        let is_unnamed = |node: &Node| node.is_adapter() && node.host_name().is_none();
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
