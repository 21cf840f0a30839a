//! Which nodes each device of a plan is: by GUID, by name, or by where its cables lead.

use fabwatch_model::{
    CellFault, Guid, Hosts, Node, NodeId, NodeKind, PlannedDevices, Topology, name_key,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::targets::{Target, Targets};

/// More than any chassis has chips. A name that so many nodes share names none of them.
const MAX_NODES_OF_DEVICE: usize = 256;
/// Each round reaches one hop further from the named nodes, and a route has at most 63.
const MAX_ROUNDS: usize = 64;
const FACTORY_WORDS: [&str; 6] =
    ["Mellanox", "NVIDIA", "Voltaire", "QLogic", "OmniPth", "localhost"];

pub(super) struct Identities {
    /// By device, in rising order. None if it was not found.
    pub(super) nodes: Vec<Vec<NodeId>>,
    /// By node.
    device_of: Vec<Option<usize>>,
    /// How many devices were known only by their cables.
    pub(super) by_place: usize,
}

/// The name that the chips of a director share: `core1` in `MF0;core1:MCS8500/L01/U1` and in
/// Omni-Path's `core1 L101A`.
pub(super) fn chassis(node: &Node) -> Option<&str> {
    if !node.is_switch() {
        return None;
    }
    let name = node.description.as_deref()?.trim();
    match name.strip_prefix("MF0;").and_then(|rest| rest.split_once(':')) {
        Some((chassis, model)) => (model.matches('/').count() > 1).then_some(chassis),
        None => name.rsplit_once(' ').and_then(|(chassis, chip)| {
            matches!(chip.as_bytes(), [b'L' | b'S', b'1' | b'2', _, _, b'A' | b'B'])
                .then_some(chassis)
        }),
    }
}

fn has_factory_name(node: &Node) -> bool {
    node.name().is_none_or(|name| {
        name.trim().is_empty() || FACTORY_WORDS.iter().any(|word| name.contains(word))
    })
}

fn add(nodes: &mut Vec<NodeId>, id: NodeId) {
    if nodes.last() != Some(&id) {
        nodes.push(id);
    }
}

impl Identities {
    pub(super) fn new(plan: &PlannedDevices<'_>, topology: &Topology) -> Self {
        let mut identities = Self {
            nodes: vec![Vec::new(); plan.devices.len()],
            device_of: vec![None; topology.node_slots()],
            by_place: 0,
        };
        identities.by_guid(plan, topology);
        identities.by_name(plan, topology);
        identities.by_cables(plan, topology);
        identities
    }

    pub(super) fn is_claimed(&self, node: NodeId) -> bool {
        self.device_of[node.index()].is_some()
    }

    pub(super) fn are_one_device(&self, [a, b]: [NodeId; 2]) -> bool {
        a != b && self.is_claimed(a) && self.device_of[a.index()] == self.device_of[b.index()]
    }

    /// Takes an adapter without a name for the one that belongs in its place, if that one is not
    /// found. `targets` are by cable. Gives the number of such adapters.
    pub(super) fn place_unnamed_adapters(
        &self,
        plan: &PlannedDevices<'_>,
        topology: &Topology,
        targets: &mut [[Target; 2]],
    ) -> usize {
        let mut placed = FxHashSet::default();
        for (cable, ends) in plan.cables.iter().zip(targets) {
            let Some(lost) = ends.iter().position(Target::is_absent) else { continue };
            let Some(peer) = ends[1 - lost].exact().and_then(|port| topology.port(port).peer)
            else {
                continue;
            };
            let node = topology.node_of(peer);
            if plan.devices[cable.ends[lost].0].1 == NodeKind::Host
                && matches!(ends[lost].fault, None | Some(CellFault::NoSuchPort))
                && node.kind == NodeKind::Host
                && node.host_name().is_none()
                && !self.is_claimed(topology.port(peer).node)
                && placed.insert(peer)
            {
                ends[lost] = Target { ports: [peer].into(), fault: None };
            }
        }
        placed.len()
    }

    fn bind(&mut self, device: usize, nodes: Vec<NodeId>) {
        if nodes.len() <= MAX_NODES_OF_DEVICE {
            for node in &nodes {
                self.device_of[node.index()] = Some(device);
            }
            self.nodes[device] = nodes;
        }
    }

    fn by_guid(&mut self, plan: &PlannedDevices<'_>, topology: &Topology) {
        let mut known: FxHashMap<Guid, Vec<NodeId>> = FxHashMap::default();
        for (id, node) in topology.nodes() {
            for guid in topology.guids(node) {
                add(known.entry(guid).or_default(), id);
            }
        }
        for (device, (end, _)) in plan.devices.iter().enumerate() {
            let written = || if end.device.len() >= 16 { end.device.parse().ok() } else { None };
            if let Some(nodes) = end.guid.or_else(written).and_then(|guid| known.get(&guid)) {
                self.bind(device, nodes.clone());
            }
        }
    }

    /// A device whose GUID has gone may have been replaced by one of the same name.
    fn by_name(&mut self, plan: &PlannedDevices<'_>, topology: &Topology) {
        let mut known: FxHashMap<String, Vec<NodeId>> = FxHashMap::default();
        for (id, node) in topology.nodes().filter(|(id, _)| !self.is_claimed(*id)) {
            let label = node.label();
            // Old drivers put the name before the factory's text.
            let prefix =
                if has_factory_name(node) { label.split_whitespace().next() } else { None };
            let names = [
                node.name(),
                node.description.as_deref(),
                Some(&label),
                prefix,
                chassis(node),
                node.host_name(),
            ];
            for name in names.into_iter().flatten() {
                add(known.entry(name_key(name)).or_default(), id);
            }
        }
        known.retain(|name, nodes| {
            let is_stock = || FACTORY_WORDS.iter().any(|word| name.contains(&word.to_lowercase()));
            !name.is_empty()
                && nodes.len() <= MAX_NODES_OF_DEVICE
                && (nodes.len() == 1 || !is_stock())
        });
        for (device, (end, _)) in plan.devices.iter().enumerate() {
            let name = name_key(&end.device);
            let nodes = known.get(&name).or_else(|| known.get(&Hosts::key(&name)));
            if let Some(nodes) = nodes
                && self.nodes[device].is_empty()
            {
                self.bind(device, nodes.clone());
            }
        }
    }

    /// A switch that is not found is the unclaimed one to which most of its neighbours lead. One
    /// neighbour is enough only if that switch has no name of its own.
    fn by_cables(&mut self, plan: &PlannedDevices<'_>, topology: &Topology) {
        let mut chips: FxHashMap<Guid, Vec<NodeId>> = FxHashMap::default();
        let system = |id: NodeId| {
            Some(topology.node(id).system_guid)
                .filter(|guid| guid.0 != 0)
                .unwrap_or(topology.node(id).guid)
        };
        for (id, _) in topology.nodes().filter(|(_, node)| node.is_switch()) {
            chips.entry(system(id)).or_default().push(id);
        }
        let mut targets = Targets::new(topology, plan, &self.nodes);
        for _ in 0..MAX_ROUNDS {
            // Each lost device, and a node that is where the plan has it.
            let mut votes: Vec<(usize, NodeId, bool)> = Vec::new();
            for cable in &plan.cables {
                for (lost_end, known_end) in [(0, 1), (1, 0)] {
                    let (lost, lost_port) = &cable.ends[lost_end];
                    let known = &self.nodes[cable.ends[known_end].0];
                    if !self.nodes[*lost].is_empty()
                        || known.is_empty()
                        || !cable.planned.ends[lost_end].names_device()
                    {
                        continue;
                    }
                    let port = targets.of(cable, known_end, known).exact();
                    let Some(peer) = port.and_then(|port| topology.port(port).peer) else {
                        continue;
                    };
                    let (node, is_chassis) = (topology.port(peer).node, !lost_port.part.is_empty());
                    match chips.get(&system(node)) {
                        Some(chips) if is_chassis => votes.push((*lost, chips[0], true)),
                        _ => votes.push((*lost, node, is_chassis)),
                    }
                }
            }
            votes.sort_unstable();
            let before = self.by_place;
            for ballot in votes.chunk_by(|a, b| a.0 == b.0) {
                let Some(most) = ballot.chunk_by(|a, b| a.1 == b.1).max_by_key(|same| same.len())
                else {
                    continue;
                };
                let (device, id, is_chassis) = most[0];
                let node = topology.node(id);
                let is_convincing =
                    2 * most.len() > ballot.len() && (most.len() > 1 || has_factory_name(node));
                let may_be_switch = plan.devices[device].1 == node.kind;
                if is_convincing && node.is_switch() && may_be_switch && !self.is_claimed(id) {
                    self.bind(
                        device,
                        if is_chassis { chips[&system(id)].clone() } else { vec![id] },
                    );
                    self.by_place += usize::from(!self.nodes[device].is_empty());
                }
            }
            if self.by_place == before {
                break;
            }
        }
    }
}
