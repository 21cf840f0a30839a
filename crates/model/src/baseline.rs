//! Every link, rate and node that a server has seen. Only the administrator takes any out of it.

use jiff::Timestamp;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::{Guid, LinkRate, LinkState, NodeKind, PortId, PortIndex, PortKey, Topology};

/// It is stored, so fields may only be added.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    nodes: Vec<KnownNode>,
    links: Vec<KnownLink>,
    /// Ports that are empty on purpose, until they get a link again.
    pub retired: Vec<PortKey>,
    /// The number of the last [`Retirement`] that was carried out.
    pub last_retirement: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct KnownNode {
    guid: Guid,
    kind: NodeKind,
    port_count: u8,
    description: Option<String>,
    mapped_name: Option<String>,
    system_guid: Guid,
    vendor_id: u32,
    device_id: u16,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct KnownLink {
    ends: [PortKey; 2],
    /// The fastest that it has run.
    rate: Option<LinkRate>,
}

/// The administrator's word that what was at these ports is gone on purpose, or slower on purpose.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retirement {
    /// Higher than that of any before it.
    pub number: i64,
    pub ports: Vec<PortKey>,
}

impl Retirement {
    /// Numbers follow the clock, so that they still rise after their file was removed.
    pub fn after(last_number: i64, now: Timestamp, ports: Vec<PortKey>) -> Self {
        Self { number: now.as_microsecond().max(last_number.saturating_add(1)), ports }
    }
}

impl Baseline {
    /// The links of `topology`, those that are down included. `best_rate` knows each one's past.
    pub fn updated(
        &self,
        topology: &Topology,
        best_rate: impl Fn(PortId) -> Option<LinkRate>,
    ) -> Self {
        let (mut links, mut is_named) = (Vec::new(), vec![false; topology.node_slots()]);
        for near in topology.all_node_ids().flat_map(|id| topology.node(id).external_ports()) {
            let Some(far) = topology.port(near).far() else { continue };
            // An end that has been cabled anew no longer leads back. A node that was replaced so
            // is forgotten, and an empty port whose cable went elsewhere is not.
            let leads_back = topology.port(far).far() == Some(near);
            if if leads_back { near <= far } else { topology.node_of(near).present } {
                let ends = [near, far].map(|end| topology.key_of(end));
                links.push(KnownLink { ends, rate: best_rate(near) });
                for end in [near, far] {
                    is_named[topology.port(end).node.index()] = true;
                }
            }
        }
        let named = topology.all_node_ids().filter(|id| is_named[id.index()]);
        let nodes = named.map(|id| topology.node(id)).map(|node| KnownNode {
            guid: node.guid,
            kind: node.kind,
            port_count: node.port_count,
            description: node.description.clone(),
            mapped_name: node.mapped_name.clone(),
            system_guid: node.system_guid,
            vendor_id: node.vendor_id,
            device_id: node.device_id,
        });
        let mut retired = self.retired.clone();
        if !retired.is_empty() {
            let index = PortIndex::new(topology);
            retired.retain(|key| index.find(*key).is_none_or(|it| !topology.port(it).is_linked()));
        }
        Self { nodes: nodes.collect(), links, retired, last_retirement: self.last_retirement }
    }

    /// Adds what `topology` lacks, as nodes that have left and links that are down. Gives each end of
    /// every known link, with its other end and their best rate. A fabric with none of these nodes
    /// is another one, and is left as it is.
    pub fn recall(&self, topology: &mut Topology) -> Vec<(PortId, PortId, LinkRate)> {
        let known = FxHashSet::from_iter(topology.all_node_ids().map(|id| topology.node(id).guid));
        if !self.nodes.iter().any(|node| known.contains(&node.guid)) {
            return Vec::new();
        }
        for node in self.nodes.iter().filter(|node| !known.contains(&node.guid)) {
            node.add_to(topology, false);
        }
        let mut rates = Vec::new();
        for ([a, b], rate) in self.links_in(topology) {
            for (near, far) in [(a, b), (b, a)] {
                let is_present = topology.node_of(near).present;
                let port = topology.port_mut(near);
                if !port.is_linked() {
                    port.last_peer = Some(far);
                    if is_present {
                        port.state.get_or_insert(LinkState::Down);
                    }
                }
                rates.extend(rate.map(|rate| (near, far, rate)));
            }
        }
        rates
    }

    /// With every node present and every link up, so that a target can be looked up in it.
    pub fn topology(&self) -> Topology {
        let mut topology = Topology::default();
        for node in &self.nodes {
            node.add_to(&mut topology, true);
        }
        for ([a, b], _) in self.links_in(&topology) {
            topology.port_mut(a).peer = Some(b);
            topology.port_mut(b).peer.get_or_insert(a);
        }
        topology
    }

    fn links_in(&self, topology: &Topology) -> Vec<([PortId; 2], Option<LinkRate>)> {
        let index = PortIndex::new(topology);
        let find = |link: &KnownLink| {
            Some(([index.find(link.ends[0])?, index.find(link.ends[1])?], link.rate))
        };
        self.links.iter().filter_map(find).collect()
    }
}

impl KnownNode {
    fn add_to(&self, topology: &mut Topology, is_present: bool) {
        let Some(id) = topology.add_node(self.guid, self.kind, self.port_count) else { return };
        let node = topology.node_mut(id);
        node.description.clone_from(&self.description);
        node.mapped_name.clone_from(&self.mapped_name);
        node.system_guid = self.system_guid;
        node.vendor_id = self.vendor_id;
        node.device_id = self.device_id;
        node.present = is_present;
    }
}
