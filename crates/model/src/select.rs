//! Finds the ports that a user names.

use rustc_hash::FxHashMap;

use crate::host_list::{self, HostListError};
use crate::text::excerpt;
use crate::{Guid, Lid, NodeId, NodeKind, PortId, Topology};

#[derive(Debug, thiserror::Error)]
pub enum SelectError {
    #[error(
        "no node is called {0:?}; give a name, a GUID (0x…) or a LID, with :PORT after it if you like, or all, switches or hosts. `fabwatch topology` lists the names"
    )]
    NoSuchNode(String),
    #[error("{0:?} has no port {1}; its ports are 1 to {2}")]
    NoSuchPort(String, u8, u8),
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
        let mut selector = Self {
            topology,
            by_name: FxHashMap::default(),
            by_guid: FxHashMap::default(),
            by_lid: FxHashMap::default(),
        };
        for (id, node) in topology.nodes() {
            let label = node.label();
            let first_word =
                node.description.as_deref().and_then(|text| text.split_whitespace().next());
            let names = [
                node.name(),
                node.description.as_deref(),
                Some(&label),
                first_word.filter(|_| !node.is_switch()),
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

    fn select_one(&self, target: &str) -> Result<Vec<PortId>, SelectError> {
        // Names can hold colons, so the whole is tried first.
        let mut ports = self.ports_of(target);
        if !ports.is_empty() || matches!(target, "switches" | "hosts") {
            ports.retain(|id| self.topology.port(*id).is_linked());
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

    /// The LID that `text` spells: decimal, or hex of up to four digits.
    pub fn parse_lid(text: &str) -> Option<Lid> {
        let hex = text.strip_prefix("0x").filter(|digits| digits.len() <= 4);
        hex.map_or(text.parse().ok(), |digits| u32::from_str_radix(digits, 16).ok()).map(Lid)
    }

    fn ports_of(&self, name: &str) -> Vec<PortId> {
        let of_kind = |wanted: fn(NodeKind) -> bool| {
            self.topology
                .sorted_nodes()
                .into_iter()
                .map(|id| self.topology.node(id))
                .filter(|node| wanted(node.kind))
                .flat_map(|node| node.ports())
                .collect()
        };
        match name {
            "all" => return of_kind(|_| true),
            "switches" => return of_kind(|kind| kind == NodeKind::Switch),
            "hosts" => return of_kind(|kind| kind == NodeKind::Host),
            _ => {}
        }
        // A number is never read as a name: nodes choose their names, and could pose as another.
        if let Some(lid) = Self::parse_lid(name) {
            return self.by_lid.get(&lid).cloned().unwrap_or_default();
        }
        if let (true, Ok(guid)) = (name.starts_with("0x") || name.len() >= 16, name.parse::<Guid>())
        {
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
