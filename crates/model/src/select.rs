//! Finds the ports that a user names.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::host_list::{self, HostListError};
use crate::text::excerpt;
use crate::{Guid, Hosts, Lid, Node, NodeId, PortId, Switches, Topology};

#[derive(Debug, thiserror::Error)]
pub enum SelectError {
    #[error(
        "no node is called {0:?}; give a name, a GUID (0x…) or a LID, with :PORT after it if you like, or all, switches or hosts. `fabwatch topology` lists the names"
    )]
    NoSuchNode(String),
    #[error("{0:?} has no port {1}; its ports are 1 to {2}")]
    NoSuchPort(String, u8, u8),
    #[error(
        "{count} nodes are called {name:?}; name the one that you mean by its GUID, such as {example}. `fabwatch topology` lists them"
    )]
    SharedName { name: String, count: usize, example: Guid },
    #[error(transparent)]
    HostList(#[from] HostListError),
}

/// Resolves `all`, `switches`, `hosts` and `NODE[:PORT]`, where a node is a GUID, a LID or a name.
///
/// A name matches a node's mapped name, its description, a switch's short name, or the first word
/// of a host's description, so that a host's name means all of its adapters. A list such as
/// `gpu[001-064]` means each of its names.
#[derive(Debug)]
pub struct Selector<'a> {
    topology: &'a Topology,
    by_name: FxHashMap<String, Vec<NodeId>>,
    by_guid: FxHashMap<Guid, Vec<PortId>>,
    by_lid: FxHashMap<Lid, Vec<PortId>>,
}

impl<'a> Selector<'a> {
    pub fn new(topology: &'a Topology) -> Self {
        Self::of_nodes(topology, topology.nodes())
    }

    /// Knows the names of the nodes that have left the fabric, and no others.
    pub fn of_absent(topology: &'a Topology) -> Self {
        let nodes = topology.all_node_ids().map(|id| (id, topology.node(id)));
        Self::of_nodes(topology, nodes.filter(|(_, node)| !node.present))
    }

