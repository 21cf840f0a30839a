//! Nodes, ports and the cables between them.

use std::collections::BTreeMap;

use crate::labels::SharedNames;
use crate::{Ability, ActiveLanes, DownReason, Guid, Lid, LinkRate, Technology};

/// A node's index in its topology.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub u32);

/// A port's index in its topology, and in every array that is kept by port.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PortId(pub u32);

impl NodeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl PortId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum NodeKind {
    Switch,
    Router,
    Host,
}

impl NodeKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Switch => "switch",
            Self::Router => "router",
            Self::Host => "host",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LinkState {
    Down,
    Initialize,
    Armed,
    Active,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Node {
    pub guid: Guid,
    pub kind: NodeKind,
    /// External ports; a switch has port 0 besides.
    pub port_count: u8,
    /// As the node says it, so untrusted. `None` if it has not said.
    pub description: Option<String>,
    /// From the node name map.
    pub mapped_name: Option<String>,
    pub system_guid: Guid,
    pub vendor_id: u32,
    pub device_id: u16,
    pub enhanced_port0: bool,
    /// False while nothing connects it to the local port. It keeps its ids for its return.
    pub present: bool,
    /// It has stopped answering SMPs.
    pub silent: bool,
    first_port: PortId,
}

impl Node {
    pub fn is_switch(&self) -> bool {
        self.kind == NodeKind::Switch
    }

    /// The mapped name, else the description.
    pub fn name(&self) -> Option<&str> {
        self.mapped_name.as_deref().or(self.description.as_deref())
    }

    /// What people call it: `leaf3` for `MF0;leaf3:MQM8700/U1`, and the GUID if it has no name.
    /// Several nodes may have it, so outputs use [`Topology::label`].
    pub fn label(&self) -> String {
        match short_name(self.name().unwrap_or_default()) {
            "" => self.guid.to_string(),
            name => name.to_owned(),
        }
    }

    pub fn port(&self, number: u8) -> Option<PortId> {
        if number > self.port_count {
            return None;
        }
        let offset = number.checked_sub(self.lowest_port())?;
        Some(PortId(self.first_port.0 + u32::from(offset)))
    }

    /// Every port, with a switch's port 0 first.
    pub fn ports(&self) -> impl ExactSizeIterator<Item = PortId> + use<> {
        let count = u32::from(self.port_count) + u32::from(self.is_switch());
        (self.first_port.0..self.first_port.0 + count).map(PortId)
    }

    /// The ports that can take a cable.
    pub fn external_ports(&self) -> impl ExactSizeIterator<Item = PortId> + use<> {
        let first = self.first_port.0 + u32::from(self.is_switch());
        (first..first + u32::from(self.port_count)).map(PortId)
    }

    fn lowest_port(&self) -> u8 {
        u8::from(!self.is_switch())
    }
}

pub(crate) fn short_name(name: &str) -> &str {
    let name = name.trim();
    // The chips of a director share their name, and differ in the slot before the unit.
    let managed = name.strip_prefix("MF0;").and_then(|rest| rest.split_once(':'));
    match managed.filter(|(_, model)| model.matches('/').count() <= 1) {
        Some((short, _)) if !short.is_empty() => short,
        _ => name,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Port {
    pub node: NodeId,
    pub number: u8,
    /// This and the next three belong to a host's ports and to a switch's port 0.
    pub guid: Guid,
    pub lid: Option<Lid>,
    pub lmc: u8,
    pub runs_manager: bool,
    /// `None` if it has not been read.
    pub state: Option<LinkState>,
    pub rate: Option<LinkRate>,
    /// The faster rate that this cable ran at earlier.
    pub former_rate: Option<LinkRate>,
    pub enabled: Ability,
    /// Omni-Path: the lanes in use now, where `rate` has those that the link trained to.
    pub lanes: Option<ActiveLanes>,
    /// Omni-Path: why the link last went down, by this end's account and by the other's.
    pub down_reason: Option<DownReason>,
    pub peer_down_reason: Option<DownReason>,
    /// Omni-Path: bit `n` for each virtual lane `n` that is in use.
    pub vls: u16,
    pub peer: Option<PortId>,
    /// Who was at the other end when the link went down.
    pub last_peer: Option<PortId>,
    /// The link is up, but nothing behind it says who it is.
    pub far_end_silent: bool,
}

impl Port {
    /// Whether a cable is up, even if its other end is unknown.
    pub fn is_linked(&self) -> bool {
        self.peer.is_some() || self.far_end_silent
    }

    /// The other end of its cable, or where that was before the link went down.
    pub fn far(&self) -> Option<PortId> {
        self.peer.or(self.last_peer)
    }

    /// How many of the lanes that the link trained to are out of use, in its worse direction.
    pub fn lanes_lost(&self) -> u8 {
        let both = self.rate.zip(self.lanes);
        both.map_or(0, |(rate, lanes)| rate.width.saturating_sub(lanes.xmit.min(lanes.rcv)))
    }
}

/// A subnet. Nodes are only ever added, so ids stay valid as a watched fabric changes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Topology {
    pub technology: Technology,
    nodes: Vec<Node>,
    ports: Vec<Port>,
    /// The port from which it was seen.
    pub origin: Option<PortId>,
    /// Where that port believes the master subnet manager is.
    pub manager_lid: Option<Lid>,
    /// What files say is printed beside a port.
    pub panel_labels: BTreeMap<PortId, String>,
    /// It is from a file that lists only some ports, so what it lacks may well be there.
    pub is_partial: bool,
    pub(crate) shared_names: SharedNames,
}

impl Topology {
    /// Above the 49,151 LIDs of a subnet, to leave room for nodes that were replaced.
    pub const MAX_NODES: usize = 100_000;
    /// Four times the largest subnet.
    pub const MAX_PORTS: usize = 1_000_000;

    /// `None` past the limits.
    pub fn add_node(&mut self, guid: Guid, kind: NodeKind, port_count: u8) -> Option<NodeId> {
        if self.nodes.len() >= Self::MAX_NODES
            || self.ports.len() + usize::from(port_count) >= Self::MAX_PORTS
        {
            return None;
        }
        let id = NodeId(self.nodes.len().try_into().ok()?);
        let node = Node {
            guid,
            kind,
            port_count,
            description: None,
            mapped_name: None,
            system_guid: Guid(0),
            vendor_id: 0,
            device_id: 0,
            enhanced_port0: false,
            present: true,
            silent: false,
            first_port: PortId(self.ports.len().try_into().ok()?),
        };
        self.ports.extend((node.lowest_port()..=port_count).map(|number| Port {
            node: id,
            number,
            guid: Guid(0),
            lid: None,
            lmc: 0,
            runs_manager: false,
            state: None,
            rate: None,
            former_rate: None,
            enabled: Ability::default(),
            lanes: None,
            down_reason: None,
            peer_down_reason: None,
            vls: 0,
            peer: None,
            last_peer: None,
            far_end_silent: false,
        }));
        self.nodes.push(node);
        self.shared_names.forget();
        Some(id)
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }

    pub fn node_mut(&mut self, id: NodeId) -> &mut Node {
        self.shared_names.forget();
        &mut self.nodes[id.index()]
    }

    pub fn port(&self, id: PortId) -> &Port {
        &self.ports[id.index()]
    }

    pub fn port_mut(&mut self, id: PortId) -> &mut Port {
        &mut self.ports[id.index()]
    }

    pub fn node_of(&self, port: PortId) -> &Node {
        self.node(self.port(port).node)
    }

    /// The size of an array that is kept by node.
    pub fn node_slots(&self) -> usize {
        self.nodes.len()
    }

    /// The size of an array that is kept by port.
    pub fn port_slots(&self) -> usize {
        self.ports.len()
    }

    /// The nodes that are present.
    pub fn nodes(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        (0..).map(NodeId).zip(&self.nodes).filter(|(_, node)| node.present)
    }

    /// The ports of the nodes that are present.
    pub fn ports(&self) -> impl Iterator<Item = (PortId, &Port)> {
        self.nodes().flat_map(|(_, node)| node.ports()).map(|id| (id, self.port(id)))
    }

    /// Switches first, then by name: the order of every output, whatever that of discovery was.
    pub fn sorted_nodes(&self) -> Vec<NodeId> {
        let mut ids: Vec<NodeId> = self.nodes().map(|(id, _)| id).collect();
        ids.sort_by_cached_key(|id| {
            (self.node(*id).kind, self.node(*id).name(), self.node(*id).guid)
        });
        ids
    }

    /// The ports with a cable, in the order of `sorted_nodes`.
    pub fn sorted_linked_ports(&self) -> Vec<PortId> {
        let ports = self.sorted_nodes().into_iter().flat_map(|id| self.node(id).external_ports());
        ports.filter(|id| self.port(*id).is_linked()).collect()
    }

    /// Each cable once, from the end that sorts first.
    pub fn sorted_links(&self) -> Vec<(PortId, PortId)> {
        let mut is_listed = vec![false; self.ports.len()];
        let link = |near: PortId| {
            let is_new = |far: &PortId| !is_listed[far.index()] || !self.leads_to(*far, near);
            let far = self.port(near).peer.filter(is_new)?;
            is_listed[near.index()] = true;
            Some((near, far))
        };
        self.sorted_linked_ports().into_iter().filter_map(link).collect()
    }

    /// The ports whose link is up with nothing answering behind it.
    pub fn silent_links(&self) -> Vec<PortId> {
        // A partial file leaves out far ends that did answer.
        if self.is_partial {
            return Vec::new();
        }
        let mut ports: Vec<PortId> =
            self.ports().filter(|(_, port)| port.far_end_silent).map(|(id, _)| id).collect();
        ports.sort_by_key(|id| (self.node_of(*id).name(), *id));
        ports
    }

    pub fn link_count(&self) -> usize {
        let counts = |id: PortId, peer: PortId| id <= peer || !self.leads_to(peer, id);
        self.ports().filter(|(id, port)| port.peer.is_some_and(|peer| counts(*id, peer))).count()
    }

    /// A peer leads back, except in a file that gives one adapter's port two cables.
    fn leads_to(&self, near: PortId, far: PortId) -> bool {
        self.port(near).peer == Some(far)
    }

    /// The port of the master subnet manager.
    pub fn master(&self) -> Option<PortId> {
        let lid = self.manager_lid?;
        self.agents().find(|agent| self.port(*agent).lid == Some(lid))
    }

    /// Nodes as the fabric has them: chips and adapters. [`Self::census`] counts boxes and machines.
    pub fn count(&self, kind: NodeKind) -> usize {
        self.nodes().filter(|(_, node)| node.kind == kind).count()
    }

    /// The port whose LID addresses `port`: itself on a host, port 0 on a switch.
    pub fn agent_of(&self, port: PortId) -> PortId {
        self.node_of(port).port(0).unwrap_or(port)
    }

    /// The linked ports that an agent answers for.
    pub fn ports_of_agent(&self, agent: PortId) -> impl Iterator<Item = PortId> {
        let node = self.node_of(agent);
        let is_its =
            move |id: &PortId| (node.is_switch() || *id == agent) && self.port(*id).is_linked();
        node.external_ports().filter(is_its)
    }

    /// Every port 0 of a switch, and every linked port of another node.
    pub fn agents(&self) -> impl Iterator<Item = PortId> {
        self.nodes().flat_map(move |(_, node)| {
            let ports = node.ports().take(if node.is_switch() { 1 } else { usize::MAX });
            ports.filter(move |id| node.is_switch() || self.port(*id).is_linked())
        })
    }

    pub fn lid_of(&self, port: PortId) -> Option<Lid> {
        self.port(self.agent_of(port)).lid
    }

    /// The groups of agents that claim one base LID. The planes of one adapter do so by design.
    pub fn lid_conflicts(&self) -> Vec<Vec<PortId>> {
        let mut claims: Vec<(Lid, PortId)> =
            self.agents().filter_map(|id| Some((self.port(id).lid?, id))).collect();
        claims.sort_unstable();
        claims
            .chunk_by(|a, b| a.0 == b.0)
            .filter(|group| {
                group[1..].iter().any(|(_, id)| !self.share_an_address(*id, group[0].1))
            })
            .map(|group| group.iter().map(|(_, id)| *id).collect())
            .collect()
    }

    /// What the cable at `port` runs at. An end may hide an extended speed, so the higher counts.
    pub fn link_rate(&self, port: PortId) -> Option<LinkRate> {
        let near = self.port(port);
        match (near.rate, near.peer.and_then(|peer| self.port(peer).rate)) {
            (Some(a), Some(b)) => {
                Some(LinkRate { width: a.width.min(b.width), speed: a.speed.max(b.speed) })
            }
            (a, b) => a.or(b),
        }
    }

    /// What `port` can send: the link's rate, less the lanes that are lost in that direction.
    pub fn xmit_rate(&self, port: PortId) -> Option<LinkRate> {
        let (near, rate) = (self.port(port), self.link_rate(port)?);
        let far = near.peer.and_then(|peer| self.port(peer).lanes).map(|lanes| lanes.rcv);
        let lanes = near.lanes.map(|lanes| lanes.xmit).into_iter().chain(far);
        Some(LinkRate { width: lanes.fold(rate.width, u8::min), ..rate })
    }

    pub fn connect(&mut self, a: PortId, b: PortId) {
        self.disconnect(a);
        self.disconnect(b);
        for (near, far) in [(a, b), (b, a)] {
            let port = self.port_mut(near);
            port.peer = Some(far);
            port.last_peer = None;
            port.far_end_silent = false;
        }
    }

    pub fn disconnect(&mut self, near: PortId) {
        if let Some(far) = self.port(near).peer {
            for (near, far) in [(near, far), (far, near)] {
                let port = self.port_mut(near);
                port.peer = None;
                port.last_peer = Some(far);
            }
        }
    }
}
