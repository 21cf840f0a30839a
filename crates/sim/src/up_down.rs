//! Routes that cannot form a credit loop: toward a root, and then away from it, but never back.

use std::collections::VecDeque;

use fabwatch_model::{NodeId, PortId, Topology};
use rustc_hash::FxHashMap;

use crate::routing::trunks;

const FAR: u32 = u32::MAX / 2;

/// Whether shortest paths need no such rule: every cable between switches joins two tiers.
pub(crate) fn is_layered(topology: &Topology) -> bool {
    let next = |switch: NodeId| {
        let cables =
            topology.node(switch).external_ports().filter(|it| !topology.is_management_link(*it));
        cables.filter_map(|port| Some(topology.port(topology.port(port).peer?).node))
    };
    let switches = || topology.nodes().filter(|(_, node)| node.is_switch()).map(|(id, _)| id);
    let mut queue = VecDeque::from_iter(
        switches().filter(|it| next(*it).any(|it| topology.node(it).is_adapter())),
    );
    let mut tiers: FxHashMap<NodeId, u32> = queue.iter().map(|leaf| (*leaf, 0)).collect();
    while let Some(switch) = queue.pop_front() {
        let tier = tiers[&switch];
        for other in next(switch).filter(|it| *it != switch && topology.node(*it).is_switch()) {
            match tiers.get(&other) {
                Some(known) if *known == tier => return false,
                Some(_) => {}
                None => {
                    tiers.insert(other, tier + 1);
                    queue.push_back(other);
                }
            }
        }
    }
    true
}

/// Valid until a link changes.
#[derive(Debug)]
pub(crate) struct UpDown {
    /// From the root outward. Up is toward the front.
    order: Vec<NodeId>,
    places: FxHashMap<NodeId, usize>,
    /// By goal and place: the hops that are left, and whether they all go down.
    to_goal: FxHashMap<NodeId, Vec<(u32, bool)>>,
}

impl UpDown {
    /// With a leaf as its root, a tree keeps all its shortest paths.
    pub(crate) fn new(topology: &Topology) -> Self {
        let mut roots =
            Vec::from_iter(topology.nodes().filter(|(_, node)| node.is_switch()).map(|(id, _)| id));
        let is_host = |port: PortId| {
            topology.port(port).peer.is_some_and(|it| topology.node_of(it).is_adapter())
        };
        roots.sort_by_key(|id| {
            std::cmp::Reverse(topology.node(*id).external_ports().filter(|it| is_host(*it)).count())
        });
        let (mut order, mut places) = (Vec::new(), FxHashMap::default());
        for root in roots {
            let mut queue = VecDeque::from([root]);
            while let Some(switch) = queue.pop_front() {
                if *places.entry(switch).or_insert(order.len()) == order.len() {
                    order.push(switch);
                    queue.extend(trunks(topology, switch).map(|(_, next)| next));
                }
            }
        }
        Self { order, places, to_goal: FxHashMap::default() }
    }

    pub(crate) fn exits(
        &mut self,
        topology: &Topology,
        switch: NodeId,
        goal: NodeId,
    ) -> Vec<PortId> {
        let next = |place: usize| {
            trunks(topology, self.order[place]).map(|(exit, it)| (exit, self.places[&it]))
        };
        let left = self.to_goal.entry(goal).or_insert_with(|| {
            let mut left = vec![(FAR, false); self.order.len()];
            left[self.places[&goal]] = (0, true);
            for place in (0..self.places[&goal]).rev() {
                let below = next(place).filter(|(_, it)| *it > place && left[*it].1);
                left[place] =
                    below.map(|(_, it)| (left[it].0 + 1, true)).min().unwrap_or((FAR, false));
            }
            for place in 0..left.len() {
                let above = next(place).filter(|(_, it)| *it < place).map(|(_, it)| left[it].0 + 1);
                if let (Some(hops), false) = (above.min(), left[place].1) {
                    left[place].0 = hops;
                }
            }
            left
        });
        let place = self.places[&switch];
        let (hops, goes_down) = left[place];
        let is_next = |it: usize| {
            left[it].0 + 1 == hops && if goes_down { it > place && left[it].1 } else { it < place }
        };
        next(place).filter(|(_, it)| hops < FAR && is_next(*it)).map(|(exit, _)| exit).collect()
    }
}