    fn of_nodes(topology: &'a Topology, nodes: impl Iterator<Item = (NodeId, &'a Node)>) -> Self {
        let mut selector = Self {
            topology,
            by_name: FxHashMap::default(),
            by_guid: FxHashMap::default(),
            by_lid: FxHashMap::default(),
        };
        for (id, node) in nodes {
            let (label, distinct_label) = (node.label(), topology.label(node));
            let first_word =
                node.description.as_deref().and_then(|text| text.split_whitespace().next());
            let names = [
                node.name(),
                node.description.as_deref(),
                Some(&label),
                Some(&distinct_label),
                if node.is_switch() { None } else { first_word },
                node.host_name(),
            ];
            for name in names.into_iter().flatten() {
                let nodes = selector.by_name.entry(name.trim().to_owned()).or_default();
                if nodes.last() != Some(&id) {
                    nodes.push(id);
                }
            }
            selector.by_guid.entry(node.guid).or_default().extend(node.ports());
        }
        for agent in topology.agents() {
            let (port, node) = (topology.port(agent), topology.node_of(agent));
            let ports = || node.ports().filter(move |id| node.is_switch() || *id == agent);
            if port.guid != node.guid {
                selector.by_guid.entry(port.guid).or_default().extend(ports());
            }
            if let Some(lid) = port.lid {
                selector.by_lid.entry(lid).or_default().extend(ports());
            }
        }
        selector
    }

    /// The named port, whether linked or not; without a port, the node's linked ports.
    pub fn select(&self, target: &str) -> Result<Vec<PortId>, SelectError> {
        match self.select_one(target) {
            Err(_) if target.contains(['[', ',']) => {
                let names = host_list::expand(target)?;
                let ports = names.iter().map(|name| self.select_one(name));
                Ok(ports.collect::<Result<Vec<_>, _>>()?.concat())
            }
            result => result,
        }
    }

    /// Refuses a name in `target` that stands for more than one machine or switch, or for nodes
    /// that only their GUIDs tell apart. A command that changes the fabric must not guess.
    pub fn expect_unique_names(&self, target: &str) -> Result<(), SelectError> {
        let targets = match self.select_one(target) {
            Ok(_) => vec![target.to_owned()],
            Err(_) => host_list::expand(target)?,
        };
        let switches = Switches::new(self.topology);
        for target in &targets {
            let name = match target.rsplit_once([':', '/']) {
                Some((name, _)) if self.ports_of(target).is_empty() => name,
                _ => target,
            };
            let is_address = Self::parse_lid(name).is_some() || Self::parse_guid(name).is_some();
            if !is_address
                && !matches!(name, "all" | "switches" | "hosts")
                && let Some(nodes) = self.by_name.get(name)
                && !self.are_one_device(nodes, &switches)
            {
                let example = self.topology.node(nodes[0]).guid;
                let name = excerpt(name);
                return Err(SelectError::SharedName { name, count: nodes.len(), example });
            }
        }
        Ok(())
    }

    /// Whether they are the adapters of one host or the chips of one switch, each with its own name.
    fn are_one_device(&self, nodes: &[NodeId], switches: &Switches) -> bool {
        let node = |id: &NodeId| self.topology.node(*id);
        let host = |id: &NodeId| node(id).host_name().map(Hosts::key);
        let first_chip = |id: &NodeId| switches.of(*id).map(|switch| switch.chips[0]);
        let [first, others @ ..] = nodes else { return true };
        let is_with_first = |id: &NodeId| {
            (host(id).is_some() && host(id) == host(first))
                || (first_chip(id).is_some() && first_chip(id) == first_chip(first))
        };
        // Two machines in different domains have one short name, and each its own mlx5_0.
        let part = |id| node(id).rail().or(node(id).name());
        let parts: FxHashSet<Option<&str>> = nodes.iter().map(part).collect();
        others.iter().all(is_with_first) && parts.len() == nodes.len()
    }

    fn select_one(&self, target: &str) -> Result<Vec<PortId>, SelectError> {
        // Names can hold colons, so the whole is tried first.
        let mut ports = self.ports_of(target);
        if !ports.is_empty() || matches!(target, "switches" | "hosts") {
            ports.retain(|id| self.topology.port(*id).is_linked());
            return Ok(ports);
        }
        if let Some(ports) = self.by_panel_label(target) {
            return Ok(ports);
        }
        let unknown = || SelectError::NoSuchNode(excerpt(target));
        let (name, number) = target.rsplit_once([':', '/']).ok_or_else(unknown)?;
        let number: u8 = number.parse().map_err(|_| unknown())?;
        let mut ports = self.ports_of(name);
        let node = self
            .topology
            .node_of(*ports.first().ok_or_else(|| SelectError::NoSuchNode(excerpt(name)))?);
        ports.retain(|id| self.topology.port(*id).number == number);
        if ports.is_empty() {
            Err(SelectError::NoSuchPort(excerpt(name), number, node.port_count))
        } else {
            Ok(ports)
        }
    }

    /// `leaf3:1/4/1`, or as findings write it, `leaf3 1/4/1`. A plain number is always the port's.
    fn by_panel_label(&self, target: &str) -> Option<Vec<PortId>> {
        let (name, label) =
            target.rsplit_once([':', ' ']).filter(|(_, label)| label.parse::<u8>().is_err())?;
        let mut ports = self.ports_of(name);
        ports.retain(|port| {
            self.topology.panel_label(*port).is_some_and(|it| it.eq_ignore_ascii_case(label))
        });
        (!ports.is_empty()).then_some(ports)
    }

    /// The ports that a lookup shows: of a whole node its empty ones too.
    pub fn select_with_empty(&self, target: &str) -> Result<Vec<PortId>, SelectError> {
        let mut ports = self.ports_of(target);
        ports.retain(|port| self.topology.port(*port).number > 0);
        if ports.is_empty() { self.select(target) } else { Ok(ports) }
    }

    /// The LID that `text` spells: decimal, or hex of up to four digits.
    pub fn parse_lid(text: &str) -> Option<Lid> {
        let hex = text.strip_prefix("0x").filter(|digits| digits.len() <= 4);
        hex.map_or(text.parse().ok(), |digits| u32::from_str_radix(digits, 16).ok()).map(Lid)
    }

    fn parse_guid(text: &str) -> Option<Guid> {
        if text.starts_with("0x") || text.len() >= 16 { text.parse().ok() } else { None }
    }

    fn ports_of(&self, name: &str) -> Vec<PortId> {
        let of_kind = |wanted: fn(&Node) -> bool| {
            self.topology
                .sorted_nodes()
                .into_iter()
                .map(|id| self.topology.node(id))
                .filter(|node| wanted(node))
                .flat_map(|node| node.ports())
                .collect()
        };
        match name {
            "all" => return of_kind(|_| true),
            "switches" => return of_kind(|node| node.is_switch() || node.is_aggregation_node()),
            "hosts" => return of_kind(Node::is_adapter),
            _ => {}
        }
        // A number is never read as a name: nodes choose their names, and could pose as another.
        if let Some(lid) = Self::parse_lid(name) {
            return self.by_lid.get(&lid).cloned().unwrap_or_default();
        }
        if let Some(guid) = Self::parse_guid(name) {
            return self.by_guid.get(&guid).cloned().unwrap_or_default();
        }
        self.by_name
            .get(name)
            .into_iter()
            .flatten()
            .flat_map(|id| self.topology.node(*id).ports())
            .collect()
    }
}
